//! Seeded random input.

use mcp_wire::Revision;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::Value;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

pub fn revision() -> impl Strategy<Value = Revision> {
    select(Revision::ALL.to_vec())
}

/// An object whose keys and strings are mostly `words`, at every depth.
pub fn object(words: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let word = move || prop_oneof![9 => select(words).prop_map(String::from), 1 => "[a\"\\\\/:,{é\n]{0,3}"];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..3).prop_map(Value::from),
        word().prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..3).prop_map(Value::from),
            2 => vec((word(), inner), 0..4).prop_map(Value::from_iter)
        ]
    });
    vec((word(), value), 0..6).prop_map(Value::from_iter)
}

pub fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error}: {json}"))
}
