//! JSON lines over standard input and output. When the other end is gone, the process ends.

use std::io::{BufRead, BufReader, BufWriter, Read, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::shutdown;

static OUTPUT: LazyLock<Mutex<BufWriter<Stdout>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(1 << 16, std::io::stdout())));

pub fn send(message: &impl Serialize) {
    send_later(message);
    flush();
}

pub fn flush() {
    if OUTPUT.lock().flush().is_err() {
        shutdown::now();
    }
}

/// It goes out with the next [`flush`] at the latest. Each write wakes the plugin, which costs more than a message.
pub fn send_later(message: &impl Serialize) {
    let mut out = OUTPUT.lock();
    if serde_json::to_writer(&mut *out, message).is_err() || out.write_all(b"\n").is_err() {
        shutdown::now();
    }
}

/// On a remote host only a write shows that the connection is gone, so write something all the time.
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
    is_released: Arc<AtomicBool>,
}

impl Channel {
    /// The plugin keeps `input` open until it has the result, so its end means that the task is over.
    pub fn listen(input: impl Read + Send + 'static) -> Self {
        let (sender, receiver) = channel();
        let is_released = Arc::new(AtomicBool::new(false));
        let may_end = is_released.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(input).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(line);
            }
            if !may_end.load(Ordering::SeqCst) {
                shutdown::now();
            }
        });
        Self { lines: Mutex::new(receiver), is_released }
    }

    /// The work for this caller is done, and the process may outlive it.
    pub fn release(&self) {
        self.is_released.store(true, Ordering::SeqCst);
    }

    pub fn receive(&self) -> Result<Value> {
        let line = self.lines.lock().recv()?;
        crate::json::parse(&line).context("a value from Ansible cannot be read")
    }
}
