//! Ends the process at once when its caller goes away, leaving no temporary file and no child behind.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

struct Leftovers {
    folders: Vec<PathBuf>,
    children: Vec<u32>,
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { folders: Vec::new(), children: Vec::new() });

const INTERRUPTED: i32 = 130;

pub fn on_signals() {
    // Without the handler a signal still ends the process, only less tidily.
    let _ = ctrlc::set_handler(|| now());
}

pub fn now() -> ! {
    // The lock is never given back, so nothing new is made meanwhile.
    let leftovers = LEFTOVERS.lock();
    for child in leftovers.children.iter().filter_map(|id| Pid::from_raw(i32::try_from(*id).ok()?)) {
        let _ = kill_process(child, Signal::KILL);
    }
    for folder in &leftovers.folders {
        let _ = std::fs::remove_dir_all(folder);
    }
    std::process::exit(INTERRUPTED)
}

/// A folder that only this user can enter, removed when it is dropped or the process is told to end.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new_in(parent: &Path) -> std::io::Result<Self> {
        let mut leftovers = LEFTOVERS.lock();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix(".k8s-template-").permissions(private).tempdir_in(parent)?;
        leftovers.folders.push(folder.path().to_owned());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file below this folder, with the folders on the way.
    pub fn write(&self, relative: &Path, content: &[u8]) -> std::io::Result<PathBuf> {
        let _no_shutdown_meanwhile = LEFTOVERS.lock();
        let path = self.path().join(relative);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(&path, content).map(|()| path)
    }
}

/// Runs a program to its end, unless this process is told to end first.
pub fn run(command: &mut Command) -> std::io::Result<Output> {
    let mut leftovers = LEFTOVERS.lock();
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let id = child.id();
    leftovers.children.push(id);
    drop(leftovers);
    let output = child.wait_with_output();
    LEFTOVERS.lock().children.retain(|child| *child != id);
    output
}
