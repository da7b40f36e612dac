//! A chart's values, merged as helm merges several files.

use base::masking::Secrets;
use cluster::object;
use cluster::object::input::normalize;
use serde_json::Value;

/// Merges `top` into `base`. Mappings merge key by key, and any other value replaces the old one. A null is kept,
/// because it tells helm to drop the chart's default.
pub fn merge(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (base, top) => *base = top,
    }
}

/// The texts to mask for a values file that is encrypted with Vault: all strings, and numbers long enough to be a PIN.
/// Smaller numbers are taken to be counts and ports.
pub fn secret_texts(values: &Value) -> Vec<String> {
    const SMALLEST_PIN: u64 = 100_000;
    match values {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) if number.as_u64() >= Some(SMALLEST_PIN) => {
            // Helm reads every number as a float and prints a large one with an exponent, so mask that form too.
            let float = format!("{:e}", number.as_f64().unwrap_or_default());
            vec![number.to_string(), float.split('e').next().unwrap_or_default().to_owned()]
        }
        Value::Array(items) => items.iter().flat_map(secret_texts).collect(),
        Value::Object(map) => map.values().flat_map(secret_texts).collect(),
        _ => Vec::new(),
    }
}

/// The error's message, with the chart's values masked in the part that helm wrote. There is no way to tell which values
/// are passwords, and helm may quote any of them.
pub fn masked_in(error: &anyhow::Error, values: &Value, shows_secrets: bool) -> String {
    // Masking shorter values would garble the error, and hide little.
    const SHORTEST_MASKED: usize = 4;
    let known = Secrets::new(shows_secrets);
    object::each_text(&mut values.clone(), &mut |value| {
        if value.len() >= SHORTEST_MASKED {
            known.learn_value(&value.as_str().into());
        }
    });
    let message = format!("{error:#}");
    match message.split_once("helm failed: ") {
        Some((ours, helms)) => format!("{ours}helm failed: {}", known.scrub(helms)),
        None => message,
    }
}

/// The keys that `earlier` sets and `now` does not, as dotted paths.
pub fn dropped(earlier: &Value, now: &Value) -> Vec<String> {
    let below = |(key, value): (&String, &Value)| match now.get(key) {
        Some(kept) => dropped(value, kept).into_iter().map(|path| format!("{key}.{path}")).collect(),
        None if normalize::is_empty(value) => Vec::new(),
        None => vec![key.clone()],
    };
    earlier.as_object().into_iter().flatten().flat_map(below).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_long_number_is_a_secret_in_both_of_its_spellings() {
        assert_eq!(secret_texts(&yaml("{a: [x, 80], b: 918273645}")), ["x", "918273645", "9.18273645"]);
    }

    #[test]
    fn later_values_win_key_by_key() {
        let earlier = yaml("{a: {b: 1, c: [1, 2]}, d: {e: 1}, f: 1}");
        let (mut merged, top) = (earlier.clone(), yaml("{a: {c: [3], g: 1}, d: null}"));
        merge(&mut merged, top.clone());
        assert_eq!(merged, yaml("{a: {b: 1, c: [3], g: 1}, d: null, f: 1}"));
        assert_eq!(dropped(&earlier, &top), ["a.b", "d.e", "f"]);
    }
}
