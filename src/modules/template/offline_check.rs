//! The option `validate` under `state: rendered`.

use anyhow::Result;
use cluster::object::Id;
use cluster::object::conventions::helm;
use indexmap::IndexMap;
use serde_json::Value;

use super::arguments::Validate;
use crate::engine::manifest::Document;
use crate::engine::report::Found;
use crate::engine::schema::{Checker, Flaw, Verdict, Version};

/// `crds` are those of `validate.crds`. One among the documents counts before them, since it will replace them.
pub fn run(
    validate: &Validate,
    documents: &[Document],
    is_selected: impl Fn(&Document) -> bool,
    crds: &[Value],
    warnings: &mut Vec<String>,
) -> Result<Vec<Found>> {
    let crds = crds.iter().chain(documents.iter().map(|document| &document.object));
    let mut checker = Checker::new(Version::chosen(validate.version.as_deref())?, crds);
    let (mut found, mut unchecked) = (Vec::new(), IndexMap::<String, Vec<Id>>::new());
    for document in
        documents.iter().filter(|document| is_selected(document) && !helm::never_runs(&document.object))
    {
        let id = || Id::of(&document.object);
        let mut findings = match checker.check(&document.object) {
            Verdict::Checked(findings) => findings,
            Verdict::Unchecked(why, findings) => {
                unchecked.entry(why).or_default().push(id());
                findings
            }
        };
        findings.retain(|finding| validate.strict || finding.flaw != Flaw::UnknownField);
        let (source, is_warning) = (&document.source, validate.fail_on_error == Some(false));
        found.extend(findings.into_iter().map(|finding| Found {
            id: id(),
            source: source.clone(),
            finding,
            is_warning,
        }));
    }
    for (why, ids) in unchecked {
        let which = if ids.len() == 1 {
            format!("{} was", ids[0])
        } else {
            format!("{} and {} more were", ids[0], ids.len() - 1)
        };
        warnings
            .push(format!("{which} not checked, since {why} Name its CRD in validate.crds, or with --crds."));
    }
    Ok(found)
}
