//! The readiness rules for the custom resources that we know. kinds.yaml has the rules, and explains each key.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value;

use super::Readiness::{Assumed, Failed, Pending, Ready};
use super::conditions::{describe, truth};
use super::{Readiness, has_no_status, heuristics};
use crate::object::Object;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Row {
    groups: String,
    kinds: Option<String>,
    when: BTreeMap<String, Vec<String>>,
    silent: bool,
    needs: Vec<String>,
    ignores: Vec<String>,
    ready: BTreeMap<String, Vec<String>>,
    failed: BTreeMap<String, Vec<String>>,
    equal: Vec<[String; 2]>,
}

/// The rows of kinds.yaml. A parse error would leave this empty, so a test checks that the file parses.
static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let table =
        base::yaml::read(include_str!("kinds.yaml")).ok().and_then(|mut stream| stream.documents.pop());
    table.and_then(|table| serde_json::from_value(table).ok()).unwrap_or_default()
});

/// Whether `name` matches one of the space-separated `patterns`. A leading `*` matches any prefix.
fn matches(patterns: &str, name: &str) -> bool {
    patterns
        .split_whitespace()
        .any(|pattern| pattern.strip_prefix('*').map_or(pattern == name, |end| name.ends_with(end)))
}

/// The values at a dotted path, as text. A step `*` matches every key or item, and `|` separates alternative paths.
fn values_at(object: &Value, paths: &str) -> Vec<String> {
    fn walk(value: &Value, steps: &[&str]) -> Vec<String> {
        match (steps.split_first(), value) {
            (_, Value::Null) => Vec::new(),
            (None, _) => vec![value.as_str().map_or_else(|| value.to_string(), str::to_owned)],
            (Some((&"*", rest)), Value::Object(map)) => {
                map.values().flat_map(|child| walk(child, rest)).collect()
            }
            (Some((&"*", rest)), Value::Array(items)) => {
                items.iter().flat_map(|item| walk(item, rest)).collect()
            }
            (Some((key, rest)), _) => walk(&value[key], rest),
        }
    }
    paths.split('|').flat_map(|path| walk(object, &path.split('.').collect::<Vec<_>>())).collect()
}

fn is_among(wanted: &[String], value: &str) -> bool {
    wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(value))
}

fn row_of(object: &Value) -> Option<&'static Row> {
    let holds = |(path, wanted): (&String, &Vec<String>)| {
        values_at(object, path).iter().any(|value| wanted.is_empty() || is_among(wanted, value))
    };
    ROWS.iter().find(|row| {
        matches(&row.groups, object.group())
            && row.kinds.as_ref().is_none_or(|kinds| matches(kinds, object.kind()))
            && row.when.iter().all(holds)
    })
}

pub fn of(object: &Value) -> Readiness {
    let mut conditions = heuristics::all_conditions(object);
    let Some(row) = row_of(object) else { return heuristics::judge(object, &conditions, true) };
    if has_no_status(object) && !row.silent {
        return Pending("no status yet".into());
    }
    conditions.retain(|condition| !is_among(&row.ignores, condition.text("/type")));
    let by_heuristics = heuristics::judge(object, &conditions, row.ready.is_empty());
    match (row.failure(object), row.shortfall(object, &conditions), by_heuristics) {
        (Some(why), ..) | (.., Failed(why)) => Failed(why),
        (.., Pending(why)) | (_, Some(why), _) => Pending(why),
        (.., Assumed)
            if !row.silent && row.ready.is_empty() && row.equal.is_empty() && row.needs.is_empty() =>
        {
            Assumed
        }
        _ => Ready,
    }
}

impl Row {
    fn describe(object: &Value, path: &str, value: &str) -> String {
        let name = path.split('|').next().unwrap_or(path).trim_start_matches("status.");
        heuristics::describe_state(&object["status"], name, value)
    }

    fn failure(&self, object: &Value) -> Option<String> {
        self.failed.iter().find_map(|(path, bad)| {
            values_at(object, path)
                .iter()
                .find(|value| is_among(bad, value))
                .map(|value| Self::describe(object, path, value))
        })
    }

    fn shortfall(&self, object: &Value, conditions: &[&Value]) -> Option<String> {
        for name in &self.needs {
            let found = conditions.iter().copied().find(|condition| condition["type"] == **name);
            if found.is_none_or(|found| truth(found) != Some(true)) {
                return Some(describe(name, found));
            }
        }
        for (path, good) in &self.ready {
            let values = values_at(object, path);
            let other = values.iter().map(String::as_str).find(|value| !is_among(good, value));
            if let Some(value) = other.or(values.is_empty().then_some("not set yet")) {
                return Some(Self::describe(object, path, value));
            }
        }
        self.equal.iter().find_map(|[path, wanted]| {
            let [is, wanted] = [path, wanted].map(|path| values_at(object, path).into_iter().next());
            let (is, wanted) = (is.unwrap_or_else(|| "0".into()), wanted?);
            (is != wanted).then(|| format!("{} is {is}, not {wanted}", path.trim_start_matches("status.")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_can_be_read() {
        let table = crate::testing::yaml(include_str!("kinds.yaml"));
        assert_eq!(serde_json::from_value::<Vec<Row>>(table).unwrap().len(), ROWS.len());
        assert!(ROWS.iter().all(|row| !row.groups.is_empty()));
    }
}
