//! Removes a field that a server-side apply has refused as unknown.

use serde_json::Value;

/// `path` is the server's, such as `spec.ports[port=80,protocol="TCP"].label`. Returns whether the field was found.
pub fn drop(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Object(map) => {
            let below = |key: &str| {
                path.strip_prefix(key)
                    .and_then(|rest| rest.strip_prefix('.').or(rest.starts_with('[').then_some(rest)))
            };
            map.shift_remove(path).is_some()
                || map.iter_mut().any(|(key, child)| below(key).is_some_and(|rest| drop(child, rest)))
        }
        Value::Array(items) => {
            let Some((selector, rest)) = path.strip_prefix('[').and_then(|inside| inside.split_once("]."))
            else {
                return false;
            };
            items
                .iter_mut()
                .enumerate()
                .any(|(index, item)| is_selected(selector, index, item) && drop(item, rest))
        }
        _ => false,
    }
}

/// A key that the item lacks has been given its default by the server.
fn is_selected(selector: &str, index: usize, item: &Value) -> bool {
    let agrees = |pair: &str| match pair.split_once('=') {
        Some((key, text)) => {
            item.get(key).is_none_or(|value| text.parse::<Value>().is_ok_and(|wanted| wanted == *value))
        }
        None => pair.parse() == Ok(index),
    };
    selector.split(',').all(agrees)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn it_finds_a_field_by_the_keys_of_a_list() {
        let mut object = json!({"spec": {"ports": [{"port": 1, "a.b": 1}, {"port": 80, "a.b": 2}]}});
        assert!(!super::drop(&mut object, "spec.ports[port=2].a.b"));
        assert!(super::drop(&mut object, r#"spec.ports[port=80,protocol="TCP"].a.b"#));
        assert_eq!(object, json!({"spec": {"ports": [{"port": 1, "a.b": 1}, {"port": 80}]}}));
        assert!(super::drop(&mut object, "spec.ports[0].a.b"));
    }
}
