//! The module `k8s_status`, which stands in for `operator_sdk.util.k8s_status`.

use std::time::Instant;

use anyhow::{anyhow, bail};
use base::coerce::boolean;
use cluster::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{ATTEMPTS, Edit, Edited, Editor, not_patched};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::wait;
use crate::modules::{Context, Module, Prepared, kinds};

pub struct StatusModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    api_version: String,
    kind: String,
    name: String,
    namespace: Option<String>,
    status: Map<String, Value>,
    conditions: Vec<Value>,
    replace: bool,
    replace_lists: bool,
    /// The values from the Vault that the status may hold. It is no option.
    #[serde(default)]
    vaulted: Vec<String>,
}

impl Module for StatusModule {
    const NAME: &'static str = "k8s_status";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_status.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Edited;

    fn prepare(
        mut arguments: Arguments,
        _: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        arguments.move_conditions_into_status()?;
        arguments.vaulted = context.frontend.vaulted_values()?;
        Ok(Prepared::Job(arguments))
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Edited>, Failure> {
        arguments.vaulted.iter().for_each(|value| context.secrets.learn_vaulted(value));
        context.with_cluster(async |cluster, writer| {
            let resource = kinds::find(cluster, &arguments.api_version, &arguments.kind).await?;
            if !resource.has_status {
                let kind = &resource.kind;
                return Err(anyhow!(
                    "{kind} has no status subresource. For a custom kind, turn that on in its CRD"
                )
                .into());
            }
            let collection =
                resource.within(arguments.namespace.as_deref().unwrap_or(cluster.default_namespace()));
            let editor = Editor { cluster, writer, context, collection, manager: Self::NAME };
            let edit = write(&editor, &arguments).await?;
            Ok(editor.conclude(edit, &[], &wait::Options::default(), Instant::now()).await)
        })
    }
}

async fn write(editor: &Editor<'_>, arguments: &Arguments) -> Result<Edit, Failure> {
    let mut retries = 1..ATTEMPTS;
    loop {
        let before =
            kinds::existing(editor.cluster, editor.collection, &arguments.name).await?.object.clone();
        let patch = arguments.patch_for(&before);
        if editor.context.is_reviewed() {
            // Controllers keep changing a status, so what it is now does not count.
            let declared = json!([arguments.status, arguments.replace, arguments.replace_lists]);
            let intent = editor.intent(&before, declared, patch.as_ref().map(|_| Value::Null));
            editor.context.review(editor.cluster, &[intent]).await?;
        }
        let Some(patch) = patch else { return Ok(Edit::none(before)) };
        match editor.patch(&arguments.name, Some("status"), &patch).await {
            Ok(live) => {
                let (after, changed) = (live.object.clone(), live.object["status"] != before["status"]);
                return Ok(Edit { before, after, changed, has_status: true });
            }
            Err(error) if error.is(409) && retries.next().is_some() => {}
            Err(error) => return Err(not_patched(&before, error)),
        }
    }
}

impl Arguments {
    fn move_conditions_into_status(&mut self) -> anyhow::Result<()> {
        if self.conditions.is_empty() {
            return Ok(());
        }
        if self.status.get("conditions").is_some_and(|own| !own.items("").is_empty()) {
            bail!("Conditions are set both in 'status' and in 'conditions'. Keep one.");
        }
        for condition in &mut self.conditions {
            condition["status"] = match boolean(&condition["status"]) {
                Some(true) => "True".into(),
                Some(false) => "False".into(),
                None if condition["status"] == "Unknown" => "Unknown".into(),
                None => bail!("The option 'conditions.status' must be True, False or Unknown."),
            };
        }
        self.status.insert("conditions".into(), std::mem::take(&mut self.conditions).into());
        Ok(())
    }

    /// `None` if the object has that status already. The patch fails if the object has changed since it was read.
    fn patch_for(&self, object: &Value) -> Option<Value> {
        let (mut wanted, version) = (Value::from(self.status.clone()), object.resource_version());
        let live = object.get("status").cloned().unwrap_or(json!({}));
        if self.replace {
            let guard = json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version});
            return (wanted != live)
                .then(|| json!([{"op": "add", "path": "/status", "value": wanted}, guard]));
        }
        if !wanted.items("/conditions").is_empty() {
            wanted["conditions"] =
                merge_conditions(live.items("/conditions"), wanted.items("/conditions")).into();
        }
        (!self.has(&live, &wanted))
            .then(|| json!({"metadata": {"resourceVersion": version}, "status": wanted}))
    }

    fn has(&self, live: &Value, wanted: &Value) -> bool {
        match (live, wanted) {
            (Value::Object(_), Value::Object(wanted)) => {
                wanted.iter().all(|(key, value)| self.has(&live[key], value))
            }
            (Value::Array(live), Value::Array(wanted)) if !self.replace_lists => {
                wanted.iter().all(|item| live.contains(item))
            }
            _ => live == wanted,
        }
    }
}

/// A condition takes the place of the one of its type, unless only its `lastTransitionTime` differs.
fn merge_conditions(live: &[Value], wanted: &[Value]) -> Vec<Value> {
    let mut merged = live.to_vec();
    for condition in wanted {
        let mut fields =
            condition.as_object().into_iter().flatten().filter(|(key, _)| *key != "lastTransitionTime");
        match merged.iter_mut().find(|old| old["type"] == condition["type"]) {
            Some(old) if fields.all(|(key, value)| old[key] == *value) => {}
            Some(old) => *old = condition.clone(),
            None => merged.push(condition.clone()),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use cluster::testing::yaml;

    use super::*;

    #[test]
    fn only_a_real_difference_is_written() {
        let object = yaml(
            "{status: {a: 1, list: [1, 2], conditions: [{type: A, status: 'True', lastTransitionTime: old}]}}",
        );
        for (options, expected) in [
            ("{status: {a: 1, list: [2], gone: null}}", "null"),
            ("{status: {list: [2]}, replace_lists: true}", "{list: [2]}"),
            ("{status: {a: null}}", "{a: null}"),
            ("{conditions: [{type: A, status: true, lastTransitionTime: new}]}", "null"),
            ("{conditions: [{type: A, status: false}]}", "{conditions: [{type: A, status: 'False'}]}"),
            (
                "{conditions: [{type: B, status: Unknown}]}",
                "{conditions: [{type: A, status: 'True', lastTransitionTime: old}, {type: B, status: Unknown}]}",
            ),
        ] {
            let mut given = yaml(
                "{api_version: v1, kind: K, name: n, status: {}, conditions: [], replace: false, replace_lists: false}",
            );
            given.as_object_mut().unwrap().extend(yaml(options).as_object().unwrap().clone());
            let mut arguments: Arguments = serde_json::from_value(given).unwrap();
            arguments.move_conditions_into_status().unwrap();
            let status = arguments.patch_for(&object).unwrap_or_default()["status"].clone();
            assert_eq!(json!([status]), yaml(&format!("[{expected}]")), "{options}");
        }
    }
}
