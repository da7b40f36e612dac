//! The engine of the Ansible collection `k8s_template.core` and of the `k8s-template` command.
//!
//! The plugins' options and the command's flags are the supported interfaces. docs/architecture.md is the map.

mod ansible;
mod atomic_file;
mod backoff;
mod chart;
mod cli;
mod cluster;
mod coerce;
mod dest;
mod environment;
mod execute;
mod failure;
mod host;
mod json;
mod ledger;
mod limits;
mod manifest;
mod migrate;
mod modules;
mod net;
mod object;
mod plan;
mod random;
mod render;
mod report;
mod secrets;
mod shutdown;
mod source;
mod state;
mod suggest;
#[cfg(test)]
mod testing;
mod text;
mod wait;
mod yaml;

use std::process::ExitCode;

/// Templates and manifests are walked recursively, as deep as `limits` allows.
const STACK_BYTES: usize = 64 << 20;
const CRASHED: u8 = 101;

/// The binary's entry point. It is not an API.
#[doc(hidden)]
pub fn main() -> ExitCode {
    // A panic's message may quote a Secret, so only its place is shown.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().filter(|place| !place.file().contains("libyaml"));
        place.inspect(|place| eprintln!("k8s-template crashed at {place}. Please report this."));
    }));
    shutdown::on_signals();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(cli::main);
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::from(CRASHED))
}
