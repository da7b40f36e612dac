//! Reads the rules that a document's annotations give.

use anyhow::{Context, Result, anyhow, bail};
use base::suggest::did_you_mean;
use cluster::object::conventions::labels;
use cluster::object::ownership::pattern;
use serde_json::Value;

use super::{Rules, Run};

const NAMES: &str = "keep create-only leave recreate generate run wait wait-timeout wait-until wait-fail-if";
/// The annotations that we write ourselves. They are not rules, but a manifest exported from a cluster has them.
const STORED: &str = "adopted-from added-to shared-group-kinds passes runs config-digest image-pull-secrets";

/// Reads the rules from an object's annotations. Also converts their values to strings, as the API server requires.
pub fn read(object: &mut Value) -> Result<Rules> {
    let mut rules = Rules { create_only: labels::create_only(object).map(|_| true), ..Rules::default() };
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    for (key, value) in annotations.into_iter().flatten() {
        let Some(name) = key.strip_prefix(labels::PREFIX).or_else(|| key.strip_prefix("k8s_template/"))
        else {
            continue;
        };
        // In a patch, null removes the annotation.
        if value.is_null() || labels::is_note(key) || STORED.split(' ').any(|stored| stored == name) {
            continue;
        }
        if !key.starts_with(labels::PREFIX) {
            bail!("the annotation {key} is no rule. Rules start with {}", labels::PREFIX);
        }
        let text = as_text(value).with_context(|| format!("the annotation {key} must be text"))?;
        set(&mut rules, name, text.trim()).map_err(|error| anyhow!("the annotation {key} {error}"))?;
        *value = text.into();
    }
    Ok(rules)
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(items) => Some(items.iter().map(as_text).collect::<Option<Vec<_>>>()?.join(",")),
        _ => None,
    }
}

fn set(rules: &mut Rules, name: &str, text: &str) -> Result<()> {
    let truth = || match text.to_lowercase().as_str() {
        "true" | "yes" => Ok(Some(true)),
        "false" | "no" => Ok(Some(false)),
        _ => Err(anyhow!("must be \"true\" or \"false\", not '{text}'.")),
    };
    match (name, text) {
        ("keep", _) => rules.keep = truth()?,
        ("create-only", _) => rules.create_only = truth()?,
        ("recreate", _) => rules.recreate = truth()?,
        ("wait", _) => rules.wait = truth()?,
        ("leave", _) => rules.leave = Some(pattern::split(text)),
        ("generate", _) => rules.generate = Some(pattern::split(text)),
        ("run", "on_change") => rules.run = Some(Run::OnChange),
        ("run", "always") => rules.run = Some(Run::Always),
        ("run", _) => bail!("must be on_change or always, not '{text}'."),
        ("wait-timeout", _) => {
            let seconds: u32 =
                text.parse().map_err(|_| anyhow!("must be a number of seconds, not '{text}'."))?;
            rules.wait_timeout = Some(seconds.into());
        }
        ("wait-until", _) => rules.wait_until = Some(text.into()),
        ("wait-fail-if", _) => rules.wait_fail_if = Some(text.into()),
        _ => bail!(
            "is no rule.{} The rules are {}.",
            did_you_mean(name, NAMES.split(' ')),
            NAMES.replace(' ', ", ")
        ),
    }
    Ok(())
}
