//! A file of named tokens is refused, or else gives tokens that are written and read back the same.

#![no_main]

use cordis_gateway::http::TokenStore;
use cordis_os::Environment;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let store = TokenStore::of(&Environment::new("/work", [("HOME", "/home/user")])).unwrap();
    let Ok(tokens) = store.parse(bytes) else { return };
    let written = serde_json::json!({"version": 1, "tokens": tokens}).to_string();
    assert_eq!(store.parse(written.as_bytes()).unwrap(), tokens);
});
