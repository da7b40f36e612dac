//! The module `k8s_info`. The objects that it returns are not masked, since reading Secrets is one of its uses.

mod query;
mod waits;

pub use query::Query;
use query::{Findings, Reading};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Context, Module, Prepared};
use crate::engine::failure::Failure;
use crate::engine::frontend::ExecutionTarget;
use crate::engine::report::{ModuleResult, Refusal, ResourceCause, hidden_fields, sentence};

pub struct InfoModule;

/// The module's return values, which plugins/modules/k8s_info.py documents.
#[derive(Default, Serialize)]
pub struct Output {
    /// `None` if the query failed without finding anything. The keys are then left out, so that a playbook does not
    /// mistake the failure for an empty result.
    #[serde(flatten)]
    answer: Option<Answer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<ResourceCause>,
}

#[derive(Serialize)]
struct Answer {
    api_found: bool,
    resources: Vec<Value>,
}

impl Output {
    pub fn found(resources: Vec<Value>) -> Self {
        Self { answer: Some(Answer { api_found: true, resources }), causes: Vec::new() }
    }
}

impl Module for InfoModule {
    const NAME: &'static str = "k8s_info";
    const DOCUMENTATION: &'static str = include_str!("../../../plugins/modules/k8s_info.py");
    const MAY_CHANGE: bool = false;

    type Arguments = Query;
    type Job = Query;
    type Output = Output;

    fn prepare(query: Query, _: ExecutionTarget, _: &mut Context) -> Result<Prepared<Self>, Failure> {
        Ok(Prepared::Job(query.checked()?))
    }

    fn run(query: Query, context: &Context) -> Result<ModuleResult<Output>, Failure> {
        let mut findings = Findings::default();
        let ended = context.with_cluster(async |cluster, _| {
            Reading { query: &query, cluster, context }.read_objects(&mut findings).await
        });
        let Findings { mut objects, is_served, remark, causes } = findings;
        for object in objects.iter_mut().filter(|_| query.metadata_only) {
            let metadata = object["metadata"].take();
            *object = json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": metadata});
        }
        objects.iter_mut().for_each(|object| hidden_fields::hide(object, &query.hidden_fields));
        let (failure, progress) = (ended.err(), context.progress());
        let message =
            failure.as_ref().map(|failure| sentence(&progress.with_causes(&failure.message, &causes)));
        let has_answer = failure.is_none() || !objects.is_empty();
        let output = Output {
            answer: has_answer.then_some(Answer { api_found: is_served, resources: objects }),
            causes: causes.iter().map(|cause| progress.cause(cause)).collect(),
        };
        Ok(ModuleResult {
            failed: failure.is_some(),
            msg: message.or(remark),
            refusal: failure.as_ref().and_then(Refusal::of),
            output,
            ..ModuleResult::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules;
    use crate::modules::Invocation;
    use crate::testing::typed;

    #[test]
    fn mistakes_come_with_advice() {
        for (given, advice) in [
            ("{name: a}", "'kind' is required"),
            ("{kind: ''}", "nothing to look for"),
            ("{kind: Pod, label_selector: a}", "Did you mean 'label_selectors'?"),
            ("{kind: Pod, wait_until: a, wait_condition: {type: Ready}}", "mutually exclusive"),
        ] {
            let parsed = modules::parse::<InfoModule>(typed(given), Invocation::default());
            let error = parsed.and_then(|(query, _)| query.checked()).err().unwrap().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
