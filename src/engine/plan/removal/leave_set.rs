//! Works out what happens to an object that leaves its set without being deleted.

use cluster::object::compare::{content, defaults};
use cluster::object::ownership::fields::{Fields, Path, has_below};
use cluster::object::ownership::managers::{RELEASED, is_content};
use cluster::object::ownership::{fields, managers};
use cluster::object::{Live, Object};
use serde_json::Value;

use super::deletion_checks::{Evidence, Objection};
use crate::engine::plan::set::apply_set::ApplySet;
use crate::engine::plan::set::membership::{ADDED_TO, ADOPTED_FROM};

/// Which of our fields are removed, besides the set's own label and annotations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Removes {
    Nothing,
    /// Labels, annotations and the keys of `data`.
    Keys,
    /// All our fields except atomic lists, since our list may have replaced another manager's.
    AllButLists,
    All,
}

pub fn what_goes(live: &Live, evidence: &Evidence, objection: &Objection) -> Removes {
    let was_there_before = live.object.annotation(ADOPTED_FROM).is_some();
    match objection {
        Objection::AddedTo => return Removes::All,
        Objection::OtherSet | Objection::Applier(_) | Objection::NotWhole(_) => {}
        Objection::Owner(_) if was_there_before && evidence.other_content(|_| true).is_some() => {}
        // The object is meant to stay as it is.
        _ => return Removes::Nothing,
    }
    // If most of the content is ours, keep the spec. A NetworkPolicy or a database without most of its spec may still
    // be valid, and do harm.
    let [ours, theirs] = [&evidence.ours, &evidence.others].map(managers::fields_of);
    let count = |owned: &Fields| content::chosen(&live.object, owned).len();
    if count(&(&ours - &theirs)) >= count(&theirs) { Removes::Keys } else { Removes::AllButLists }
}

/// Returns the object as it is after leaving the set. It loses the set's label and annotations, and the fields that
/// `removes` selects and that only we own. Our remaining fields pass to the field manager `RELEASED`, so that no later
/// set takes them for its own.
pub fn released(live: &Live, evidence: &Evidence, set: &ApplySet, removes: Removes) -> Live {
    let [ours, theirs] = [&evidence.ours, &evidence.others].map(managers::fields_of);
    let is_theirs = |path: &Path| theirs.contains(path) || has_below(&theirs, path);
    let label = set.label_on(&live.object).map(|key| fields::path(&["metadata", "labels", &key]));
    let origin = [ADOPTED_FROM, ADDED_TO].map(|key| fields::path(&["metadata", "annotations", key]));

    let mut object = Value::clone(&live.object);
    for path in fields::leaves(&ours).filter(|path| !is_theirs(path)) {
        let is_key = !is_content(path) || defaults::is_data(&path[0]);
        let goes = match removes {
            _ if origin.contains(path) => true,
            // Without this field, the workload would fall back to one replica.
            _ if *path == fields::path(&["spec", "replicas"]) => false,
            Removes::Nothing => false,
            Removes::Keys => is_key,
            Removes::AllButLists => {
                is_key || !fields::value_at(&live.object, path).is_some_and(Value::is_array)
            }
            Removes::All => true,
        };
        // As in an apply, a section that holds only our fields is removed whole, along with its defaults.
        let shortest = if is_content(path) { 2 } else { 3 }.min(path.len());
        let top = (shortest..=path.len()).map(|length| path[..length].to_vec()).find(|top| !is_theirs(top));
        if let Some(top) = top.filter(|top| goes && !fields::is_item_key(top)) {
            fields::remove_at(&mut object, &top);
        }
    }
    label.iter().for_each(|label| fields::remove_at(&mut object, label));

    let exists = |path: &Path| fields::value_at(&object, path).is_some();
    let mut entries: Vec<_> =
        evidence.others.iter().filter_map(|entry| managers::narrowed(entry.clone(), exists)).collect();
    let left: Fields =
        fields::leaves(&ours).filter(|path| exists(path) && !is_theirs(path)).cloned().collect();
    if !left.is_empty() {
        managers::add(&mut entries, managers::entry(RELEASED, "Update", object.api_version(), &left));
    }
    Live::with_managers(object, &entries)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::set::apply_set::PART_OF;
    use crate::testing::{live, spelt, yaml};

    #[test]
    fn our_fields_go_unless_the_object_would_suffer() {
        let not_whole = Objection::NotWhole("them".into());
        for (objection, content, ours, theirs, expected, left) in [
            (Objection::AddedTo, "data: {a: x, b: x}", "data.a", "data.b", "data: {b: x}", ""),
            (Objection::OtherSet, "data: {a: x, b: x}", "data.a data.b", "data.b", "data: {b: x}", ""),
            (Objection::Keep("mark"), "data: {a: x}", "data.a", "", "data: {a: x}", "data.a"),
            (Objection::Owner("Helm".into()), "data: {a: x}", "data.a", "", "data: {a: x}", "data.a"),
            (
                Objection::AddedTo,
                "spec: {replicas: 5, b: x}",
                "spec.replicas",
                "spec.b",
                "spec: {replicas: 5, b: x}",
                "spec.replicas",
            ),
            (
                not_whole.clone(),
                "spec: {a: x, b: x, c: x}",
                "spec.a spec.b",
                "spec.c",
                "spec: {a: x, b: x, c: x}",
                "spec.a spec.b",
            ),
            (
                not_whole.clone(),
                "spec: {a: x, b: x, c: x}",
                "spec.a",
                "spec.b spec.c",
                "spec: {b: x, c: x}",
                "",
            ),
            (
                not_whole,
                "spec: {a: [x], b: x, c: x}",
                "spec.a",
                "spec.b spec.c",
                "spec: {a: [x], b: x, c: x}",
                "spec.a",
            ),
            (
                Objection::AddedTo,
                "spec: {l: [{name: app, image: i, probe: {port: 1, default: 1}}, {name: sidecar, default: 1}]}",
                "spec.l[app].probe.port spec.l[sidecar].name",
                "spec.l[app].image",
                "spec: {l: [{name: app, image: i}]}",
                "",
            ),
        ] {
            let set = ApplySet::new("app", "shop").unwrap();
            let object = live(
                &format!("{{metadata: {{labels: {{{PART_OF}: {}}}}}, {content}}}", set.id),
                &[&format!("us Apply {ours} metadata.labels:{PART_OF}"), &format!("them Update {theirs}")],
            );
            let evidence = Evidence::new(&object, "us", None);
            let after = released(&object, &evidence, &set, what_goes(&object, &evidence, &objection));
            assert_eq!(
                *after.object,
                yaml(&format!("{{metadata: {{labels: {{}}}}, {expected}}}")),
                "{content}"
            );
            let held = spelt(&after.managers()).into_iter().find(|entry| entry.starts_with(RELEASED));
            assert_eq!(held, (!left.is_empty()).then(|| format!("{RELEASED} {left}")), "{content}");
        }
    }
}
