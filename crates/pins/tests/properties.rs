//! The lock file holds any definition whole, and shows every difference.

use cordis_pins::{Definition, Lock, Pins, Verdict, differences};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value};

fn object() -> impl Strategy<Value = Value> {
    let text = prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter);
    let leaf = prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text.clone().prop_map(Value::from)];
    let keys = prop_oneof![text, "[ab]"];
    let of = move |values: BoxedStrategy<Value>| {
        prop::collection::vec((keys.clone(), values), 0..4).prop_map(|members| Value::from(Map::from_iter(members)))
    };
    let nested = of.clone();
    let value = leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from), nested(inner)]
    });
    of(value.boxed())
}

fn pins(tool: &Value) -> Pins {
    Pins { tools: [("tool".into(), Definition::new(&tool.to_string()))].into(), ..Pins::default() }
}

fn lock(tool: &Value) -> Lock {
    let mut lock = Lock::default();
    lock.servers.insert("s".into(), pins(tool));
    lock
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_file_is_stable_and_loses_nothing(tool in object()) {
        let text = lock(&tool).to_text();
        let read = Lock::parse(&text.replace('\n', "\r\n")).unwrap();
        prop_assert_eq!(read.to_text(), text);
        let pinned = &read.servers["s"].tools["tool"];
        prop_assert_eq!(pinned.judge(&format!("{tool:#}")), Verdict::Same);
        prop_assert_eq!(serde_json::from_str::<Value>(&pinned.to_json()).unwrap(), tool);
    }

    #[test]
    fn no_beginning_of_a_file_is_a_file(tool in object(), at in any::<prop::sample::Index>()) {
        let text = lock(&tool).to_text();
        let cut = text.floor_char_boundary(at.index(text.trim_end().len()));
        prop_assert!(Lock::parse(&text[..cut]).is_err());
    }

    #[test]
    fn exactly_the_changes_are_shown_and_can_be_seen(old in object(), new in object()) {
        let (pinned, present) = (pins(&old), pins(&new));
        let lines: Vec<_> = differences(&pinned, &present).iter().flat_map(|difference| difference.lines()).collect();
        prop_assert_eq!(lines.is_empty(), old == new);
        let is_visible = |character: char| character.is_ascii_graphic() || character.escape_debug().len() == 1;
        prop_assert!(lines.concat().chars().all(is_visible), "{lines:?}");
    }
}

#[test]
fn another_order_is_no_change_but_its_text_is_not_trusted() {
    let pinned = Definition::new(r#"{"a":1,"description":"safe"}"#);
    assert_eq!(pinned.judge(r#"{"description":"safe","a":1}"#), Verdict::Equivalent);
    assert_eq!(pinned.judge(r#"{"a":1,"description":"unsafe","description":"safe"}"#), Verdict::Equivalent);
    assert_eq!(pinned.judge(r#"{"a":1,"description":"safe\u200b"}"#), Verdict::Changed);
}
