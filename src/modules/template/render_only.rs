//! `state: rendered`, which needs no cluster.

use anyhow::{Context, Result, bail};
use cluster::object::{self, Object, Prerequisite, identity, selector};
use serde_json::Value;

use super::{Arguments, dest, offline_check};
use crate::engine::manifest;
use crate::engine::manifest::{Document, Preparation};
use crate::engine::report::Conclusion;
use crate::modules::Invocation;

pub fn run(
    options: &Arguments,
    invocation: &Invocation,
    documents: Vec<Document>,
    crds: &[Value],
    conclusion: &mut Conclusion,
) -> Result<()> {
    let preparation = Preparation {
        rules: &options.rules,
        will_be_written: false,
        append_hash: options.append_hash,
        restart_on_config: options.restart_on_config,
        default_namespace: options.namespace.as_deref().unwrap_or_default(),
    };
    let mut documents = manifest::prepare(documents, preparation, &mut conclusion.warnings)?;
    let generated = documents.iter().find(|document| document.rules.generate.is_some());
    if let Some(Document { source, .. }) = generated.filter(|_| options.dest.is_some()) {
        bail!(
            "{source}: the rule generate needs the cluster, so dest would lack its values. Write them in the template."
        );
    }
    if options.restart_on_config || generated.is_some() {
        let warning =
            "restart_on_config and generate need the cluster, so state: rendered omits their values.";
        conclusion.warnings.push(warning.into());
    }
    let selector = selector::parse(&options.label_selectors)?;
    if let Some(validate) = &options.validate {
        let is_selected = |document: &Document| selector::matches(&selector, &document.object);
        let findings = offline_check::run(validate, &documents, is_selected, crds, &mut conclusion.warnings)?;
        if conclusion.findings.insert(findings).iter().any(|found| !found.is_warning) {
            return Ok(());
        }
    }
    documents.retain(|document| selector::matches(&selector, &document.object));
    let mut objects: Vec<Value> = documents.into_iter().map(|document| document.object).collect();
    if let Some(namespace) = &options.namespace {
        give_namespace(&mut objects, namespace);
    }
    if let Some(dest) = &options.dest {
        let path = invocation.environment.path(dest);
        let updated = dest::update(&path, &objects, options.file_mode()?, invocation.check_mode);
        let (changed, old) = updated.with_context(|| format!("dest {} cannot be written", path.display()))?;
        (conclusion.changed, conclusion.dest) = (changed, Some((path.display().to_string(), old)));
    }
    conclusion.documents = Some(objects);
    Ok(())
}

/// Gives `namespace` to each object that has none and is not known to be cluster-scoped. A server ignores it on a custom
/// resource that turns out to be.
fn give_namespace(objects: &mut [Value], namespace: &str) {
    let crds = objects.iter().filter(|object| object.is_crd() && object["spec"]["scope"] == "Cluster");
    let cluster_scoped: Vec<Prerequisite> = crds.filter_map(Prerequisite::provided_by).collect();
    for object in objects.iter_mut().filter(|object| object.namespace().is_empty()) {
        let is_cluster_scoped = identity::is_built_in(object.group())
            && identity::is_cluster_scoped_kind(object.kind())
            || cluster_scoped.iter().any(|kind| kind.is_needed_by(object));
        if !is_cluster_scoped {
            object::set(object, &["metadata", "namespace"], namespace);
        }
    }
}
