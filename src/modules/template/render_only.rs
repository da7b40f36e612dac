//! `state: rendered`, which needs no cluster.

use anyhow::{Context, Result};
use cluster::object::selector;
use serde_json::Value;

use super::{Arguments, dest};
use crate::engine::manifest;
use crate::engine::manifest::{Document, Preparation};
use crate::engine::report::Conclusion;
use crate::modules::Invocation;

pub fn run(
    options: &Arguments,
    invocation: &Invocation,
    documents: Vec<Document>,
    conclusion: &mut Conclusion,
) -> Result<()> {
    let preparation = Preparation {
        rules: &options.rules,
        will_be_written: false,
        append_hash: options.append_hash,
        restart_on_config: options.restart_on_config,
        default_namespace: options.namespace.as_deref().unwrap_or_default(),
    };
    let documents = manifest::prepare(documents, preparation, &mut conclusion.warnings)?;
    if options.restart_on_config || documents.iter().any(|document| document.rules.generate.is_some()) {
        let warning =
            "restart_on_config and generate need the cluster, so state: rendered leaves their values out.";
        conclusion.warnings.push(warning.into());
    }
    let selector = selector::parse(&options.label_selectors)?;
    let objects = documents.into_iter().map(|document| document.object);
    let objects: Vec<Value> = objects.filter(|object| selector::matches(&selector, object)).collect();
    if let Some(dest) = &options.dest {
        let path = invocation.environment.path(dest);
        let updated = dest::update(&path, &objects, options.file_mode()?, invocation.check_mode);
        let (changed, old) = updated.with_context(|| format!("dest {} cannot be written", path.display()))?;
        (conclusion.changed, conclusion.dest) = (changed, Some((path.display().to_string(), old)));
    }
    conclusion.documents = Some(objects);
    Ok(())
}
