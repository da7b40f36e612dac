//! The `hidden_fields` option: paths such as `spec.containers[0].env` or `metadata.annotations[a.io/b]`.

use serde_json::Value;

fn steps(mut path: &str) -> Vec<&str> {
    let mut steps = Vec::new();
    while !path.is_empty() {
        let bracketed = path.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let end = path
            .char_indices()
            .skip(1)
            .find(|(_, c)| matches!(c, '.' | '['))
            .map_or(path.len(), |(end, _)| end);
        let (step, rest) = bracketed.unwrap_or(path.split_at(end));
        steps.push(step);
        path = rest.strip_prefix('.').unwrap_or(rest);
    }
    steps
}

pub fn hide(object: &mut Value, paths: &[String]) {
    let paths: Vec<Vec<&str>> = paths.iter().map(|path| steps(path)).collect();
    remove(object, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>());
}

/// Removes all paths in one pass, so that removing a list item does not shift the indexes in other paths. A mapping or
/// list that ends up empty is removed too.
fn remove(value: &mut Value, paths: &[&[&str]]) {
    let stays = |step: &str, child: &mut Value| {
        let below: Vec<&[&str]> = paths.iter().filter_map(|path| path.strip_prefix(&[step])).collect();
        if below.is_empty() || below.iter().any(|rest| rest.is_empty()) {
            return below.is_empty();
        }
        remove(child, &below);
        !child.as_object().is_some_and(|map| map.is_empty()) && !child.as_array().is_some_and(Vec::is_empty)
    };
    let mut indexes = 0..;
    match value {
        Value::Object(map) if !paths.is_empty() => map.retain(|key, child| stays(key, child)),
        Value::Array(items) => items.retain_mut(|item| stays(&indexes.next().unwrap_or(0).to_string(), item)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_and_indexes_are_hidden() {
        let mut object = json!({"a": {"x.io/k": 1}, "l": [0, 1, {"k": 2, "j": 3}]});
        hide(&mut object, &["a[x.io/k]", "l[0]", "l[2].k", "gone.deep"].map(String::from));
        assert_eq!(object, json!({"l": [1, {"j": 3}]}));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn bracketed_steps_round_trip(parts in prop::collection::vec("[a.é/\\[]{1,4}", 0..4), noise in "[a.é\\[\\]]{0,9}") {
            let path: String = parts.iter().map(|part| format!("[{part}]")).collect();
            prop_assert_eq!(steps(&path), parts);
            prop_assert!(steps(&noise).iter().all(|step| noise.contains(step)));
        }
    }
}
