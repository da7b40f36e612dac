//! Which line of which template each line of a rendering came from.

use serde::{Deserialize, Serialize};

/// One template that had a part in a rendering.
#[derive(Default, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub text: String,
    /// Each variable that is read, with the line.
    pub reads: Vec<(usize, String)>,
}

#[derive(Serialize, Deserialize)]
pub enum Origins {
    /// The text is a file as it was written.
    Verbatim,
    /// For each line that is not blank, an index into `files` and a line there.
    Known { files: Vec<File>, lines: Vec<Option<(usize, usize)>> },
    /// Ansible has rendered this template.
    Unknown { template: String },
}
