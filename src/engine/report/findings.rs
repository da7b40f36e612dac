//! Shows what the check without a cluster has found, each finding at its template line.

use cluster::object::Id;
use indexmap::IndexMap;
use serde::Serialize;

use super::result::ResourceSource;
use super::{Reporter, causes};
use crate::engine::manifest::Source;
use crate::engine::manifest::trace::Question;
use crate::engine::schema::Finding;

pub struct Found {
    pub id: Id,
    pub source: Source,
    pub finding: Finding,
    /// It does not fail the task.
    pub is_warning: bool,
}

/// An entry of the result's `findings`.
#[derive(Serialize)]
pub struct ShownFinding {
    id: String,
    field: String,
    message: String,
    source: ResourceSource,
    variables: Vec<String>,
    #[serde(skip)]
    pointer: String,
    #[serde(skip)]
    pub(super) is_warning: bool,
}

impl Reporter<'_> {
    pub(super) fn findings(&self, found: &[Found]) -> Vec<ShownFinding> {
        let shown = |Found { id, source, finding, is_warning }: &Found| {
            let spot = source.locate(Question { field: Some(&finding.field), met: None });
            let pointer =
                spot.as_ref().map_or_else(|| format!("\n    {source}"), |spot| self.pointer(Some(spot)));
            let spot = spot.unwrap_or_default();
            // A Secret's value can end up in the name of a field only in that Secret.
            let mask = |text: &str| match id.kind.as_str() {
                "Secret" => self.secrets.scrub(&causes::printable(text)),
                _ => self
                    .secrets
                    .mask_field(&causes::printable(text))
                    .unwrap_or_else(|| causes::printable(text)),
            };
            let file = if spot.file.is_empty() { source.file.clone() } else { spot.file };
            ShownFinding {
                id: id.to_string(),
                field: mask(&finding.field),
                message: mask(&finding.sentence()),
                source: ResourceSource { file, document: source.document, line: spot.line },
                variables: spot.variables,
                pointer,
                is_warning: *is_warning,
            }
        };
        found.iter().map(shown).collect()
    }
}

/// One paragraph for each mistake. A line in a loop makes the same mistake in many objects.
pub(super) fn paragraphs<'f>(findings: impl Iterator<Item = &'f ShownFinding>) -> Vec<String> {
    let mut mistakes: IndexMap<(&str, &str), Vec<&str>> = IndexMap::new();
    for finding in findings {
        mistakes.entry((&finding.message, &finding.pointer)).or_default().push(&finding.id);
    }
    let paragraph = |((message, pointer), ids): ((&str, &str), Vec<&str>)| match ids.len() {
        1 => format!("{}: {message}{pointer}", ids[0]),
        count => format!("{} and {} more: {message}{pointer}", ids[0], count - 1),
    };
    mistakes.into_iter().map(paragraph).collect()
}

/// `None` if no finding fails the task.
pub(super) fn message(findings: &[ShownFinding]) -> Option<String> {
    let paragraphs = paragraphs(findings.iter().filter(|finding| !finding.is_warning));
    let count = match paragraphs.len() {
        0 => return None,
        1 => "1 mistake".to_owned(),
        count => format!("{count} mistakes"),
    };
    Some(format!("The check has found {count}.\n{}", paragraphs.join("\n")))
}
