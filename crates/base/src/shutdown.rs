//! Exits at once on a signal or when the caller goes away, leaving no temporary file and no child process behind.

use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

struct Leftovers {
    folders: Vec<PathBuf>,
    children: Vec<u32>,
}

impl Leftovers {
    fn end_children(&self) {
        for child in self.children.iter().filter_map(|id| Some(Pid::from_raw(i32::try_from(*id).ok()?))) {
            // `killpg` succeeds only if the child leads its own process group. Otherwise only the child is killed.
            let _ = killpg(child, Signal::SIGKILL).or_else(|_| kill(child, Signal::SIGKILL));
        }
    }
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { folders: Vec::new(), children: Vec::new() });

const INTERRUPTED: i32 = 130;
const HANDLED_SIGNALS: [i32; 3] = [Signal::SIGINT as i32, Signal::SIGTERM as i32, Signal::SIGHUP as i32];
/// How long to wait for the signal handler's thread to end the process. It is ample even on a busy machine.
const HANDLER_DELAY: Duration = Duration::from_secs(3);

pub fn on_signals() {
    // If the handler cannot be installed, a signal still ends the process, only without the cleanup.
    let _ = ctrlc::set_handler(|| now());
}

pub fn end_children() {
    LEFTOVERS.lock().end_children();
}

pub fn now() -> ! {
    // The lock is held until the process exits, so no other thread can create a folder or a child in the meantime.
    let leftovers = LEFTOVERS.lock();
    leftovers.end_children();
    for folder in &leftovers.folders {
        let _ = std::fs::remove_dir_all(folder);
    }
    std::process::exit(INTERRUPTED)
}

const SCRATCH_PREFIX: &str = ".k8s-template-";

/// A temporary folder that only this user can enter. It is removed when it is dropped or the process is interrupted.
pub struct Scratch {
    folder: tempfile::TempDir,
    _janitor: Option<Janitor>,
}

/// A helper process that removes a folder when its standard input closes. That happens whenever this process ends, even
/// by SIGKILL.
struct Janitor(Child);

impl Janitor {
    fn start(folder: &Path) -> std::io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("janitor").arg(folder).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In its own process group, the janitor does not receive a signal that is sent to our whole group.
        command.process_group(0).spawn().map(Self)
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The main function of the janitor process: waits until standard input closes, then removes the scratch folder.
pub fn sweep(folder: &Path) {
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    if folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX)) {
        let _ = std::fs::remove_dir_all(folder);
    }
}

impl Scratch {
    pub fn new_in(parent: &Path) -> std::io::Result<Self> {
        let mut leftovers = LEFTOVERS.lock();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(SCRATCH_PREFIX).permissions(private).tempdir_in(parent)?;
        leftovers.folders.push(folder.path().to_owned());
        Ok(Self { folder, _janitor: None })
    }

    /// Creates a scratch folder in the system's temporary directory. A janitor process removes it even if this process
    /// is killed.
    pub fn temporary() -> anyhow::Result<Self> {
        let Self { folder, .. } =
            Self::new_in(&std::env::temp_dir()).context("a temporary folder cannot be made")?;
        let janitor =
            Janitor::start(folder.path()).context("the janitor of a temporary folder cannot start")?;
        Ok(Self { folder, _janitor: Some(janitor) })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file inside this folder, and creates any missing parent folders.
    pub fn write(&self, relative: &Path, content: &[u8]) -> std::io::Result<PathBuf> {
        let _no_shutdown_meanwhile = LEFTOVERS.lock();
        let path = self.path().join(relative);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(&path, content).map(|()| path)
    }

    /// Creates a symbolic link at `relative` that points to `target`, unless a link is already there. Both paths are
    /// relative to this folder.
    pub fn link(&self, relative: &Path, target: &Path) -> std::io::Result<()> {
        let _no_shutdown_meanwhile = LEFTOVERS.lock();
        let path = self.path().join(relative);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        if path.is_symlink() { Ok(()) } else { std::os::unix::fs::symlink(self.path().join(target), path) }
    }
}

/// Runs a program and collects its output. The program is killed if this process is interrupted first.
pub fn run(command: &mut Command) -> std::io::Result<Output> {
    run_with_input(command, &[])
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> std::io::Result<Output> {
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    finish(command.stdin(stdin), input, None)
}

/// Runs a program that speaks to a person. `relay` gets its standard error as that comes. If it `may_ask`, it reads our
/// own standard input.
pub fn run_for_person(
    command: &mut Command,
    may_ask: bool,
    relay: &(dyn Fn(&str) + Sync),
) -> std::io::Result<Output> {
    finish(command.stdin(if may_ask { Stdio::inherit() } else { Stdio::null() }), &[], Some(relay))
}

/// Returns all that has come through the pipe.
fn pass_on(mut pipe: impl Read, relay: &dyn Fn(&str)) -> Vec<u8> {
    let (mut all, mut piece) = (Vec::new(), [0; 8192]);
    while let Ok(length @ 1..) = pipe.read(&mut piece) {
        relay(&String::from_utf8_lossy(&piece[..length]));
        all.extend(&piece[..length]);
    }
    all
}

fn finish(
    command: &mut Command,
    input: &[u8],
    relay: Option<&(dyn Fn(&str) + Sync)>,
) -> std::io::Result<Output> {
    let mut leftovers = LEFTOVERS.lock();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let id = child.id();
    leftovers.children.push(id);
    drop(leftovers);
    let output = std::thread::scope(|scope| {
        // A write error is ignored: a program that exits without reading its input gives the reason in its output.
        child.stdin.take().map(|mut pipe| scope.spawn(move || pipe.write_all(input)));
        let relayed =
            relay.and_then(|relay| child.stderr.take().map(|pipe| scope.spawn(move || pass_on(pipe, relay))));
        child.wait_with_output().map(|output| match relayed {
            Some(thread) => Output { stderr: thread.join().unwrap_or_default(), ..output },
            None => output,
        })
    });
    LEFTOVERS.lock().children.retain(|child| *child != id);
    let output = output?;
    // A signal to our whole process group can end the child before our own handler runs. Wait for the handler, so that
    // the interruption is not reported as a failure of the program.
    if output.status.signal().is_some_and(|signal| HANDLED_SIGNALS.contains(&signal)) {
        std::thread::sleep(HANDLER_DELAY);
    }
    Ok(output)
}
