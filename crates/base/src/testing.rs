//! Proptest strategies and small helpers for tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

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
