//! Adapts a document to its rules and to what controllers have changed in the live object.
//!
//! Most files in this folder hold one rule, which edits a [`Declaration`] and sends no request.

pub mod autoscalers;
mod ca_bundle;
mod current;
pub mod empty_fields;
pub mod exported;
mod generate;
mod pull_secrets;
pub mod replicas;
pub mod restart;
pub mod valueless;

use anyhow::Result;
use autoscalers::Autoscalers;
use cluster::object::conventions::{helm, labels, masked_fields};
use cluster::object::ownership::fields;
use cluster::object::ownership::fields::Path;
use cluster::object::ownership::leave::Writing;
use cluster::object::ownership::walk::Place;
use cluster::object::{Live, Object};
use cluster::{Cluster, ResourceType, object};
use current::Current;
use serde_json::{Value, json};

use super::field_manager::inherited;
use super::update::first_write::must_go_first;
use super::update::runs;
use super::{Declaration, Method, Step, Target, TaskScope};
use crate::engine::failure::Failure;
use crate::engine::manifest::rules;
use crate::engine::manifest::rules::Rules;
use crate::engine::state::State;

/// Adds the values that are computed only once for each task: a Job's spec digest and a Secret's generated values.
/// Returns warnings.
pub fn seed(object: &mut Value, rules: &Rules) -> Result<Vec<String>> {
    if rules.run.is_some() {
        let digest = runs::digest(object, rules);
        object::set(object, &["metadata", "annotations", labels::SPEC_DIGEST], digest);
    }
    generate::seed(object, rules.generated_keys())
}

/// Applies the rules to one step. It reads the other objects that they need, such as autoscalers, from the cluster.
pub struct Declarer<'a> {
    pub cluster: &'a Cluster<'a>,
    pub scope: TaskScope<'a>,
    pub autoscalers: &'a Autoscalers,
    pub configs: &'a restart::ConfigDigests,
}

impl Declarer<'_> {
    pub async fn declare(&self, step: &Step) -> Result<Declaration, Failure> {
        let target = &*step.target;
        let mut declaration = Declaration::of(&target.object);
        exported::free_job(&mut declaration.object);
        let present = step.live().filter(|live| !must_go_first(self.scope.options, step, live));
        // After a recreation that was cut short, the rules go by the object as it was.
        let saved = target.backup.as_ref().map(|backup| &backup.object).filter(|_| present.is_none());
        let live = present.or(saved.filter(|_| !target.rules.is_create_only()));
        match live {
            None => self.declare_new(&mut declaration, target).await,
            Some(live) if target.rules.is_create_only() => return Ok(only_marks(target, live)),
            Some(live) => self.declare_over(&mut declaration, target, live).await?,
        }
        if saved.is_some() {
            exported::free_job(&mut declaration.object);
            empty_fields::reopen(declaration.edit(), &target.object);
            declaration.reasons.push("it gets back what it had before its recreation was cut short".into());
        }
        declaration.configs = self.configs.read_by(target);
        restart::stamp(&mut declaration, &target.configs, live.map(|live| &*live.object));
        if !target.rules.generated_keys().is_empty() {
            generate::keep_stored(&mut declaration, target, live.map(|live| &*live.object));
            self.cluster.learn_secrets(&declaration.object);
        }
        Ok(declaration)
    }

    async fn declare_new(&self, declaration: &mut Declaration, target: &Target) {
        ca_bundle::before_creation(declaration);
        if self.scope.options.writing.method == Method::Apply {
            pull_secrets::before_creation(declaration);
        }
        if let Some(account) = exported::account_of_token(&target.object) {
            let accounts = ResourceType::known("v1", "ServiceAccount", "serviceaccounts", true);
            // If the ServiceAccount cannot be read, assume that the token is still valid.
            if let Ok(account) =
                self.cluster.fetch_if_allowed(accounts.within(&target.id.namespace), account).await
            {
                exported::drop_stale_token(declaration, account.as_ref().map(|live| live.object.uid()));
            }
        }
    }

    async fn declare_over(
        &self,
        declaration: &mut Declaration,
        target: &Target,
        live: &Live,
    ) -> Result<(), Failure> {
        let writing = match self.scope.options.writing.method {
            Method::Apply => Writing::Apply,
            Method::Patch => Writing::Patch,
            Method::Replace => Writing::Replace,
        };
        let family = |managers: &[_]| self.scope.family_of_managers(target, Some(live), managers);
        declaration.inherited = inherited::find(self.scope, target, live);
        let inherits = !declaration.inherited.is_empty();
        let handed_over =
            inherits.then(|| inherited::handed_over(live, &declaration.inherited, &family(&live.managers())));
        let live = handed_over.as_ref().unwrap_or(live);
        let current = Current::new(live, writing, &family);
        let mut left = leave_by_rule(declaration, &current, &target.rules);
        let kept = Rules::leaving(&target.kept_fields);
        left.extend(leave_fields(declaration, &current, &kept, "an upgrade of the chart would keep it"));
        if !target.random_fields.is_empty() {
            let fields = target.random_fields.join(", ");
            declaration.reasons.push(format!("the chart makes a new random value for {fields}"));
        }
        leave_spec_of_run(declaration, &current, target);
        exported::leave_issued_fields(declaration, &current);
        if self.scope.options.state != State::Patched {
            ca_bundle::leave(declaration, &current);
            empty_fields::leave(declaration, &current);
            pull_secrets::follow(declaration, &current, &left);
            for count in replicas::in_question(declaration, &current) {
                let autoscaler = self.autoscalers.find(self.cluster, &target.id, live).await?;
                replicas::settle(declaration, &current, &count, autoscaler.as_ref());
            }
        }
        restore_marks(declaration, &current, target);
        if writing == Writing::Patch {
            for key in masked_fields::outdated(current.object, &declaration.object) {
                object::set(declaration.edit(), &["metadata", "annotations", &key], Value::Null);
            }
        }
        generate::outlive_their_rule(declaration, &current, self.scope.options.state == State::Patched);
        Ok(())
    }
}

/// Applies the rule `leave`, and returns the paths of the fields that it matched.
fn leave_by_rule(declaration: &mut Declaration, current: &Current, rules: &Rules) -> Vec<Path> {
    for path in rules::idle_paths(rules, &[&declaration.object, current.object]) {
        declaration.warnings.push(format!("leave: '{path}' names no field of the document or of the object"));
    }
    leave_fields(declaration, current, rules, "the rule leave says so")
}

fn leave_fields(declaration: &mut Declaration, current: &Current, rules: &Rules, why: &str) -> Vec<Path> {
    let (declared, mut left) = (declaration.object.clone(), Vec::new());
    for pattern in rules.left_fields(&declared) {
        // Go backwards, because removing a list item shifts the items after it.
        left.extend(pattern.find(Place::top(&declared, current.managers())).into_iter().rev());
        left.extend(pattern.find(Place::top(current.object, current.managers())));
    }
    left.iter().for_each(|path| declaration.leave(current, path, why));
    left
}

/// Leaves the spec of a Job alone if the Job has already run with it, so that changes made by admission stay. A field
/// manager that does not own the spec yet must still declare it.
fn leave_spec_of_run(declaration: &mut Declaration, current: &Current, target: &Target) {
    let spec = fields::path(&["spec"]);
    if runs::has_same_spec(target, current.object)
        && runs::why_again(target, current.object).is_none()
        && (current.writing != Writing::Apply || current.owners().is_ours(&spec))
    {
        declaration.leave_silently(current, &spec);
    }
}

/// Puts our own annotations back, in case a rule has removed them from the write. An existing salt is kept, because a
/// new one would restart the Pods.
fn restore_marks(declaration: &mut Declaration, current: &Current, target: &Target) {
    for key in [labels::KEEP, labels::GENERATE, labels::SPEC_DIGEST, labels::CONFIG_SALT] {
        let place = ["metadata", "annotations", key];
        let is_salt = key == labels::CONFIG_SALT;
        let salt = current.object.annotation(key).filter(|_| is_salt);
        match target.object.annotation(key) {
            Some(declared) => {
                let value = salt.unwrap_or(declared);
                declaration.needs_same_version |= is_salt;
                if declaration.object.annotation(key) != Some(value) {
                    object::set(declaration.edit(), &place, value);
                }
            }
            // Keep the salt, since another task's workloads may depend on it.
            None if salt.is_some() => declaration.leave_silently(current, &fields::path(&place)),
            None => {}
        }
    }
}

/// Returns all that `create_only` allows us to write to an existing object: the annotations that other rules depend on.
fn only_marks(target: &Target, live: &Live) -> Declaration {
    let mut marked = json!({"apiVersion": target.object.api_version(), "kind": target.id.kind});
    object::set(&mut marked, &["metadata", "name"], target.id.name.as_str());
    for key in [labels::KEEP, labels::GENERATE, labels::CONFIG_SALT] {
        let is_new = |value: &&str| {
            live.object.annotation(key).is_none_or(|stored| stored != *value && key != labels::CONFIG_SALT)
        };
        if let Some(value) = target.object.annotation(key).filter(is_new) {
            object::set(&mut marked, &["metadata", "annotations", key], value);
        }
    }
    if let Some((namespace, release)) =
        helm::release_of(&target.object).filter(|ours| Some(*ours) != helm::release_of(&live.object))
    {
        helm::mark(&mut marked, namespace, release);
    }
    Declaration {
        is_only_marks: true,
        needs_same_version: true,
        reasons: vec!["it exists, and is only ever created (create_only)".to_owned()],
        warnings: generate::withheld(&target.rules, &live.object),
        ..Declaration::of(&marked.into())
    }
}

/// Runs one rule on a manifest that the field manager `us` applies, and returns the result.
#[cfg(test)]
fn adapted(manifest: &str, live: &Live, rule: impl Fn(&mut Declaration, &Current)) -> Declaration {
    let mut declaration = Declaration::of(&crate::testing::yaml(manifest).into());
    rule(&mut declaration, &Current::new(live, Writing::Apply, &|_| "us".to_owned()));
    declaration
}
