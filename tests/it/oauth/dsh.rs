//! The `oauth` fields of rows that were written for dsh.

use serde_json::json;

use super::provider::Provider;
use super::{ADVICE, LOGIN, log_in};
use crate::remote::site::Switch;
use crate::remote::{ECHO, configure};

#[test]
fn a_login_is_stored_under_its_credential_key_and_only_for_its_url() {
    let provider = Provider::new();
    let keyed = json!({"oauth": {"credentialKey": "mcp-client/../one"}});
    let scene = provider.logged_in(keyed.clone());
    let url = provider.server.url();
    configure(&scene, &url, json!({"serverName": "renamed", "oauth": keyed["oauth"]}));
    scene.run(&["call", "mcp__renamed__echo", "value=hi"]).exits(0);
    configure(&scene, &url, json!({"oauth": {"credentialKey": "mcp-client/two"}}));
    scene.run(&ECHO).exits(1).says(ADVICE);
    configure(&scene, &format!("{url}?other"), keyed);
    scene.run(&ECHO).exits(1).says(ADVICE);
}

#[test]
fn scope_is_one_text() {
    let provider = Provider::new();
    provider.logged_in(json!({"oauth": {"scope": "a  b"}}));
    assert_eq!(provider.asked("scope"), "a b");
    provider.scene(json!({"oauth": {"scope": "a", "scopes": ["b"]}})).run(&ECHO).says("together with scopes");
}

#[test]
fn a_request_and_a_whole_login_have_their_limits() {
    let provider = Provider::new();
    provider
        .scene(json!({"oauth": {"authorizationTimeoutMs": 500}}))
        .run(&LOGIN)
        .exits(1)
        .says("authorizationTimeoutMs");
    let release = Switch::default();
    provider.rules().hold = Some(release.clone());
    log_in(&provider.scene(json!({"oauth": {"requestTimeoutMs": 1000}}))).exits(1).says("within 1000 ms");
    release.set(true);
}
