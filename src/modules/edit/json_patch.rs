//! The module `k8s_json_patch`.

use std::time::Instant;

use anyhow::anyhow;
use cluster::ApiError;
use cluster::object::compare::{content, delta};
use cluster::object::ownership::fields;
use cluster::object::{Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Edit, Edited, Editor, not_patched};
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Intent;
use crate::engine::wait;
use crate::modules::{Context, Module, Prepared, kinds};

pub struct JsonPatchModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    api_version: String,
    kind: String,
    name: String,
    namespace: Option<String>,
    patch: Value,
    hidden_fields: Vec<String>,
    #[serde(flatten)]
    waiting: wait::Options,
    /// The values from the Vault that the patch may hold. It is no option.
    #[serde(default)]
    vaulted: Vec<String>,
}

impl Module for JsonPatchModule {
    const NAME: &'static str = "k8s_json_patch";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_json_patch.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Edited;

    fn prepare(
        mut arguments: Arguments,
        _: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        arguments.waiting.settle()?;
        arguments.waiting.wait_condition.iter_mut().for_each(|condition| condition.holds_for_any_kind = true);
        for (number, operation) in (1..).zip(arguments.patch.items("")) {
            // The parser's message may quote a value.
            json_patch::PatchOperation::deserialize(operation).map_err(|_| {
                anyhow!(
                    "Operation {number} of the patch is not valid. It needs 'op' (add, remove, replace, move, copy or test), a \
                     'path' that starts with a slash, and 'value' or 'from'."
                )
            })?;
        }
        arguments.vaulted = context.frontend.vaulted_values()?;
        Ok(Prepared::Job(arguments))
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Edited>, Failure> {
        let Arguments { api_version, kind, name, namespace, patch, hidden_fields, waiting, vaulted } =
            &arguments;
        vaulted.iter().for_each(|value| context.secrets.learn_vaulted(value));
        context.with_cluster(async |cluster, writer| {
            let resource = kinds::find(cluster, api_version, kind).await?;
            if resource.kind == "Secret" {
                patch.items("").iter().for_each(|operation| context.secrets.learn_value(&operation["value"]));
            }
            let collection = resource.within(namespace.as_deref().unwrap_or(cluster.default_namespace()));
            let editor = Editor { cluster, writer, context, collection, manager: Self::NAME };
            let before = kinds::existing(cluster, collection, name).await?.object.clone();
            if context.is_reviewed() {
                let intent = intent(&editor, &before, patch, hidden_fields).await?;
                context.review(cluster, &[intent]).await?;
            }
            let patched =
                editor.patch(name, None, patch).await.map_err(|error| explain(&before, patch, error))?;
            let (after, has_status) = (patched.object.clone(), !resource.has_status);
            let changed = content::bare(&before, has_status) != content::bare(&after, has_status);
            Ok(editor
                .conclude(Edit { before, after, changed, has_status }, hidden_fields, waiting, Instant::now())
                .await)
        })
    }
}

async fn intent(
    editor: &Editor<'_>,
    before: &Value,
    patch: &Value,
    hidden_fields: &[String],
) -> Result<Intent, Failure> {
    let dry_run = Editor { writer: None, ..*editor }.patch(before.name(), None, patch).await;
    let after = dry_run.map_err(|error| explain(before, patch, error))?;
    let [old, new] =
        [before, &*after.object].map(|side| content::bare(side, !editor.collection.resource.has_status));
    let paths = delta::changed_paths(&old, &new);
    let overwritten = paths.iter().map(|path| json!([fields::spell(path), fields::value_at(&old, path)]));
    let mut intent = editor.intent(before, patch.clone(), (!paths.is_empty()).then(|| overwritten.collect()));
    intent.is_secret |= !hidden_fields.is_empty();
    intent
        .remarks
        .extend(delta::restarts_pods(before, &after.object, false).then(|| "restarts Pods".to_owned()));
    Ok(intent)
}

/// The server does not say which operation does not fit the object, so we try them ourselves.
fn explain(object: &Value, patch: &Value, error: ApiError) -> Failure {
    let operations = json_patch::Patch::deserialize(patch).unwrap_or_default();
    match json_patch::patch(&mut object.clone(), &operations) {
        Err(misfit) if error.is(422) && error.causes.is_empty() => {
            let (id, number) = (Id::of(object), misfit.operation + 1);
            let message =
                format!("{id} was not changed: operation {number} fails at {}: {}", misfit.path, misfit.kind);
            Failure::explaining(error, Code::Api, message)
        }
        _ => not_patched(object, error),
    }
}
