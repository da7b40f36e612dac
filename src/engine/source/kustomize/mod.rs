//! Builds a kustomization with the real kustomize.
//!
//! A kustomization is normally built in place, so kustomize alone decides what is read. If it uses a template or a
//! Vault file, it is built in a private copy in which those files are rendered or decrypted.

mod copy;
mod survey;

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};
use base::shutdown;
use base::shutdown::Scratch;
use jinja::Settings;
use survey::Survey;
pub use survey::is_kustomization;

use super::{FoundFile, Loader};

impl Loader<'_> {
    pub(super) fn kustomize(&mut self, directory: &FoundFile, settings: Option<&Settings>) -> Result<()> {
        let root = FoundFile { label: directory.label.clone(), path: directory.path.canonicalize()? };
        let Survey { mentioned, replaced, needs_copy, problem } = Survey::of(&root, self, settings)?;
        let scratch = Scratch::temporary()?;
        let mut place = root.path.clone();
        if needs_copy {
            copy::make(&scratch, &mentioned, &replaced)
                .context("the copy for kustomize cannot be written")?;
            place = scratch.path().join(copy::inside(&root.path));
        }
        // Prefer the survey's error to kustomize's, which quotes the content that it cannot read.
        let built = self.build(&scratch, &place);
        let built = built.map_err(|error| problem.unwrap_or_else(|| error.context(root.label.clone())))?;
        self.add(&built, &root.label, root.file_name())
    }

    pub(super) fn build(&mut self, scratch: &Scratch, directory: &Path) -> Result<String> {
        for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
            let mut command = self.programs.command(program);
            // kustomize clones remote resources into `TMPDIR`, so the clones are deleted with the scratch folder.
            command.arg(verb).arg(directory).env("TMPDIR", scratch.path());
            let output = match shutdown::run(&mut command) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                output => output.with_context(|| format!("{program} cannot be run"))?,
            };
            let said =
                String::from_utf8_lossy(&output.stderr).replace(&*scratch.path().to_string_lossy(), "");
            if !output.status.success() {
                let error =
                    said.lines().filter(|line| !line.starts_with("# Warning")).collect::<Vec<_>>().join(" ");
                let error = if error.trim().is_empty() { output.status.to_string() } else { error };
                bail!("{program} failed: {}", self.secrets.scrub(&without_dumps(&error)));
            }
            return base::text::decode(output.stdout);
        }
        let place = if self.options.src.is_some() { "the task's host" } else { "the control node" };
        bail!(
            "kustomizations and patches need kustomize or kubectl. Install one of them on {place}, on the PATH."
        )
    }
}

/// Cuts an error off where kustomize starts to print an object. The object may be a Secret that kustomize fetched and
/// we never saw, so masking would miss its values.
fn without_dumps(error: &str) -> String {
    const OPENINGS: [&str; 7] = ["map[", "{\"", "apiVersion:", "{{", "[patch: ", "[- ", "unknown anchor"];
    let dump = OPENINGS.iter().filter_map(|opening| error.find(opening)).min();
    dump.map_or_else(|| error.trim().to_owned(), |start| format!("{}...", &error[..start]))
}
