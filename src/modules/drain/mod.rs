//! The module `k8s_drain`.

mod eviction;
mod pods;

use std::time::{Duration, Instant};

use cluster::object::{Id, Object};
use cluster::{ResourceType, Selectors};
use eviction::Evictor;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::edit::{Editor, not_patched};
use super::kinds;
use crate::engine::failure::{Code, Failure};
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::{Diff, ModuleResult};
use crate::engine::review::{Intent, Sort};
use crate::engine::wait::{self, Waiter};
use crate::modules::{Context, Module, Prepared};

const REQUESTS_AT_ONCE: usize = 16;
const FOR_EVER: Duration = Duration::from_secs(u32::MAX as u64);

pub struct DrainModule;

#[derive(Serialize, Deserialize)]
pub struct Arguments {
    name: String,
    state: State,
    pod_selectors: Vec<String>,
    delete_options: DeleteOptions,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Cordon,
    Drain,
    Uncordon,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DeleteOptions {
    terminate_grace_period: Option<i64>,
    force: bool,
    ignore_daemonsets: bool,
    delete_emptydir_data: bool,
    disable_eviction: bool,
    wait_timeout: Option<u64>,
    wait_sleep: u64,
}

impl DeleteOptions {
    fn patience(&self) -> Duration {
        match self.wait_timeout {
            Some(0) => FOR_EVER,
            seconds => Duration::from_secs(seconds.unwrap_or_default()),
        }
    }
}

/// The module's return values, which plugins/modules/k8s_drain.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    result: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diff: Vec<Diff>,
}

/// What the task has done so far.
#[derive(Default)]
struct Done {
    has_changed_node: bool,
    removed: Vec<Id>,
}

impl Module for DrainModule {
    const NAME: &'static str = "k8s_drain";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_drain.py");
    const MAY_CHANGE: bool = true;

    type Arguments = Arguments;
    type Job = Arguments;
    type Output = Output;

    fn prepare(arguments: Arguments, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(arguments))
    }

    fn run(arguments: Arguments, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let (nodes, mut done) = (ResourceType::known("v1", "Node", "nodes", false), Done::default());
        let ended = context.with_cluster(async |cluster, writer| {
            let editor =
                Editor { cluster, writer, context, collection: nodes.within(""), manager: Self::NAME };
            carry_out(&editor, &arguments, &mut done).await
        });
        let changed = done.has_changed_node || !done.removed.is_empty();
        let output = done.output(&arguments, context.task.invocation.diff);
        match ended {
            Ok(()) => Ok(ModuleResult::success(changed, output)),
            Err(failure) if changed => Ok(context.failed(&failure, true, output)),
            Err(failure) => Err(failure),
        }
    }
}

async fn carry_out(editor: &Editor<'_>, arguments: &Arguments, done: &mut Done) -> Result<(), Failure> {
    let node = kinds::existing(editor.cluster, editor.collection, &arguments.name).await?.object.clone();
    let (closes, drains) = (arguments.state != State::Uncordon, arguments.state == State::Drain);
    if editor.context.is_reviewed() {
        editor.context.review(editor.cluster, &intents(editor, arguments, &node).await?).await?;
    }
    if (node["spec"]["unschedulable"] == true) != closes {
        // A drain that would be refused does not cordon the node first.
        if drains {
            select_pods(editor, arguments).await?;
        }
        let patch = json!({"spec": {"unschedulable": closes}});
        editor.patch(&arguments.name, None, &patch).await.map_err(|error| not_patched(&node, error))?;
        done.has_changed_node = true;
    }
    if drains {
        let selection = select_pods(editor, arguments).await?;
        selection.warnings.iter().for_each(|warning| editor.context.warn(warning));
        remove_all(editor, &arguments.delete_options, &selection.to_remove, done).await?;
    }
    Ok(())
}

/// Pods are approved by their controllers, since those that one drain evicts may land on the node of the next.
async fn intents(editor: &Editor<'_>, arguments: &Arguments, node: &Value) -> Result<Vec<Intent>, Failure> {
    let pods = if arguments.state == State::Drain {
        select_pods(editor, arguments).await?.to_remove
    } else {
        Vec::new()
    };
    let is_due = (node["spec"]["unschedulable"] == true) == (arguments.state == State::Uncordon);
    // A node that is cordoned already is still named, so that no other node can be drained in its place.
    let mut of_node =
        editor.intent(node, json!(arguments), (is_due || !pods.is_empty()).then_some(Value::Null));
    of_node.remarks.push(json!(arguments.state).text("").to_owned());
    let mut intents = vec![of_node];
    for pod in &pods {
        let id = workload_of(pod);
        if !intents.iter().any(|intent| intent.id == id) {
            let eviction = json!(["evict", arguments.delete_options]);
            let remarks = Vec::from_iter((id.kind != "Pod").then(|| "its Pods on a drained node".to_owned()));
            intents
                .push(Intent { remarks, ..Intent::new(id, Sort::Evict, Some(eviction.clone()), eviction) });
        }
    }
    Ok(intents)
}

/// A Deployment stands for its ReplicaSets, whose names change with each rollout.
fn workload_of(pod: &Value) -> Id {
    let controller = pod.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true);
    let Some(owner) = controller else { return Id::of(pod) };
    let deployment =
        pod.label("pod-template-hash").and_then(|hash| owner.text("/name").strip_suffix(&format!("-{hash}")));
    let (kind, name) = deployment.map_or((owner.kind(), owner.text("/name")), |name| ("Deployment", name));
    Id {
        group: owner.group().into(),
        kind: kind.into(),
        namespace: pod.namespace().into(),
        name: name.into(),
    }
}

async fn select_pods(editor: &Editor<'_>, arguments: &Arguments) -> Result<pods::Selection, Failure> {
    let (labels, fields) = (&arguments.pod_selectors.join(","), &format!("spec.nodeName={}", arguments.name));
    let everywhere = ResourceType::of::<Pod>().across_namespaces();
    let found = editor.cluster.list(everywhere.within(""), Selectors { labels, fields }).await?;
    let selection = pods::select(found, &arguments.delete_options);
    if !selection.objections.is_empty() {
        let message =
            format!("Node {} cannot be drained. {}", arguments.name, selection.objections.join(" "));
        return Err(Failure::new(Code::DeletionRefused, message));
    }
    Ok(selection)
}

async fn remove_all(
    editor: &Editor<'_>,
    options: &DeleteOptions,
    pods: &[Value],
    done: &mut Done,
) -> Result<(), Failure> {
    let (Editor { cluster, writer, .. }, progress) = (*editor, editor.context.progress());
    let tell = |id: &_, detail: &str, causes: &_| progress.waiting(id, detail, causes);
    let waiting = wait::Options {
        wait_timeout: options.patience().as_secs(),
        wait_sleep: options.wait_sleep,
        ..Default::default()
    };
    let (waiter, requests) = (Waiter::new(cluster, &waiting, &tell), Semaphore::new(REQUESTS_AT_ONCE));
    let evictor = Evictor { cluster, writer, options, waiter, progress, start: Instant::now(), requests };
    let mut failures = Vec::new();
    for (pod, (is_removed, ended)) in
        pods.iter().zip(join_all(pods.iter().map(|pod| evictor.remove(pod))).await)
    {
        done.removed.extend(is_removed.then(|| Id::of(pod)));
        failures.extend(ended.err());
    }
    let message =
        Vec::from_iter(failures.iter().map(|failure| failure.message.trim_end_matches('.'))).join(". ");
    failures.into_iter().next().map_or(Ok(()), |first| Err(Failure { message, ..first }))
}

impl Done {
    /// The sentences are kubernetes.core's, since playbooks test for them.
    fn output(&self, arguments: &Arguments, wants_diff: bool) -> Output {
        let (name, closes) = (&arguments.name, arguments.state != State::Uncordon);
        let already = if self.has_changed_node { "" } else { "already " };
        let mut result =
            format!("node {name} {already}marked {}schedulable.", if closes { "un" } else { "" });
        if !self.removed.is_empty() {
            result += &format!(" {} Pod(s) deleted from node.", self.removed.len());
        }
        let pods = String::from_iter(self.removed.iter().map(|id| format!("{id}\n")));
        let sides = [
            format!("unschedulable: {}\n{pods}", closes != self.has_changed_node),
            format!("unschedulable: {closes}\n"),
        ];
        let diff = (wants_diff && sides[0] != sides[1]).then(|| Diff::new(format!("Node/{name}"), sides));
        Output { result, diff: Vec::from_iter(diff) }
    }
}
