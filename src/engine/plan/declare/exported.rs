//! Handles the fields that `kubectl get -o yaml` exports with a Job or a token Secret. The cluster generates them, and
//! they are valid only for the original object.

use std::rc::Rc;

use cluster::object::input::normalize;
use cluster::object::ownership::fields;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::leave::Writing;
use cluster::object::{Object, remove};
use serde_json::Value;

use super::Current;
use crate::engine::plan::Declaration;

const UID_LABELS: [&str; 2] = ["batch.kubernetes.io/controller-uid", "controller-uid"];
const NAME_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];
const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

fn has_issued_selector(job: &Value) -> bool {
    let maps = || [&job["spec"]["selector"]["matchLabels"], &job["spec"]["template"]["metadata"]["labels"]];
    job.is("batch", "Job")
        && job["spec"]["manualSelector"] != true
        && maps().iter().any(|labels| UID_LABELS.iter().any(|key| labels.get(key).is_some()))
}

fn issued_to_job() -> Vec<Path> {
    let labels = UID_LABELS.iter().chain(&NAME_LABELS).flat_map(|key| {
        [
            fields::path(&["metadata", "labels", key]),
            fields::path(&["spec", "template", "metadata", "labels", key]),
        ]
    });
    labels.chain([fields::path(&["spec", "selector"])]).collect()
}

fn issued_to_token() -> Vec<Path> {
    let data = ["token", "ca.crt", "namespace"].map(|key| fields::path(&["data", key]));
    data.into_iter().chain([fields::path(&["metadata", "annotations", ACCOUNT_UID])]).collect()
}

/// Removes the generated selector and labels from an exported Job. The server refuses a new Job that has another Job's
/// selector.
pub fn free_job(job: &mut Rc<Value>) {
    if !has_issued_selector(job) {
        return;
    }
    let job = Rc::make_mut(job);
    issued_to_job().iter().for_each(|path| fields::remove_at(job, path));
    for place in ["/metadata", "/spec/template/metadata"] {
        if job.pointer(place).is_some_and(|metadata| normalize::is_empty(&metadata["labels"])) {
            remove(job, place, "labels");
        }
    }
}

pub fn leave_issued_fields(declaration: &mut Declaration, current: &Current) {
    if has_issued_selector(current.object) {
        let owners = current.owners();
        let would_go = |path: &&Path| current.writing == Writing::Replace || owners.is_ours(path);
        issued_to_job().iter().filter(would_go).for_each(|path| declaration.leave_silently(current, path));
    } else if account_of_token(&declaration.object).is_some() {
        issued_to_token().iter().for_each(|path| declaration.leave(current, path, "the cluster issues it"));
    }
}

/// Returns the name of the ServiceAccount, if this Secret is a token that has been issued to one.
pub fn account_of_token(secret: &Value) -> Option<&str> {
    let is_issued = secret.is("", "Secret")
        && secret["type"] == "kubernetes.io/service-account-token"
        && secret.annotation(ACCOUNT_UID).is_some();
    secret.annotation("kubernetes.io/service-account.name").filter(|_| is_issued)
}

/// Removes a token that was issued to a ServiceAccount with another uid. The token controller would delete the Secret
/// otherwise.
pub fn drop_stale_token(declaration: &mut Declaration, account_uid: Option<&str>) {
    if declaration.object.annotation(ACCOUNT_UID) != account_uid {
        issued_to_token().iter().for_each(|path| fields::remove_at(declaration.edit(), path));
        declaration
            .reasons
            .push("its token was another ServiceAccount's, so the cluster issues a new one".into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn only_a_selector_that_the_server_made_is_dropped() {
        let job = |spec: &str| yaml(&format!("{{apiVersion: batch/v1, kind: Job, spec: {{{spec}}}}}"));
        let exported = "selector: {matchLabels: {controller-uid: u}}, \
            template: {metadata: {labels: {controller-uid: u, job-name: j, app: a}}}";
        let manual = format!("manualSelector: true, {exported}");
        let plain = "template: {metadata: {labels: {job-name: j}}}";
        for (spec, expected) in
            [(exported, "template: {metadata: {labels: {app: a}}}"), (&manual, &manual), (plain, plain)]
        {
            let mut freed = Rc::new(job(spec));
            free_job(&mut freed);
            assert_eq!(*freed, job(expected));
        }
    }

    #[test]
    fn a_token_is_kept_only_for_its_own_account() {
        let secret =
            yaml(&format!("{{metadata: {{annotations: {{{ACCOUNT_UID}: u}}}}, data: {{token: t, own: o}}}}"));
        for (uid, keys) in [(Some("u"), 2), (Some("other"), 1), (None, 1)] {
            let mut declaration = Declaration::of(&secret.clone().into());
            drop_stale_token(&mut declaration, uid);
            assert_eq!(declaration.object["data"].as_object().unwrap().len(), keys);
        }
    }
}
