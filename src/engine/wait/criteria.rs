//! Decides when an object is ready: by the built-in rule for its kind, or by the condition or expression given instead.

use cluster::object::readiness::{Readiness, WaitCondition};
use cluster::object::{Object, readiness};
use jinja::condition;
use jinja::condition::Answer;
use serde_json::Value;

use super::Options;
use crate::engine::manifest::rules::Rules;

pub struct Criteria<'a> {
    condition: Option<&'a WaitCondition>,
    until: Option<&'a str>,
    fail_if: Option<&'a str>,
    /// Whether the object only accompanies a workload in the same task, as a Service does. The task's wait options are
    /// unlikely to be meant for such an object.
    only_accompanies: bool,
    is_hook: bool,
}

impl<'a> Criteria<'a> {
    pub fn new(options: &'a Options, rules: &'a Rules, only_accompanies: bool) -> Self {
        let is_hook = rules.hook.is_some();
        let only_accompanies = only_accompanies || is_hook;
        Self {
            is_hook,
            condition: options.condition().filter(|_| !is_hook),
            until: rules
                .wait_until
                .as_deref()
                .or(options.wait_until.as_deref().filter(|_| !only_accompanies)),
            fail_if: rules
                .wait_fail_if
                .as_deref()
                .or(options.wait_fail_if.as_deref().filter(|_| !only_accompanies)),
            only_accompanies,
        }
    }

    pub fn is_the_kinds_own(&self) -> bool {
        self.condition.is_none() && self.until.is_none()
    }

    pub fn judge(&self, object: &Value) -> Readiness {
        if let Some(pending) = readiness::unsettled(object) {
            return pending;
        }
        match self.fail_if.map(|expression| (expression, condition::evaluate(expression, object))) {
            Some((expression, Ok(Answer::Yes))) => {
                return Readiness::Failed(format!("wait_fail_if is true: {expression}"));
            }
            Some((_, Err(error))) => {
                return Readiness::Failed(format!("wait_fail_if cannot be evaluated: {error}"));
            }
            _ => {}
        }
        match (self.until, self.condition) {
            (Some(expression), _) => Self::by_expression(expression, object),
            (_, Some(condition)) => readiness::by_condition(object, condition, self.only_accompanies),
            _ if self.is_hook && object.is("", "Pod") && object["status"]["phase"] == "Running" => {
                Readiness::Pending("running".into())
            }
            _ => readiness::of(object),
        }
    }

    fn by_expression(expression: &str, object: &Value) -> Readiness {
        let progress = match condition::evaluate(expression, object) {
            Ok(Answer::Yes) => return Readiness::Ready,
            Ok(Answer::NotYet(why)) => format!("waiting until {expression}; {why}"),
            Ok(Answer::No) => format!("waiting until {expression}"),
            Err(error) => return Readiness::Failed(format!("wait_until cannot be evaluated: {error}")),
        };
        // A Job or Pod that has failed will not change any more.
        match readiness::of(object) {
            failed @ Readiness::Failed(_) if object.is("batch", "Job") || object.is("", "Pod") => failed,
            _ => Readiness::Pending(progress),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{arguments, yaml};

    #[test]
    fn an_expression_replaces_the_kinds_rule() {
        let deployment = |observed, ready| {
            format!(
                "{{apiVersion: apps/v1, kind: Deployment, metadata: {{generation: 2}}, spec: {{replicas: 3}},
                  status: {{observedGeneration: {observed}, readyReplicas: {ready}}}}}"
            )
        };
        let until = "{wait_until: status.readyReplicas >= 2}";
        let service = "{apiVersion: v1, kind: Service}".to_owned();
        for (options, object, only_accompanies, expected) in [
            (until, deployment(2, 2), false, "Ready"),
            (until, deployment(2, 1), false, "Pending"),
            (until, deployment(1, 2), false, "Pending"),
            (until, service.clone(), false, "Pending"),
            ("{wait_until: 'false', wait_fail_if: 'true'}", service, true, "Ready"),
            (until, "{apiVersion: v1, kind: Pod, status: {phase: Failed}}".into(), false, "Failed"),
            ("{wait_fail_if: status.readyReplicas == 0}", deployment(2, 0), false, "Failed"),
            ("{wait_fail_if: status.readyReplicas == 0}", deployment(1, 0), false, "Pending"),
            ("{wait_fail_if: status.gone == 0}", deployment(2, 0), false, "Pending"),
            ("{wait_fail_if: 'true', wait_until: 'true'}", deployment(2, 3), false, "Failed"),
        ] {
            let verdict = Criteria::new(&arguments(options).waiting, &Rules::default(), only_accompanies)
                .judge(&yaml(&object));
            assert!(format!("{verdict:?}").starts_with(expected), "{options} {object}: {verdict:?}");
        }
    }
}
