//! Checks and converts task arguments as Ansible would, by the module's own documentation.
//!
//! Errors do not quote values, because many are credentials. The exception is a value that is not among the `choices`.

use anyhow::{Context, Result, anyhow, bail};
use base::coerce::{boolean, text};
use base::suggest::did_you_mean;
use base::yaml;
use cluster::object::Object;
use serde_json::{Map, Value, json};

const CONNECTION: &str = include_str!("../../plugins/doc_fragments/connection.py");
const HELM_VALUES: &str = include_str!("../../plugins/doc_fragments/helm_values.py");

/// Returns the `options` from the `DOCUMENTATION` in a plugin's Python source, with those of the fragments that
/// it names. Every plugin has `request_timeout`.
pub fn declared_in(plugin: &str) -> Result<Value> {
    let mut options = documented_in(CONNECTION)?;
    if !plugin.contains("- k8s_template.core.connection") {
        options.retain(|name, _| name == "request_timeout");
    }
    if plugin.contains("- k8s_template.core.helm_values") {
        options.extend(documented_in(HELM_VALUES)?);
    }
    options.extend(documented_in(plugin)?);
    Ok(options.into())
}

fn documented_in(source: &str) -> Result<Map<String, Value>> {
    let after_start =
        source.split("DOCUMENTATION = r\"\"\"").nth(1).context("a plugin has no DOCUMENTATION")?;
    let text = after_start.split("\"\"\"").next().unwrap_or_default();
    Ok(match yaml::read(text)?.documents.pop().map(|mut all| all["options"].take()) {
        Some(Value::Object(options)) => options,
        _ => Map::new(),
    })
}

/// Removes the options that are empty strings, which count as not set, as in kubernetes.core. The options in `except`
/// are kept.
pub fn drop_empty(arguments: &mut Map<String, Value>, except: &[&str]) {
    arguments.retain(|name, value| *value != "" || except.contains(&name.as_str()));
    arguments.retain(|name, value| name != "kubeconfig" || *value != json!({}) && *value != json!([]));
}

/// The error for an option that may not be empty.
pub fn is_empty(name: &str) -> anyhow::Error {
    anyhow!(
        "The option '{name}' is empty. Give it a value, or omit it, as with the filter default(omit, true)."
    )
}

/// Whether `given` is the name or an alias of an option.
pub fn declares(options: &Value, given: &str) -> bool {
    let mut all = options.as_object().into_iter().flatten();
    all.any(|(name, option)| name == given || option.items("/aliases").iter().any(|alias| alias == given))
}

/// Keeps one spelling of each option, and returns a warning for each one dropped. As in Ansible, an alias overrides the
/// option's own name, which `module_defaults` may have set.
pub fn settle_aliases(arguments: &mut Map<String, Value>, options: &Value) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, option) in options.as_object().into_iter().flatten() {
        let spellings =
            [name.as_str()].into_iter().chain(option.items("/aliases").iter().filter_map(Value::as_str));
        let given: Vec<&str> =
            spellings.filter(|key| arguments.get(*key).is_some_and(|value| !value.is_null())).collect();
        let Some((winner, losers)) = given.split_last() else { continue };
        for loser in losers {
            arguments.shift_remove(*loser);
            warnings.push(format!("Both '{loser}' and its alias '{winner}' are set. The alias counts."));
        }
    }
    warnings
}

/// Returns the arguments under their main names, with their declared types and defaults.
pub fn conform(arguments: Map<String, Value>, options: &Value, parent: &str) -> Result<Map<String, Value>> {
    let declared: Vec<(&String, &Value)> = options.as_object().into_iter().flatten().collect();
    let spellings: Vec<(&str, &str)> = (declared.iter())
        .flat_map(|(name, option)| {
            let aliases = option.items("/aliases").iter().filter_map(Value::as_str);
            aliases.chain([name.as_str()]).map(|spelling| (spelling, name.as_str()))
        })
        .collect();
    let mut conformed = Map::new();
    for (given, value) in arguments {
        let Some((_, name)) = spellings.iter().find(|(spelling, _)| *spelling == given) else {
            let hint = did_you_mean(&given, spellings.iter().map(|(spelling, _)| *spelling));
            bail!("Unsupported option '{parent}{given}'.{hint} ansible-doc lists all options.");
        };
        if value.is_null() {
            continue;
        }
        let option = &options[name];
        let value = convert(value, option.text("/type"), option, &format!("{parent}{given}"))?;
        conformed.insert((*name).to_owned(), value);
    }
    for (name, option) in declared {
        if conformed.contains_key(name) {
            continue;
        }
        if option["required"] == true {
            bail!("The option '{parent}{name}' is required.");
        }
        conformed.extend(option.get("default").map(|default| (name.clone(), default.clone())));
    }
    Ok(conformed)
}

fn whole_number(value: &Value) -> Option<u32> {
    let number: f64 = text(value)?.trim().parse().ok()?;
    (number.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&number)).then_some(number as u32)
}

/// Converts a value to a mapping. A string may hold JSON or `key=value` pairs.
fn mapping(value: Value) -> Option<Map<String, Value>> {
    match value {
        Value::Object(map) => Some(map),
        Value::String(text) if text.trim_start().starts_with('{') => {
            mapping(yaml::read(&text).ok()?.documents.pop()?)
        }
        Value::String(text) => (text.split([',', ' ']).filter(|pair| !pair.is_empty()))
            .map(|pair| pair.split_once('=').map(|(key, value)| (key.to_owned(), value.into())))
            .collect(),
        _ => None,
    }
}

fn convert(value: Value, type_name: &str, option: &Value, name: &str) -> Result<Value> {
    let must_be = |what: &str| anyhow!("The option '{name}' must be {what}.");
    Ok(match type_name {
        "bool" => boolean(&value).ok_or_else(|| must_be("true or false"))?.into(),
        "int" => whole_number(&value).ok_or_else(|| must_be("a whole number, 0 or more"))?.into(),
        "str" | "path" if value.is_f64() => {
            return Err(must_be("in quotes. YAML has made a fraction of it, so that 1.20 would be 1.2"));
        }
        "str" | "path" => {
            let text = text(&value).ok_or_else(|| must_be("a string"))?;
            check_choice(&text, &option["choices"], name)?;
            text.into()
        }
        "list" => {
            let items = match value {
                Value::Array(items) => items,
                Value::String(text) => {
                    text.split(',').filter(|item| !item.is_empty()).map(Value::from).collect()
                }
                Value::Object(_) => return Err(must_be("a list")),
                single => vec![single],
            };
            items
                .into_iter()
                .map(|item| convert(item, option.text("/elements"), option, name))
                .collect::<Result<_>>()?
        }
        "dict" => {
            let map = mapping(value).ok_or_else(|| {
                must_be(if option["type"] == "list" { "a list of mappings" } else { "a mapping" })
            })?;
            match option.get("suboptions") {
                Some(suboptions) => conform(map, suboptions, &format!("{name}."))?.into(),
                None => map.into(),
            }
        }
        _ => value,
    })
}

fn check_choice(text: &str, choices: &Value, name: &str) -> Result<()> {
    let choices: Vec<&str> = match choices {
        Value::Array(choices) => choices.iter().filter_map(Value::as_str).collect(),
        Value::Object(choices) => choices.keys().map(String::as_str).collect(),
        _ => return Ok(()),
    };
    if !choices.contains(&text) {
        let hint = did_you_mean(text, choices.iter().copied());
        bail!("The option '{name}' must be one of {}, not '{text}'.{hint}", choices.join(", "));
    }
    Ok(())
}
