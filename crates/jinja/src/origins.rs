//! Maps each line of rendered output to the template and line that produced it.

use serde::{Deserialize, Serialize};

/// A template that was used in a rendering.
#[derive(Default, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub text: String,
    /// The line number and the variable's name for each place where the template reads a variable.
    pub reads: Vec<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
pub enum Origins {
    /// The text was not rendered, so its lines are the file's own.
    Verbatim,
    /// The native renderer produced the text. For each line of output, `lines` has an index into `files` and a line
    /// number in that file, or `None` if the line is blank or its origin is not known.
    Known { files: Vec<File>, lines: Vec<Option<(usize, usize)>> },
    /// Ansible rendered the template, so only the template's source text is known.
    Unknown { template: String },
}
