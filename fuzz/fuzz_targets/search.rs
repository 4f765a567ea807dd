//! Any definition can be indexed and is found by its name, and any tokenizer that loads keeps its limit. The input is a
//! query and a JSON file, with a zero byte between them.

#![no_main]

use cordis_search::model::Tokenizer;
use cordis_search::{Document, Index, summary};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &str| {
    let (query, json) = input.split_once('\0').unwrap_or((input, "{}"));
    assert!(summary(query, 8).chars().count() <= 8);
    if let Ok(tokenizer) = Tokenizer::parse(json.as_bytes()) {
        assert!((2..=128).contains(&tokenizer.tokens(query).len()));
    }
    let index = Index::new(vec![Document::new("s__a", "s", query, json), Document::new("s__b", "s", "b", "{}")]);
    assert!(index.search(query, None).names.len() <= 2);
    assert_eq!(index.search("s__a", None).names[0], "s__a");
});
