//! Reads what `helm template` prints.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use base::yaml;
use cluster::object::conventions::helm;
use cluster::object::{Id, Object};
use regex::Regex;
use serde_json::Value;

use crate::engine::manifest;
use crate::engine::manifest::{Part, Unstable};

const MARKER: &str = "---\n# Source: ";

/// One object that a chart rendered.
pub struct Piece {
    pub object: Value,
    /// The template that produced the object, such as `redis/templates/service.yaml`.
    pub file: String,
    pub part: Part,
    pub unstable: Option<Unstable>,
}

impl Piece {
    /// Whether `other`, from another rendering, is the same object.
    pub fn is_counterpart(&self, other: &Self, how: &Unstable) -> bool {
        match how {
            Unstable::Name => self.file == other.file && self.object.kind() == other.object.kind(),
            _ => self.file == other.file && Id::of(&self.object) == Id::of(&other.object),
        }
    }
}

/// Parses helm's output into objects, in Helm's order. Hooks that never run, such as tests, are left out.
pub fn pieces(output: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut crds) = (Vec::new(), HashSet::new());
    for section in format!("\n{output}").split(&format!("\n{MARKER}")).skip(1) {
        let (file, text) = section.split_once('\n').unwrap_or((section, ""));
        let stream =
            yaml::read(&format!("{text}\n")).map_err(|error| anyhow!("after rendering {file}, {error}"))?;
        let part = if is_in_crds(file) { Part::ChartCrds } else { Part::Chart };
        for document in manifest::documents(stream.documents, file, None)? {
            // If two subcharts include the same CRD, the first one wins.
            let is_repeat = part == Part::ChartCrds && !crds.insert(Id::of(&document.object));
            if !is_repeat && !helm::never_runs(&document.object) {
                pieces.push(Piece { object: document.object, file: file.into(), part, unstable: None });
            }
        }
    }
    Ok(pieces)
}

/// Whether the file is in the `crds/` folder of a chart or subchart. Such a path is `CHART/crds/...`, with
/// `/charts/SUBCHART` after `CHART` for each level of nesting.
fn is_in_crds(file: &str) -> bool {
    file.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds")
        || file.starts_with("crds/")
}

pub fn crds(pieces: &[Piece]) -> Vec<Value> {
    pieces.iter().filter(|piece| piece.part == Part::ChartCrds).map(|piece| piece.object.clone()).collect()
}

/// The API versions and kinds that helm's error says are not served.
pub fn unknown_kinds(error: &str) -> Vec<[String; 2]> {
    static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"no matches for kind "([^"]+)" in version "([^"]+)""#).expect("the pattern is constant")
    });
    COMPLAINT.captures_iter(error).map(|found| [found[2].to_owned(), found[1].to_owned()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crds_are_told_from_templates_in_a_folder_of_that_name() {
        for (file, expected) in [
            ("app/crds/a.yaml", true),
            ("app/charts/db/crds/more/a.yaml", true),
            ("app/templates/crds/a.yaml", false),
            ("app/charts/crds/templates/a.yaml", false),
            ("app/charts/crds/crds/a.yaml", true),
        ] {
            assert_eq!(is_in_crds(file), expected, "{file}");
        }
    }

    #[test]
    fn each_object_knows_its_template() {
        let output = "---\n# Source: a/crds/x.yaml\nkind: X\n---\nkind: Y\n\n---\n# Source: a/charts/b/crds/x.yaml\nkind: X\n\
            ---\n# Source: a/templates/empty.yaml\n# Nothing\n---\n# Source: a/templates/z.yaml\nkind: Z\n\
            ---\n# Source: a/templates/test.yaml\nkind: Pod\nmetadata: {annotations: {helm.sh/hook: test}}\n";
        let pieces = pieces(output).unwrap();
        let found: Vec<_> = pieces.iter().map(|piece| (piece.object.kind(), piece.file.as_str())).collect();
        assert_eq!(found, [("X", "a/crds/x.yaml"), ("Y", "a/crds/x.yaml"), ("Z", "a/templates/z.yaml")]);
    }
}
