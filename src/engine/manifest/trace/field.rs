//! Finds the field that an API server error names in a document's text. The server spells paths in several ways.

use base::yaml::outline::Node;
use cluster::object::Live;
use cluster::object::ownership::managers::ManagerEntry;
use cluster::object::ownership::walk::{Place, node_at};
use serde_json::Value;

pub struct Found {
    /// The byte offset of the key or list item.
    pub offset: usize,
    /// Whether the field itself was found. If not, `offset` is that of the nearest parent that was found.
    pub is_exact: bool,
}

/// The objects of a document, as `manifest::documents` flattens them.
pub fn objects(node: &Node) -> Vec<&Node> {
    let text = |node: Option<&Node>| node.and_then(Node::text).unwrap_or_default().to_owned();
    let (kind, name) =
        (text(node.get("kind")), text(node.get("metadata").and_then(|metadata| metadata.get("name"))));
    let is_list = kind == "List" || kind.ends_with("List") && name.is_empty();
    match node.get("items").filter(|_| is_list) {
        None if node.entries().next().is_some() => vec![node],
        items => items.unwrap_or(node).items().iter().flat_map(|item| objects(item)).collect(),
    }
}

/// Follows the path `field` into `object` as far as it exists. `None` if not even its first key is there.
pub fn find(object: &Node, field: &str, met: Option<(&Live, &str)>) -> Option<Found> {
    let managers = met.map(|(live, _)| live.managers()).unwrap_or_default();
    let is_ours = |entry: &&ManagerEntry| {
        entry.is_apply() && met.is_some_and(|(_, ours)| entry.name().starts_with(ours))
    };
    let others: Vec<&ManagerEntry> = managers.iter().filter(|entry| !is_ours(entry)).collect();
    let mut live = met.map(|(live, _)| Place::top(&live.object, &managers));
    let as_text = field.strip_prefix("data").map(|rest| format!("stringData{rest}"));
    let (mut node, mut rest, mut offset) = (object, field, None);
    while !rest.is_empty() {
        let step = match node.items() {
            [] => {
                by_key(node, rest).or_else(|| by_key(node, as_text.as_deref().filter(|_| offset.is_none())?))
            }
            _ => by_item(node, rest, live.as_ref(), &others),
        };
        let Some(Step { key, offset: at, child, after }) = step else { break };
        let picks =
            |name: &str, value: &Value| key.map_or_else(|| is_namesake(child, value), |key| name == key);
        live = live.and_then(|place| place.children(picks).pop());
        (node, rest, offset) = (child, after.trim_start_matches('.'), Some(at));
    }
    Some(Found { offset: offset?, is_exact: rest.is_empty() })
}

struct Step<'n, 'p> {
    key: Option<&'n str>,
    offset: usize,
    child: &'n Node,
    /// The rest of the path.
    after: &'p str,
}

/// Follows the next key of `path`. A key may contain dots, and the server may or may not put it in brackets, so the
/// longest key that matches wins.
fn by_key<'n, 'p>(node: &'n Node, path: &'p str) -> Option<Step<'n, 'p>> {
    let steps = node.entries().filter_map(|(key, written, child)| {
        let bracketed = || path.strip_prefix('[')?.strip_prefix(key)?.strip_prefix(']');
        let after = path.strip_prefix(key).or_else(bracketed)?;
        let step = Step { key: Some(key), offset: written.span.start, child, after };
        (after.is_empty() || after.starts_with(['.', '['])).then_some(step)
    });
    steps.min_by_key(|step| step.after.len())
}

fn by_item<'n, 'p>(
    list: &'n Node,
    path: &'p str,
    live: Option<&Place>,
    others: &[&ManagerEntry],
) -> Option<Step<'n, 'p>> {
    let items = list.items();
    let (child, after) = match path.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        // Errors from Go's JSON decoder have no index, so the item is known only if the list has just one.
        None => (items.first().filter(|_| items.len() == 1)?, path),
        Some((inside, after)) => match inside.parse::<usize>() {
            Ok(index) => {
                let is_a_stranger = |place: &Place| {
                    others.iter().any(|entry| node_at(entry, &place.path).is_some())
                        && !items.iter().any(|item| is_namesake(item, place.value))
                };
                let existing = live.map(|live| live.children(|_, _| true)).unwrap_or_default();
                (items.get(index).filter(|_| !existing.iter().take(index + 1).any(is_a_stranger))?, after)
            }
            Err(_) => (items.iter().find(|item| has_keys(item, inside))?, after),
        },
    };
    Some(Step { key: None, offset: child.span.start, child, after })
}

/// Whether `item` matches `pairs`, such as `name="app"` or `port=80,protocol="TCP"`. A key that the item lacks is
/// assumed to match by its default value.
fn has_keys(item: &Node, pairs: &str) -> bool {
    let known: Vec<bool> = (pairs.split(','))
        .filter_map(|pair| pair.split_once('='))
        .filter_map(|(key, wanted)| Some(item.get(key)?.text() == Some(wanted.trim_matches('"'))))
        .collect();
    !known.is_empty() && known.iter().all(|fits| *fits)
}

fn is_namesake(item: &Node, live: &Value) -> bool {
    let key = ["mountPath", "containerPort", "port", "name"].into_iter().find(|key| item.get(key).is_some());
    let (written, stored) =
        key.map_or((item.text(), live), |key| (item.get(key).and_then(Node::text), &live[key]));
    written.is_some_and(|written| {
        *stored == written || written.parse::<u64>().is_ok_and(|number| *stored == number)
    })
}

#[cfg(test)]
mod tests {
    use base::yaml::outline;

    use super::*;
    use crate::testing::live;

    const TEXT: &str = "kind: X\nstringData:\n  tls.key: a\n  tls: b\nspec:\n  env:\n  - name: A\n  - name: B\n    value: 1\n  \
        ports:\n  - port: 80\n    bad: 1\n";

    fn line(field: &str, met: Option<(&Live, &str)>) -> Option<(usize, bool)> {
        let found = find(&outline::read(TEXT).unwrap().documents[0], field, met)?;
        Some((TEXT[..found.offset].matches('\n').count() + 1, found.is_exact))
    }

    #[test]
    fn every_spelling_leads_to_the_field_or_to_what_holds_it() {
        for (field, expected) in [
            ("spec.env[1].value", Some((9, true))),
            (r#"spec.env[name="B"].value"#, Some((9, true))),
            (r#"spec.ports[port=80,protocol="TCP"].bad"#, Some((12, true))),
            ("spec.ports.port", Some((11, true))),
            ("data[tls.key]", Some((3, true))),
            ("data.tls.key", Some((3, true))),
            ("spec.env.value", Some((6, false))),
            ("spec.env[0].value", Some((7, false))),
            ("spec.env[5]", Some((6, false))),
            ("specs", None),
        ] {
            assert_eq!(line(field, None), expected, "{field}");
        }
    }

    #[test]
    fn a_position_is_not_trusted_after_somebody_elses_item() {
        let object = "{spec: {env: [{name: X}, {name: A}]}}";
        let [theirs, ours] =
            ["injector Update", "us Apply"].map(|who| live(object, &[&format!("{who} spec.env[X]")]));
        assert_eq!(line("spec.env[1].name", Some((&theirs, "us"))), Some((6, false)));
        assert_eq!(line("spec.env[1].name", Some((&ours, "us"))), Some((8, true)));
    }
}
