//! The binary behind the Ansible collection `k8s_template.core`, which is also the command `k8s-template`.
//!
//! The modules' options and the command's flags are the supported interfaces. docs/architecture.md is the map.

mod engine;
mod frontend;
mod modules;
#[cfg(test)]
mod testing;

use std::io::Write;
use std::process::ExitCode;

/// Templates and manifests are walked recursively, as deep as `limits` allows.
const STACK_BYTES: usize = 64 << 20;
const CRASHED: u8 = 101;

fn main() -> ExitCode {
    // A panic's message may quote a Secret, so only its place is shown.
    std::panic::set_hook(Box::new(|panic| {
        if let Some(place) = panic.location().filter(|place| !place.file().contains("libyaml")) {
            let _ = writeln!(std::io::stderr(), "k8s-template crashed at {place}. Please report this.");
        }
    }));
    base::shutdown::on_signals();
    let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(frontend::cli::main);
    worker.ok().and_then(|worker| worker.join().ok()).unwrap_or(ExitCode::from(CRASHED))
}
