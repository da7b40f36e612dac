//! Looks at the Pods, events and logs behind a resource that is not ready.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use base::backoff::Backoff;
use cluster::object::kinds::references;
use cluster::object::{Id, Object, selector};
use cluster::{ApiError, ResourceType, Selectors, object};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::{NamespaceResourceScope, Resource};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::causes::Cause;
use super::problems::{Class, Problem};
use super::{Waiter, output, problems, revision};

/// With more waits than this, they share one list for each namespace instead of each listing by its own selector.
const MOST_OWN_LISTS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a controller may take to write an event.
const EVENT_LAG: Duration = Duration::from_secs(2);
const LOG_LINES: usize = 10;

/// Lists that several waits can use.
///
/// Pods and ReplicaSets are kept as raw JSON, and converted to typed structs only to read their status. A struct would
/// drop the fields of a newer server, which may tell two revisions apart or name a Secret that must be masked.
#[derive(Default)]
pub struct Lists {
    events: Shared<Event>,
    pods: Shared<Value>,
    replica_sets: Shared<Value>,
}

/// The lists of one kind, by their namespace and label selector.
#[derive(Default)]
struct Shared<T>(RefCell<HashMap<[String; 2], SharedList<T>>>);

type SharedList<T> = Rc<Mutex<Listed<T>>>;

#[derive(Default)]
struct Listed<T> {
    at: Option<Instant>,
    objects: Rc<Vec<T>>,
    is_forbidden: bool,
}

fn typed_pods<'p>(pods: impl IntoIterator<Item = &'p Value>) -> Vec<Pod> {
    pods.into_iter().filter_map(|pod| Pod::deserialize(pod).ok()).collect()
}

/// One inspection of the Pods, events and logs behind a resource.
pub struct Inspection<'a> {
    waiter: &'a Waiter<'a>,
    namespace: &'a str,
    /// A list that another wait has fetched since this time is recent enough to reuse.
    fresh_since: Instant,
    pods: Vec<Value>,
    /// What could not be shown, mostly because the user may not read it.
    pub unseen: BTreeSet<&'static str>,
}

impl<'a> Inspection<'a> {
    pub fn new(waiter: &'a Waiter<'a>, object: &'a Value, fresh_since: Instant) -> Self {
        // Events about cluster-scoped objects go to the default namespace.
        let namespace = Some(object.namespace()).filter(|name| !name.is_empty()).unwrap_or("default");
        Self { waiter, namespace, fresh_since, pods: Vec::new(), unseen: BTreeSet::new() }
    }

    /// Finds the problems of the object and its newest Pods. The object's warning events before `since` are ignored.
    pub async fn problems(&mut self, object: &Value, since: Option<Timestamp>) -> Vec<Problem> {
        let Waiter { cluster, lists, .. } = self.waiter;
        let warnings = cluster.list_of(self.namespace, Selectors::fields("type=Warning"));
        let events = self.list(&lists.events, "events", "", warnings).await;
        let owner = match (object.group(), object.kind()) {
            ("", "Pod") => return self.problems_of_pods(&[object], &events),
            ("apps", "Deployment") => {
                let labels = self.selector_of(object);
                let sets = self.list_raw::<ReplicaSet>(&lists.replica_sets, "ReplicaSets", &labels).await;
                let Some(set) = revision::new_replica_set(object, &sets) else { return Vec::new() };
                set.clone()
            }
            ("apps", _) | ("batch", "Job") | ("", "ReplicationController") => object.clone(),
            _ => return Vec::from_iter(problems::of_owner(object, &[], &events, since)),
        };
        let pods = self.list_raw::<Pod>(&lists.pods, "Pods", &self.selector_of(object)).await;
        let pods = revision::new_pods(&owner, &pods);
        let mut found = self.problems_of_pods(&pods, &events);
        found.extend(problems::of_owner(&owner, &typed_pods(pods), &events, since));
        found
    }

    /// Finds the problems of these Pods, and remembers each Pod that has one for [`Self::complete`].
    fn problems_of_pods(&mut self, pods: &[&Value], events: &[Event]) -> Vec<Problem> {
        let mut found = Vec::new();
        for &pod in pods {
            let problems =
                Pod::deserialize(pod).map(|pod| problems::of_pod(&pod, events)).unwrap_or_default();
            if !problems.is_empty() {
                self.pods.push(pod.clone());
            }
            found.extend(problems);
        }
        found
    }

    /// Lists the workload's Pods, of every revision. With `whole_namespace`, they are picked from a list of the whole
    /// namespace, which many workloads can share.
    pub async fn pods(&mut self, object: &Value, whole_namespace: bool) -> Vec<Pod> {
        if object.is("", "Pod") {
            return typed_pods([object]);
        }
        let labels = if whole_namespace { String::new() } else { self.selector_of(object) };
        let pods = self.list_raw::<Pod>(&self.waiter.lists.pods, "Pods", &labels).await;
        let Some(selector) = selector::of_workload(object) else { return Vec::new() };
        typed_pods(pods.iter().filter(|pod| selector::matches(&selector, pod)))
    }

    /// The label selector for listing the workload's Pods. It is empty if so many waits are active that
    /// they should share one list.
    fn selector_of(&self, workload: &Value) -> String {
        match selector::of_workload(workload) {
            Some(selector) if self.waiter.active.get() <= MOST_OWN_LISTS => selector.to_string(),
            _ => String::new(),
        }
    }

    async fn list_raw<K: Resource<Scope = NamespaceResourceScope>>(
        &mut self,
        shared: &Shared<Value>,
        what: &'static str,
        labels: &str,
    ) -> Rc<Vec<Value>> {
        let resource = ResourceType::of::<K>();
        let read =
            self.waiter.cluster.list_if_allowed(resource.within(self.namespace), Selectors::labels(labels));
        self.list(shared, what, labels, read).await
    }

    /// Returns the shared list. It awaits `read` only if no other wait has a list that is fresh enough.
    async fn list<T: Default>(
        &mut self,
        shared: &Shared<T>,
        what: &'static str,
        labels: &str,
        read: impl Future<Output = Result<Vec<T>, ApiError>>,
    ) -> Rc<Vec<T>> {
        let key = [self.namespace, labels].map(str::to_owned);
        let list = shared.0.borrow_mut().entry(key).or_default().clone();
        let mut listed = list.lock().await;
        if !listed.is_forbidden && listed.at.is_none_or(|at| at < self.fresh_since) {
            let answer = timeout(PATIENCE, read).await;
            let is_forbidden = matches!(&answer, Ok(Err(error)) if error.is(403));
            let objects = Rc::new(answer.ok().and_then(Result::ok).unwrap_or_default());
            *listed = Listed { at: Some(Instant::now()), objects, is_forbidden };
        }
        if listed.is_forbidden {
            self.unseen.insert(what);
        }
        listed.objects.clone()
    }

    /// Adds the last lines of the container's log to the cause. If the container's output cannot be masked, this
    /// removes that output from the message instead. Every cause must pass through here before it is shown.
    pub async fn complete(&mut self, cause: &mut Cause) {
        let problem = &mut cause.problem;
        if !matches!(problem.class, Class::Exit(_) | Class::Probe) {
            return;
        }
        match timeout(PATIENCE, self.read_secrets(problem)).await {
            Ok(Ok(())) => cause.log = self.log(problem).await,
            refused => {
                self.unseen.extend(refused.ok().and_then(Result::err));
                problem.message = problem.without_output.take().unwrap_or(problem.message.clone());
            }
        }
    }

    /// Reads the Secrets that the Pod uses, which registers their values for masking. The error says
    /// what cannot be shown, and why.
    async fn read_secrets(&self, problem: &Problem) -> Result<(), &'static str> {
        let pod = self.pods.iter().find(|pod| Some(pod.name()) == problem.pod.as_deref());
        let mut pod = pod.ok_or("Pods")?.clone();
        object::remove(&mut pod, "/spec", "imagePullSecrets");
        let secrets = ResourceType::known("v1", "Secret", "secrets", true);
        for Id { name, .. } in references::of(&pod).iter().filter(|id| id.kind == "Secret") {
            let secret = self.waiter.cluster.fetch_if_allowed(secrets.within(self.namespace), name).await;
            let secret = secret.map_err(|_| "logs, as the Pod's Secrets cannot be read to mask them")?;
            if !output::is_as_it_was(name, secret.as_deref(), &pod, problem.started) {
                return Err("logs, as a Secret has changed since the container started");
            }
        }
        Ok(())
    }

    async fn log(&mut self, problem: &Problem) -> Option<String> {
        let (name, container) = (problem.pod.as_ref()?, problem.container.as_ref()?);
        self.pods.iter().find(|pod| pod.name() == name && !pod.text("/spec/nodeName").is_empty())?;
        let log = self.waiter.cluster.log_excerpt(
            self.namespace,
            name,
            container,
            problem.is_running_again,
            LOG_LINES,
        );
        let log = timeout(PATIENCE, log).await.ok()?;
        self.unseen.extend(log.as_ref().is_err_and(|error| error.is(403)).then_some("logs"));
        // The kubelet returns this text instead of the log of a container that it has just replaced.
        log.ok().filter(|log| !log.trim().is_empty() && !log.starts_with("unable to retrieve container logs"))
    }
}

impl Waiter<'_> {
    /// Whether this is a Job that succeeded before it was deleted because of `ttlSecondsAfterFinished`.
    pub(super) async fn has_completed(&self, job: &Value) -> bool {
        job.is("batch", "Job") && self.gets_event(job, "Completed").await
    }

    /// Whether the object has an event with this reason. It retries briefly, because controllers write events late.
    async fn gets_event(&self, object: &Value, reason: &str) -> bool {
        let about_it = format!("involvedObject.uid={},reason={reason}", object.uid());
        let mut backoff = Backoff::within(EVENT_LAG);
        loop {
            let events = self.cluster.list_of::<Event>(object.namespace(), Selectors::fields(&about_it));
            match timeout(PATIENCE, events).await {
                Ok(Ok(found)) if !found.is_empty() => return true,
                Ok(Ok(_)) if backoff.pause().await => {}
                _ => return false,
            }
        }
    }

    /// Whether this is a PersistentVolumeClaim that will not be bound until a Pod uses it.
    pub(super) async fn waits_for_consumer(&self, claim: &Value) -> bool {
        let class = claim.text("/spec/storageClassName");
        if !claim.is("", "PersistentVolumeClaim")
            || class.is_empty()
            || claim.is_terminating()
            || !claim.text("/spec/volumeName").is_empty()
        {
            return false;
        }
        let classes = ResourceType::known("storage.k8s.io/v1", "StorageClass", "storageclasses", false);
        match self.cluster.fetch_if_allowed(classes.within(""), class).await {
            Ok(class) => {
                class.is_some_and(|class| class.object["volumeBindingMode"] == "WaitForFirstConsumer")
            }
            // A user who only has permissions in a namespace cannot read the StorageClass.
            Err(_) => self.gets_event(claim, "WaitForFirstConsumer").await,
        }
    }
}
