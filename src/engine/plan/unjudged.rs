//! Checks against the schemas what the server cannot judge yet, because a Namespace or a CRD is still to come.

use std::collections::BTreeSet;
use std::rc::Rc;

use cluster::object::{Object, Prerequisite, identity};
use cluster::{Cluster, ResourceType, Validation};
use serde_json::Value;

use super::{Change, Goal, Method, Options, Step};
use crate::engine::failure::{Code, Failure};
use crate::engine::schema::{Checker, Finding, Flaw, Verdict, Version};

fn is_unjudged(step: &Step) -> bool {
    step.prediction.is_guess
        && step.target.goal == Goal::Present
        && step.writes()
        && !matches!(step.change, Change::Refused(_))
}

pub async fn check(cluster: &Cluster<'_>, options: &Options, steps: &mut [Step]) {
    if !steps.iter().any(is_unjudged) {
        return;
    }
    let reported =
        cluster.version().await.ok().and_then(|version| Version::parse(version.text("/gitVersion")));
    let version = reported.filter(|version| (Version::OLDEST..=Version::NEWEST).contains(version));
    let written = steps.iter().filter(|step| step.target.goal == Goal::Present && step.writes());
    let written: Vec<Rc<Value>> = written.map(|step| step.target.object.clone()).collect();
    let installed = installed_crds(cluster, steps).await;
    let crds = options.earlier_crds.iter().chain(installed.iter().chain(&written).map(Rc::as_ref));
    let mut checker = Checker::new(version.unwrap_or(Version::NEWEST), crds);
    let provided: Vec<Prerequisite> =
        written.iter().filter_map(|object| Prerequisite::provided_by(object)).collect();

    for step in steps.iter_mut().filter(|step| is_unjudged(step)) {
        let object = step.target.object.clone();
        let (Verdict::Checked(mut findings) | Verdict::Unchecked(_, mut findings)) = checker.check(&object);
        // A document may be only a part of an object that exists, or that an earlier task creates.
        let is_whole = step.live().is_none()
            && (options.writing.method != Method::Patch
                || provided.iter().any(|it| it.is_needed_by(&object)));
        // A version that we do not know may have more fields and values, and other rules.
        let is_known = version.is_some() || !identity::is_built_in(object.group());
        findings.retain(|finding| match finding.flaw {
            Flaw::Malformed => true,
            Flaw::UnknownKind => false,
            Flaw::UnknownField => is_known && options.writing.validation != Validation::Ignore,
            Flaw::UnknownValue => is_known,
            Flaw::Invalid => is_known && is_whole,
        });
        if options.writing.validation == Validation::Warn {
            let unknown = findings.extract_if(.., |finding| finding.flaw == Flaw::UnknownField);
            step.warnings.extend(unknown.map(|finding| finding.sentence()));
        }
        if !findings.is_empty() {
            let message = Vec::from_iter(findings.iter().map(Finding::sentence)).join(" ");
            let fields = findings.into_iter().map(|finding| finding.field).collect();
            step.change = Change::Refused(Failure { fields, ..Failure::new(Code::Invalid, message) });
        }
    }
}

/// The CRDs that the cluster has for the unjudged steps, as far as the user may read them.
async fn installed_crds(cluster: &Cluster<'_>, steps: &[Step]) -> Vec<Rc<Value>> {
    let custom =
        steps.iter().filter(|step| is_unjudged(step) && !identity::is_built_in(&step.target.id.group));
    let names: BTreeSet<String> = custom
        .filter_map(|step| {
            Some(format!("{}.{}", step.target.resource.as_ref()?.plural, step.target.id.group))
        })
        .collect();
    let crds = ResourceType::known(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
        false,
    );
    let reads = names.iter().map(|name| cluster.fetch_if_allowed(crds.within(""), name));
    futures::future::join_all(reads)
        .await
        .into_iter()
        .flatten()
        .flatten()
        .map(|live| live.object.clone())
        .collect()
}
