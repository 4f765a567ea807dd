//! A stored catalogue belongs to one login.

use std::fs;

use serde_json::json;

use super::log_in;
use super::provider::Provider;

#[test]
fn each_login_has_a_catalogue_of_its_own() {
    let provider = Provider::new();
    let scene = provider.scene(json!({}));
    let stored_after_listing = || {
        scene.run(&["tools"]).exits(0);
        fs::read_dir(scene.path(".cache/cordis-mcp/catalogues")).unwrap().count()
    };
    log_in(&scene).exits(0);
    assert_eq!([stored_after_listing(), stored_after_listing()], [1, 1]);
    log_in(&scene).exits(0);
    assert_eq!(stored_after_listing(), 2);
}
