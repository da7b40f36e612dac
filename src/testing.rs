//! Generators and short spellings that the tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::cluster::{ApiError, ResourceType};
use crate::modules::template::{Arguments, TemplateModule};
use crate::object::fields::Path;
use crate::object::managers::ManagerEntry;
use crate::object::{Live, fields, managers};
use crate::plan::{Goal, Step};
use crate::{modules, plan};

pub fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn awkward_text() -> impl Strategy<Value = String> {
    "(yes|n|null|~|0644|1e3|0x1F|22:22|=|<<|---|[-#:&*!|>'\"%@.+ \n\t\ra1é😀\u{85}\u{2028}\u{feff}\u{1}]){0,5}"
}

pub fn json_values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        prop::num::f64::NORMAL.prop_map(Value::from),
        awkward_text().prop_map(Value::from),
        awkward_text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((awkward_text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

pub fn yaml(text: &str) -> Value {
    crate::yaml::read(text).unwrap().documents.remove(0)
}

pub fn typed<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(yaml(text)).unwrap()
}

/// A path from `spec.containers[app].image`, where `[app]` is the item of that name. A key with dots goes last,
/// after a colon: `metadata.labels:example.com/key`.
pub fn field(text: &str) -> Path {
    let (text, last) = text.split_once(':').map_or((text, None), |(text, last)| (text, Some(last)));
    let mut path = Path::new();
    for part in text.split('.') {
        let (key, item) = part.split_once('[').unwrap_or((part, ""));
        path.push(format!("f:{key}"));
        path.extend(item.strip_suffix(']').map(|name| format!(r#"k:{{"name":"{name}"}}"#)));
    }
    path.extend(last.map(|key| format!("f:{key}")));
    path
}

/// An entry of `managedFields` that owns these fields, separated by spaces.
pub fn entry(manager: &str, operation: &str, fields: &str) -> ManagerEntry {
    managers::entry(manager, operation, "v1", &fields.split_whitespace().map(field).collect())
}

/// A live object. Each manager is written as `NAME OPERATION FIELD FIELD ...`.
pub fn live(object: &str, managers: &[&str]) -> Live {
    let parse = |text: &&str| {
        let mut words = text.splitn(3, ' ');
        entry(words.next().unwrap(), words.next().unwrap(), words.next().unwrap_or_default())
    };
    Live::with_managers(yaml(object), &managers.iter().map(parse).collect::<Vec<_>>())
}

/// The reverse of [`live`], for managers.
pub fn spelt(managers: &[ManagerEntry]) -> Vec<String> {
    let spell = |entry: &ManagerEntry| {
        let paths: Vec<String> = entry.fields().iter().map(|path| fields::spell(path)).collect();
        format!("{} {}", entry.name(), paths.join(" "))
    };
    managers.iter().map(spell).collect()
}

/// The server's refusal, with a cause for each `FIELD: COMPLAINT` that `message` lists.
pub fn refusal(code: u16, reason: &str, message: &str) -> ApiError {
    let causes = message.split("; ").filter_map(|cause| cause.split_once(": "));
    let causes: Vec<Value> = causes.map(|(field, text)| json!({"field": field, "message": text})).collect();
    let status = json!({"metadata": {}, "reason": reason, "message": message, "details": {"causes": causes}});
    ApiError::from_status(code, &serde_json::from_value(status).unwrap())
}

/// The arguments of a task with these options, for a template.
pub fn arguments(options: &str) -> Arguments {
    let mut given = yaml(options).as_object().unwrap().clone();
    if !given.contains_key("definition") {
        given.insert("template".into(), "app.yaml".into());
    }
    let (mut arguments, _) = modules::parse::<TemplateModule>(given, Default::default()).unwrap();
    arguments.waiting.settle().unwrap();
    arguments
}

pub fn plan_options(options: &str) -> plan::Options {
    arguments(options).for_planning(&Default::default(), &Default::default())
}

/// An open step for an object.
pub fn step(object: &str, goal: Goal) -> Step {
    let resource = ResourceType::known("v1", "Thing", "things", true);
    Step::found(std::rc::Rc::new(live(object, &[])), resource.into(), goal, "us".into())
}
