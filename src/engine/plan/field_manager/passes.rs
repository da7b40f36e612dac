//! Chooses the field manager of one pass, where a task runs in a loop or on several hosts.
//!
//! Passes use the template's usual manager if each declares its own objects, or if all declare the same fields. Passes
//! that set different fields of one object each get their own, since with a shared manager each apply would remove the
//! fields of the others.

use std::collections::{BTreeSet, HashSet};

use cluster::object::Id;
use cluster::object::compare::unchanged;
use cluster::object::ownership::managers::{ManagerEntry, PREFIX};
use cluster::object::ownership::{fields, managers};
use serde_json::Value;

use super::manager;
use crate::engine::frontend::Pass;

pub fn manager(
    usual: &str,
    pass: &Pass,
    declared: &Value,
    is_contested: bool,
    managers: &[ManagerEntry],
) -> String {
    let family: Vec<&ManagerEntry> = managers
        .iter()
        .filter(|entry| entry.is_apply() && manager::belongs_to(entry.name(), usual))
        .collect();
    let entry_of = |name: &str| family.iter().copied().find(|entry| entry.name() == name);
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
    // If a manager owns exactly the declared fields, reuse it. The apply then cannot remove any field.
    if let Some(twin) = family.iter().find(|entry| unchanged::declares_exactly(declared, entry)) {
        return twin.name().to_owned();
    }
    match entry_of(usual) {
        _ if is_contested => by_id,
        Some(entry) if !names.is_empty() && has_fields_named(entry, &names) => usual.to_owned(),
        _ if !names.is_empty() => by_names,
        Some(entry) if is_anothers(entry, &family, declared) => by_id,
        _ => usual.to_owned(),
    }
}

/// Returns the values of this pass that appear in the object's field names. Returns none if one of the values appears
/// in the name of the object, its namespace or its template.
pub fn naming_values(usual: &str, pass: &Pass, id: &Id, declared: &Value) -> Vec<String> {
    let template = usual.trim_start_matches(PREFIX);
    if !mentioned(&pass.values, [id.name.as_str(), &id.namespace, template]).is_empty() {
        return Vec::new();
    }
    let fields = shape(declared);
    let keys = fields.iter().filter_map(|path| path.last()).map(String::as_str);
    mentioned(&pass.values, keys).into_iter().cloned().collect()
}

/// Returns the path of every field in a document, without values. List items are identified by common merge keys, since
/// the schema is not known.
pub fn shape(declared: &Value) -> BTreeSet<Vec<String>> {
    fn walk(value: &Value, path: &[String], found: &mut BTreeSet<Vec<String>>) {
        let identity = |item: &Value| {
            let key =
                ["mountPath", "containerPort", "port", "name"].into_iter().find_map(|key| item.get(key));
            key.map_or_else(
                || item.to_string(),
                |key| key.as_str().map_or_else(|| key.to_string(), str::to_owned),
            )
        };
        let children: Vec<(String, &Value)> = match value {
            Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
            // Lists of scalars are atomic, except for `finalizers`.
            Value::Array(items)
                if items.iter().all(Value::is_object)
                    || path.last().is_some_and(|key| key == "finalizers") =>
            {
                items.iter().map(|item| (identity(item), item)).collect()
            }
            _ => Vec::new(),
        };
        for (step, child) in children {
            let below = [path, &[step]].concat();
            walk(child, &below, found);
            found.insert(below);
        }
    }
    let mut found = BTreeSet::new();
    walk(declared, &[], &mut found);
    found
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
        let pass = Pass { id: "id".into(), values: vec!["red".into()], ..Pass::default() };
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
            assert_eq!(
                manager(usual, &pass, &declared, is_contested, &managers),
                expected,
                "{name} {data} {entries:?}"
            );
        }
    }

    #[test]
    fn a_shape_has_fields_and_list_items_but_no_values() {
        let of = |text: &str| shape(&yaml(text));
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
