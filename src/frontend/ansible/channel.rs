//! JSON lines over standard input and output. When the other end is gone, the process ends.

use std::io::{BufRead, BufWriter, Write};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use anyhow::{Context, Result};
use base::shutdown;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

pub fn send(message: &impl Serialize) {
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    let written = serde_json::to_writer(&mut out, message).map_err(std::io::Error::from);
    if written.and_then(|()| out.write_all(b"\n")).and_then(|()| out.flush()).is_err() {
        shutdown::now();
    }
}

/// Sends an empty message twice a second. On a remote host, only a failed write shows that the connection is gone.
pub fn keep_probing() {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(500));
            send(&serde_json::json!({}));
        }
    });
}

pub struct Channel {
    lines: Mutex<Receiver<Vec<u8>>>,
}

impl Channel {
    /// Starts reading standard input, and ends the process when that closes. The plugin keeps it open for as long as
    /// the task runs.
    pub fn listen() -> Self {
        let (sender, receiver) = channel();
        std::thread::spawn(move || {
            for line in std::io::stdin().lock().split(b'\n').map_while(Result::ok) {
                let _ = sender.send(line);
            }
            shutdown::now();
        });
        Self { lines: Mutex::new(receiver) }
    }

    pub fn receive(&self) -> Result<Value> {
        let line = self.lines.lock().recv()?;
        base::json::parse(&line).context("a value from Ansible cannot be read")
    }
}
