//! Properties of the ranking, for any texts.

use cordis_search::{Document, Index};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const TEXT: &str = "([a-zA-Z]{1,9}|\\PC|[ _.\n搜éİ]){0,30}";

fn document(name: &str, own_name: &str, description: &str) -> Document {
    let description = mcp_wire::json::quote(description);
    let schema = format!(r#"{{"properties": {{{description}: {{"enum": [{description}, 1]}}, "odd": 5}}}}"#);
    Document::new(name, "s", own_name, &format!(r#"{{"description": {description}, "inputSchema": {schema}}}"#))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_tool_is_found_once_and_by_its_name_and_its_words(name in TEXT, description in TEXT, query in TEXT) {
        let index = Index::new(vec![
            document("s__one", &name, &description),
            document("s__two", "two", &format!("{description} zebrafinch")),
        ]);
        let found = index.search(&query, None).names;
        prop_assert!(found.len() < 2 || found == ["s__one", "s__two"] || found == ["s__two", "s__one"]);
        prop_assert_eq!(index.search("s__one", None).names[0], "s__one");
        prop_assert_eq!(index.search("the zebrafinches", None).names[0], "s__two");
    }
}

#[test]
fn an_empty_index_finds_nothing() {
    assert!(Index::new(Vec::new()).search("anything at all", None).names.is_empty());
}
