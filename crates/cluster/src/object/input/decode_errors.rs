//! Finds the field that caused a decoding error, because the server's message does not name it.

use std::sync::LazyLock;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use regex::Regex;
use serde_json::Value;

use crate::object::ownership::fields;
use crate::object::ownership::walk::Place;

/// The keys of the mappings whose values are resource quantities.
const AMOUNTS: [&str; 5] = ["limits", "requests", "hard", "capacity", "overhead"];

pub fn is_quantity(text: &str) -> bool {
    static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?$").expect("a valid pattern")
    });
    QUANTITY.is_match(text.trim())
}

/// As Go reads it: with padding, across lines, and whatever the last digit's spare bits are.
pub fn is_base64(text: &str) -> bool {
    const LIKE_GO: GeneralPurpose = GeneralPurpose::new(&STANDARD, PAD.with_decode_allow_trailing_bits(true));
    LIKE_GO.decode(text.replace(['\n', '\r'], "")).is_ok()
}

/// Returns the path of the first field that certainly has the fault in `complaint`: invalid base64 or an invalid
/// quantity.
pub fn field(complaint: &str, object: &Value) -> Option<String> {
    let (holders, is_sound): (&[&str], fn(&str) -> bool) = if complaint.contains("illegal base64 data") {
        (&["data", "binaryData"][usize::from(object["kind"] != "Secret")..], is_base64)
    } else if complaint.contains("quantities must match") || complaint.contains("unable to parse quantity") {
        (&AMOUNTS, is_quantity)
    } else {
        return None;
    };
    let holders = Place::top(object, &[]).search(&|key, _| holders.contains(&key));
    let mut wrong = holders
        .iter()
        .flat_map(|holder| holder.children(|_, value| value.as_str().is_some_and(|text| !is_sound(text))));
    wrong.next().map(|place| fields::spell(&place.path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn the_value_that_cannot_be_decoded_is_found() {
        let object = yaml(
            "{kind: Secret, data: {a: YQ==, b: 'no!'}, pods: [{name: p, limits: {cpu: 500m, memory: 1GB}}]}",
        );
        assert_eq!(field("illegal base64 data at input byte 2", &object).unwrap(), "data.b");
        assert_eq!(
            field("quantities must match the regular expression", &object).unwrap(),
            "pods[name=p].limits.memory"
        );
        assert_eq!(field("anything else", &object), None);
    }
}
