//! Evaluates a Jinja expression, such as `wait_until`, against one Kubernetes object.
//!
//! The expression may come from somebody else's manifest, so it can read only that object and cannot call Ansible.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::Value as Json;

use crate::fault::Fault;
use crate::session::Session;
use crate::{engine, wire};

#[derive(Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
    /// The expression cannot be evaluated yet, because a field is missing or does not have the right type.
    NotYet(String),
}

const NEEDS_ANSIBLE: &str = "Only the object's fields and the native filters and tests can be used";

/// Checks an expression for the mistakes that can be found without an object.
pub fn check(expression: &str) -> Result<()> {
    if expression.trim_start().starts_with("{{") {
        bail!("write it without braces, as in status.readyReplicas >= 2");
    }
    minijinja::machinery::parse_expr(expression).map_err(|error| {
        anyhow!("it is not a Jinja expression: {}", error.detail().unwrap_or("syntax error"))
    })?;
    match engine::needs_templar(&as_template(expression)).map_err(|reason| anyhow!(reason))? {
        Some(what) => bail!("{what} is not available. {NEEDS_ANSIBLE}"),
        None => Ok(()),
    }
}

fn as_template(expression: &str) -> String {
    format!("{{{{ ({expression}\n) }}}}")
}

/// Evaluates the expression against `object`. Returns an error only if no later state of the object could make the
/// expression work.
pub fn evaluate(expression: &str, object: &Json) -> Result<Answer> {
    let answer = || {
        let fields = object.as_object().into_iter().flatten();
        let fields = fields.map(|(key, value)| Ok((key.clone(), wire::from_json(value.clone())?)));
        let session: Arc<Session> = Session::for_condition(fields.collect::<Result<_, Fault>>()?);
        engine::render_variable(&session, &as_template(expression), 0)?.defined()?.truth()
    };
    match answer() {
        Ok(is_true) => Ok(if is_true { Answer::Yes } else { Answer::No }),
        Err(Fault::Tripped(marker)) => Ok(Answer::NotYet(marker.message())),
        Err(Fault::Inexact(reason)) => bail!(reason),
        // The native code declines some mistakes, such as comparing a number with `none`, so that Ansible can report
        // them. A later state of the object may still work.
        Err(Fault::Declined | Fault::Fatal(_)) => {
            Ok(Answer::NotYet("it cannot be evaluated on these values".into()))
        }
    }
}

#[cfg(test)]
mod tests {
    use base::testing::yaml;

    use super::*;

    #[test]
    fn a_missing_field_means_not_yet() {
        let object = yaml(
            "{status: {n: x, ready: 2, none: null, text: '{{ 1 }}', conditions: [{type: A, status: 'True'}]}}",
        );
        for (expression, expected) in [
            ("status.ready >= 2", Some(true)),
            ("status.ready >= 3", Some(false)),
            ("status.gone >= 2", None),
            ("status.gone.deeper != 'x'", None),
            ("not status.gone", None),
            ("status.none > 1", None),
            ("gone", None),
            ("status.gone | default(0) == 0", Some(true)),
            ("status.gone > 0 or status.ready == 2", Some(true)),
            ("(status.gone > 0 and true) or status.ready == 2", Some(true)),
            ("status.ready == 2 and status.gone > 0", None),
            (
                "status.conditions | selectattr('type', 'eq', 'A') | map(attribute='status') | first == 'True'",
                Some(true),
            ),
            (
                "status.conditions | selectattr('type', 'eq', 'B') | map(attribute='status') | first == 'True'",
                None,
            ),
            ("status.text | length == 7", Some(true)),
        ] {
            check(expression).unwrap();
            let answer = evaluate(expression, &object).unwrap();
            assert_eq!(
                matches!(answer, Answer::Yes | Answer::No).then_some(answer == Answer::Yes),
                expected,
                "{expression}"
            );
        }
    }

    #[test]
    fn a_bad_expression_is_found_without_an_object() {
        for (expression, words) in [
            ("{{ status.ready }}", "without braces"),
            ("status.ready >=", "not a Jinja expression"),
            ("", "not a Jinja expression"),
            ("a) }}{% include 'file' %}{{ (b", "not a Jinja expression"),
            ("status | lenght", "the filter 'lenght'"),
            ("status is redy", "the test 'redy'"),
            ("lookup('file', 'x')", "'lookup'"),
            ("status.items | length", "['items']"),
        ] {
            let error = check(expression)
                .and_then(|()| evaluate(expression, &yaml("{status: {}}")))
                .unwrap_err()
                .to_string();
            assert!(error.contains(words), "{expression}: {error}");
        }
    }
}
