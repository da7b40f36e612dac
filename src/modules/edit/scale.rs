//! The module `k8s_scale`.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context as _, anyhow, bail};
use base::{text, yaml};
use cluster::Selectors;
use cluster::object::{self, Id, Object};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ATTEMPTS, Edit, Edited, Editor, not_patched};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::ModuleResult;
use crate::engine::review::Intent;
use crate::engine::wait;
use crate::modules::{Context, Module, Prepared, kinds};

pub struct ScaleModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    api_version: String,
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    label_selectors: Vec<String>,
    resource_definition: Option<Value>,
    src: Option<String>,
    replicas: u64,
    current_replicas: Option<u64>,
    resource_version: Option<String>,
    continue_on_error: bool,
    #[serde(flatten)]
    waiting: wait::Options,
}

/// The module's return values, which plugins/modules/k8s_scale.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    #[serde(flatten)]
    edited: Edited,
    /// Says which precondition the object does not meet.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<ModuleResult<Output>>,
}

enum Scaling {
    Done(Edit),
    PreconditionUnmet(String),
}

impl Module for ScaleModule {
    const NAME: &'static str = "k8s_scale";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_scale.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn prepare(
        mut arguments: Arguments,
        target: ExecutionTarget,
        context: &mut Context,
    ) -> Result<Prepared<Self>, Failure> {
        if arguments.src.is_some() && arguments.resource_definition.is_some() {
            return Err(
                anyhow!("The options 'src' and 'definition' are mutually exclusive. Keep one.").into()
            );
        }
        arguments.src = arguments.src.map(|src| context.search(&src, target)).transpose()?;
        Ok(Prepared::Job(arguments))
    }

    fn run(mut arguments: Arguments, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let kind = arguments.take_identity_from_document(context)?;
        context.with_cluster(async |cluster, writer| {
            let resource = kinds::find(cluster, &arguments.api_version, &kind).await?;
            if resource.is_namespaced && arguments.name.is_none() && arguments.namespace.is_none() {
                return Err(anyhow!("Without a name, the option 'namespace' must say where to scale").into());
            }
            let collection =
                resource.within(arguments.namespace.as_deref().unwrap_or(cluster.default_namespace()));
            let objects = match &arguments.name {
                Some(name) => vec![kinds::existing(cluster, collection, name).await?],
                None => {
                    let listed = cluster
                        .list(collection, Selectors::labels(&arguments.label_selectors.join(",")))
                        .await?;
                    listed.into_iter().map(|object| cluster.received(object)).collect()
                }
            };
            let editor = Editor { cluster, writer, context, collection, manager: Self::NAME };
            if context.is_reviewed() {
                let intents = futures::future::join_all(
                    objects.iter().map(|live| intent(&editor, &arguments, &live.object)),
                );
                context.review(cluster, &intents.await.into_iter().collect::<Result<Vec<_>, _>>()?).await?;
            }
            // All objects are scaled before the first wait, so that they start or stop side by side.
            let (mut scalings, start) = (Vec::new(), Instant::now());
            for live in objects {
                scalings.push(scale(&editor, &arguments, live.object.clone()).await);
                if scalings.last().is_some_and(Result::is_err) && !arguments.continue_on_error {
                    break;
                }
            }
            let mut results = Vec::new();
            for scaling in scalings {
                results.push(conclude(&editor, &arguments, scaling, start).await);
            }
            if results.is_empty() {
                context.warn(format!("No {} matched, so nothing was scaled.", resource.kind));
            }
            Ok(combined(results))
        })
    }
}

impl Arguments {
    /// Lets the first document of `definition` or `src` say which object is meant. Returns its kind.
    fn take_identity_from_document(&mut self, context: &Context) -> anyhow::Result<String> {
        let read = |text: &str| {
            yaml::read(text).map(|read| read.documents).ok().context("The definition is not valid YAML")
        };
        let documents = match (self.resource_definition.take(), &self.src) {
            (Some(Value::String(text)), _) => read(&text)?,
            (Some(Value::Array(documents)), _) => documents,
            (Some(document), _) => vec![document],
            (None, Some(src)) => {
                let path = context.task.invocation.environment.path(src);
                read(&text::read_text(&path).with_context(|| format!("src {src} cannot be read"))?)?
            }
            (None, None) => Vec::new(),
        };
        if documents.len() > 1 {
            context.warn("Only the first document is scaled.");
        }
        if let Some(first) = documents.first() {
            let given = |pointer| Some(first.text(pointer).to_owned()).filter(|text| !text.is_empty());
            self.api_version = given("/apiVersion").unwrap_or(self.api_version.clone());
            self.kind = given("/kind").or(self.kind.take());
            self.name = given("/metadata/name").or(self.name.take());
            self.namespace = given("/metadata/namespace").or(self.namespace.take());
            if self.name.is_none() && self.label_selectors.is_empty() {
                bail!("The definition has no name. Name what to scale");
            }
        }
        self.kind.clone().context("There is nothing to scale. Set the option 'kind'")
    }

    fn unmet_precondition(&self, object: &Value, count: u64) -> Option<String> {
        let (id, version) = (Id::of(object), object.resource_version());
        if let Some(expected) = self.resource_version.as_ref().filter(|expected| *expected != version) {
            return Some(format!(
                "expected resource version {expected} does not match with actual {version} for {id}."
            ));
        }
        let expected = self.current_replicas.filter(|expected| *expected != count)?;
        Some(format!("current replicas {expected} does not match with actual {count} for {id}."))
    }
}

fn is_job(object: &Value) -> bool {
    object.is("batch", "Job")
}

/// The field that holds the count, and the subresource through which it is set.
fn place_of_count(object: &Value) -> (&'static str, Option<&'static str>) {
    if is_job(object) { ("parallelism", None) } else { ("replicas", Some("scale")) }
}

async fn intent(editor: &Editor<'_>, arguments: &Arguments, object: &Value) -> Result<Intent, Failure> {
    let count = count_of(editor, object, place_of_count(object).0).await?;
    let is_due = count != arguments.replicas && arguments.unmet_precondition(object, count).is_none();
    let intent = editor.intent(object, arguments.replicas.into(), is_due.then(|| count.into()));
    Ok(Intent { remarks: vec![format!("scales to {}", arguments.replicas)], ..intent })
}

async fn scale(
    editor: &Editor<'_>,
    arguments: &Arguments,
    mut before: Rc<Value>,
) -> Result<Scaling, Failure> {
    let (Editor { cluster, collection, .. }, name) = (*editor, before.name().to_owned());
    let (field, subresource) = place_of_count(&before);
    let mut retries = 1..ATTEMPTS;
    loop {
        let count = count_of(editor, &before, field).await?;
        if let Some(unmet) = arguments.unmet_precondition(&before, count) {
            return Ok(Scaling::PreconditionUnmet(unmet));
        }
        if count == arguments.replicas {
            return Ok(Scaling::Done(Edit::none(before)));
        }
        let mut patch = json!({"spec": {field: arguments.replicas}});
        if arguments.current_replicas.is_some() || arguments.resource_version.is_some() {
            object::set(&mut patch, &["metadata", "resourceVersion"], before.resource_version());
        }
        match editor.patch(&name, subresource, &patch).await {
            Ok(_) => break,
            Err(error) if error.is(409) && retries.next().is_some() => {
                before = kinds::existing(cluster, collection, &name).await?.object.clone();
            }
            Err(error) => return Err(not_patched(&before, error)),
        }
    }
    // The subresource answers with a Scale, and not with the object.
    let now =
        if editor.writer.is_some() { cluster.fetch_quickly(collection, &name).await.flatten() } else { None };
    let after = now.map(|live| live.object.clone()).unwrap_or_else(|| {
        let mut predicted = Value::clone(&before);
        object::set(&mut predicted, &["spec", field], arguments.replicas);
        let generation = before["metadata"]["generation"].as_u64().unwrap_or_default();
        object::set(&mut predicted, &["metadata", "generation"], generation + 1);
        Rc::new(predicted)
    });
    Ok(Scaling::Done(Edit { before, after, changed: true, has_status: false }))
}

/// A custom kind may keep its count in any field, and only its subresource `scale` tells.
async fn count_of(editor: &Editor<'_>, object: &Value, field: &str) -> Result<u64, Failure> {
    if let Some(count) =
        object["spec"][field].as_u64().filter(|_| object::identity::is_built_in(object.group()))
    {
        return Ok(count);
    }
    match editor.cluster.get_subresource(editor.collection, object.name(), "scale").await {
        Ok(scale) => Ok(scale["spec"]["replicas"].as_u64().unwrap_or_default()),
        Err(error) if error.is(404) => {
            Err(anyhow!("{} cannot be scaled: it has no subresource scale", Id::of(object)).into())
        }
        Err(error) => Err(error.into()),
    }
}

async fn conclude(
    editor: &Editor<'_>,
    arguments: &Arguments,
    scaling: Result<Scaling, Failure>,
    start: Instant,
) -> ModuleResult<Output> {
    match scaling {
        Ok(Scaling::Done(edit)) => {
            let waits = arguments.waiting.is_on() && edit.changed && !is_job(&edit.before);
            let waiting = wait::Options { wait: Some(waits), ..arguments.waiting.clone() };
            let mut result = editor.conclude(edit, &[], &waiting, start).await;
            result.output.duration = result.output.duration.or(arguments.waiting.is_on().then_some(0));
            result.map(|edited| Output { edited, ..Output::default() })
        }
        Ok(Scaling::PreconditionUnmet(warning)) => {
            let edited = Edited { result: Some(json!({})), ..Edited::default() };
            ModuleResult::success(false, Output { edited, warning: Some(warning), results: Vec::new() })
        }
        Err(failure) => editor.context.failed(
            &failure,
            failure.is_api(cluster::ApiError::may_be_stored),
            Output::default(),
        ),
    }
}

/// As in kubernetes.core, the result of a single object is the task's own.
fn combined(results: Vec<ModuleResult<Output>>) -> ModuleResult<Output> {
    let mut results = match <[_; 1]>::try_from(results) {
        Ok([only]) => return only,
        Err(several) => several,
    };
    let messages: Vec<&str> = results.iter().filter_map(|result| result.msg.as_deref()).collect();
    let msg = Some(messages.join(" ")).filter(|msg| !msg.is_empty());
    let diffs = results.iter_mut().filter_map(|result| result.output.edited.diff.take());
    let diff = diffs.reduce(|all, more| all.into_iter().chain(more).collect());
    let edited = Edited { diff, result: results.is_empty().then(|| json!({})), ..Edited::default() };
    let changed = results.iter().any(|result| result.changed);
    ModuleResult {
        failed: msg.is_some(),
        msg,
        ..ModuleResult::success(changed, Output { edited, warning: None, results })
    }
}
