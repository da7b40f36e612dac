//! Prints progress and diffs: in colour and in place on a terminal, as plain lines elsewhere.

use std::cell::Cell;
use std::io::{IsTerminal, Write};

use base::shutdown;

use crate::engine::report::{Action, Topic};

pub struct Terminal {
    is_live: bool,
    has_colour: bool,
    /// The last line printed is a "waiting" line, which the next line overwrites.
    is_line_open: Cell<bool>,
}

/// Prints to standard output. The process ends quietly if the reader has gone, as with `| head`.
pub fn print(text: &str) {
    if write(text).is_err() {
        shutdown::now();
    }
}

/// Prints how a deploy is going. It must not be left half done because nobody reads that any more.
pub fn print_progress(text: &str) {
    let _ = write(text);
}

/// Prints a line to standard error. Unlike `eprintln!`, it does not panic if the reader has gone.
pub fn print_aside(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn write(text: &str) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

impl Terminal {
    pub fn new() -> Self {
        let is_live = std::io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
        let has_colour = is_live && std::env::var("NO_COLOR").unwrap_or_default().is_empty();
        Self { is_live, has_colour, is_line_open: Cell::new(false) }
    }

    fn painted(&self, colour: Option<u8>, text: &str) -> String {
        colour
            .filter(|_| self.has_colour)
            .map_or_else(|| text.to_owned(), |colour| format!("\x1b[{colour}m{text}\x1b[0m"))
    }

    pub fn progress(&self, topic: Topic, text: &str) {
        let colour = match topic {
            Topic::Action(Action::Failed | Action::Unknown) => 31,
            Topic::Action(Action::Unchanged) => 32,
            Topic::Action(Action::Skipped) | Topic::Waiting => 36,
            _ => 33,
        };
        self.close_line();
        let text = self.painted(Some(colour), text);
        if self.is_live && topic == Topic::Waiting && !text.contains('\n') {
            // Turn line wrapping off, so that the text stays one line that can be erased.
            print_progress(&format!("\x1b[?7l{text}\x1b[?7h"));
            self.is_line_open.set(true);
        } else {
            print_progress(&format!("{text}\n"));
        }
    }

    pub fn close_line(&self) {
        if self.is_line_open.replace(false) {
            print_progress("\r\x1b[2K");
        }
    }

    pub fn diff(&self, unified: &str) {
        for line in unified.lines() {
            let colour = [('-', 31), ('!', 91), ('+', 32), ('@', 36)]
                .into_iter()
                .find(|(sign, _)| line.starts_with(*sign));
            print(&format!("{}\n", self.painted(colour.map(|(_, colour)| colour), line)));
        }
    }
}
