//! Chooses the field manager of one pass, where a template is used in a loop, on several hosts or by several tasks.
//!
//! Passes use the template's usual manager if each declares its own objects, or if all declare the same fields. Passes
//! that set different fields of one object each get their own, since with a shared manager each apply would remove the
//! fields of the others.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use cluster::object::Id;
use cluster::object::compare::unchanged;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::{fields, managers};
use serde_json::Value;

use super::manager;
use crate::engine::frontend::Pass;
use crate::engine::manifest::{Contest, Sharing};

/// `pass` is `None` for a task that runs once.
pub fn manager(
    usual: &str,
    pass: Option<&Pass>,
    declared: &Value,
    sharing: &Sharing,
    managers: &[ManagerEntry],
) -> String {
    let family: Vec<&ManagerEntry> = managers
        .iter()
        .filter(|entry| entry.is_apply() && manager::belongs_to(entry.name(), usual))
        .collect();
    let entry_of = |name: &str| family.iter().copied().find(|entry| entry.name() == name);
    // If a manager owns exactly the declared fields, reuse it. The apply then cannot remove any field.
    let twin = || {
        let twin = family.iter().find(|entry| unchanged::declares_exactly(declared, entry));
        twin.map(|entry| entry.name().to_owned())
    };
    let by_declarer = manager::of_pass(usual, &sharing.declarer);
    if entry_of(&by_declarer).is_some() {
        return by_declarer;
    }
    if sharing.contest == Contest::Other {
        return twin().unwrap_or(by_declarer);
    }
    let Some(pass) = pass else {
        return match entry_of(usual).filter(|_| family.len() > 1) {
            Some(entry) if is_anothers(entry, &family, declared) => twin().unwrap_or(by_declarer),
            _ => usual.to_owned(),
        };
    };

    let is_contested = sharing.contest == Contest::Pass;
    let names = naming_values(usual, pass, &Id::of(declared), declared);
    let by_id = manager::of_pass(usual, &pass.id);
    // Unlike `by_id`, this name stays the same when other parts of the loop item change.
    let by_names = manager::of_pass(usual, &names.join("\n"));
    if entry_of(&by_id).is_some() {
        return by_id;
    }
    if !is_contested && !names.is_empty() && entry_of(&by_names).is_some() {
        return by_names;
    }
    twin().unwrap_or_else(|| match entry_of(usual) {
        _ if is_contested => by_id,
        Some(entry) if !names.is_empty() && has_fields_named(entry, &names) => usual.to_owned(),
        _ if !names.is_empty() => by_names,
        Some(entry) if is_anothers(entry, &family, declared) => by_id,
        _ => usual.to_owned(),
    })
}

/// Returns the values of this pass that appear in the object's field names. Returns none if one of the values appears
/// in the name of the object, its namespace or its template.
pub fn naming_values(usual: &str, pass: &Pass, id: &Id, declared: &Value) -> Vec<String> {
    let template = usual.trim_start_matches(PREFIX);
    if !mentioned(&pass.values, [id.name.as_str(), &id.namespace, template]).is_empty() {
        return Vec::new();
    }
    mentioned(&pass.values, field_names(declared).iter().map(Cow::as_ref)).into_iter().cloned().collect()
}

/// A hash of which fields a document has, whatever their values and their order.
pub fn shape_hash(declared: &Value) -> u64 {
    fn children_hash(key: &str, value: &Value) -> u64 {
        let hash = |(key, child): (Cow<str>, &Value)| {
            BuildHasherDefault::<DefaultHasher>::default().hash_one((&key, children_hash(&key, child)))
        };
        children(key, value).into_iter().map(hash).fold(0, u64::wrapping_add)
    }
    children_hash("", declared)
}

/// The names of all fields of a document, at any depth.
fn field_names(declared: &Value) -> Vec<Cow<'_, str>> {
    let (mut names, mut unvisited) = (Vec::new(), children("", declared));
    while let Some((key, value)) = unvisited.pop() {
        unvisited.extend(children(&key, value));
        names.push(key);
    }
    names
}

/// The fields directly below `value`, which stands at `key`, as far as that can be told without a schema.
fn children<'v>(key: &str, value: &'v Value) -> Vec<(Cow<'v, str>, &'v Value)> {
    let identity = |item: &'v Value| {
        let keys = ["mountPath", "containerPort", "port", "name"];
        match keys.into_iter().find_map(|key| item.get(key)) {
            Some(Value::String(name)) => Cow::from(name),
            other => other.unwrap_or(item).to_string().into(),
        }
    };
    match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.into(), child)).collect(),
        // A list of plain values is replaced whole, except for finalizers.
        Value::Array(items) if items.iter().all(Value::is_object) || key == "finalizers" => {
            items.iter().map(|item| (identity(item), item)).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns the values that appear as whole words in one of the texts. Case and punctuation are ignored, because Jinja
/// filters may have changed them.
fn mentioned<'v, 't>(values: &'v [String], texts: impl IntoIterator<Item = &'t str>) -> BTreeSet<&'v String> {
    let wanted: Vec<Vec<String>> = values.iter().map(|value| words(value)).collect();
    let lengths: BTreeSet<usize> = wanted.iter().map(Vec::len).filter(|length| *length > 0).collect();
    let texts: Vec<Vec<String>> = texts.into_iter().map(words).collect();
    let phrases: HashSet<&[String]> = texts
        .iter()
        .flat_map(|text| lengths.range(..=text.len()).flat_map(|length| text.windows(*length)))
        .collect();
    values
        .iter()
        .zip(&wanted)
        .filter(|(_, words)| phrases.contains(words.as_slice()))
        .map(|(value, _)| value)
        .collect()
}

/// Splits a text into runs of letters and runs of digits, in lower case.
fn words(text: &str) -> Vec<String> {
    let chars: Vec<char> = text.to_lowercase().chars().collect();
    let runs =
        chars.chunk_by(|a, b| (a.is_alphabetic(), a.is_numeric()) == (b.is_alphabetic(), b.is_numeric()));
    runs.filter(|run| run[0].is_alphanumeric()).map(String::from_iter).collect()
}

/// Whether each of `values`, which must be distinct, appears in the name of a field that the entry owns.
fn has_fields_named(entry: &ManagerEntry, values: &[String]) -> bool {
    let fields = entry.fields();
    let keys = fields.iter().flatten().map(|step| step.get(2..).unwrap_or_default());
    mentioned(values, keys).len() == values.len()
}

/// Whether the entry seems to be another pass's: it owns fields that no other manager of `family` owns, and the
/// document declares none of them.
fn is_anothers(entry: &ManagerEntry, family: &[&ManagerEntry], declared: &Value) -> bool {
    let shared = managers::fields_of(family.iter().copied().filter(|other| other.name() != entry.name()));
    let owned = entry.fields();
    let own: Vec<_> = fields::leaves(&owned).filter(|path| !shared.contains(*path)).collect();
    family.len() > 1 && !own.is_empty() && own.iter().all(|path| fields::value_at(declared, path).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{entry, yaml};

    #[test]
    fn passes_share_a_manager_unless_they_set_different_fields_of_one_object() {
        let usual = "k8s_template/t.j2";
        let pass = Pass { id: "id".into(), values: vec!["red".into()] };
        let [by_id, by_names, other] = ["id", "red", "other"].map(|key| manager::of_pass(usual, key));
        for (name, data, is_contested, entries, expected) in [
            ("app-red", "{red: x}", false, vec![(usual, "data.red data.dropped")], usual),
            ("common", "{a: x}", false, vec![], usual),
            ("common", "{new: x}", false, vec![(usual, "data.dropped")], usual),
            ("common", "{RED_KEY: x}", false, vec![], &by_names),
            ("common", "{red: x}", false, vec![(usual, "data.blue")], &by_names),
            ("common", "{red: x}", false, vec![(usual, "data.red data.dropped")], usual),
            ("common", "{red: x}", false, vec![(&by_names, "data.red data.dropped")], &by_names),
            ("common", "{bored: x}", false, vec![], usual),
            ("common", "{b: x}", true, vec![(usual, "data.a")], &by_id),
            ("common", "{a: x}", true, vec![(usual, "data.a")], usual),
            ("common", "{b: x}", false, vec![(usual, "data.a"), (&by_id, "data.b data.dropped")], &by_id),
            ("common", "{c: x}", false, vec![(usual, "data.a"), (&other, "data.b")], &by_id),
            ("common", "{a: x}", false, vec![(usual, "data.a data.dropped"), (&other, "data.b")], usual),
        ] {
            let declared = yaml(&format!("{{apiVersion: v1, metadata: {{name: {name}}}, data: {data}}}"));
            let managers: Vec<ManagerEntry> =
                entries.iter().map(|(name, fields)| entry(name, "Apply", fields)).collect();
            let contest = if is_contested { Contest::Pass } else { Contest::None };
            assert_eq!(
                manager(usual, Some(&pass), &declared, &Sharing { contest, ..Sharing::default() }, &managers),
                expected,
                "{name} {data} {entries:?}"
            );
        }
    }

    #[test]
    fn a_shape_has_fields_and_list_items_but_no_values() {
        let of = |text: &str| shape_hash(&yaml(text));
        assert_eq!(
            of("{a: 1, args: [x], env: [{name: A, value: x}]}"),
            of("{a: 2, args: [z], env: [{name: A, value: z}]}")
        );
        assert_ne!(of("{env: [{name: A}]}"), of("{env: [{name: B}]}"));
        assert_ne!(of("{ports: [{port: 1}]}"), of("{ports: [{port: 2}]}"));
    }

    /// Comparing each value with each key would take minutes here.
    #[test]
    fn an_item_may_have_thousands_of_values() {
        let mut values: Vec<String> = (0..8000).map(|number| format!("Route_{number}")).collect();
        let data =
            Value::from_iter((0..8000).step_by(2).map(|number| (format!("route-{number}"), "backend")));
        let declared = serde_json::json!({"kind": "ConfigMap", "metadata": {"name": "all"}, "data": data});
        let pass = Pass { values: values.clone(), ..Pass::default() };
        values = values.into_iter().step_by(2).collect();
        values.sort();
        assert_eq!(naming_values("us", &pass, &Id::of(&declared), &declared), values);
    }
}
