//! What a login asks for.

use serde_json::json;

use super::provider::Provider;
use super::{ADVICE, log_in};
use crate::remote::ECHO;
use crate::remote::served::{Served, await_state};

#[test]
fn a_missing_scope_is_added_at_the_next_login() {
    let provider = Provider::new();
    provider.rules().call_scope = Some("write");
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    host.fails_with("`write`");
    host.fails_with(ADVICE);
    await_state(&scene, "ready");
    log_in(&scene).exits(0);
    assert_eq!(provider.asked("scope"), "read write");
    host.works();
}

#[test]
fn the_challenge_of_a_call_guides_the_next_login_if_nothing_else_is_refused() {
    let provider = Provider::new();
    provider.rules().is_lazy = true;
    let scene = provider.scene(json!({}));
    log_in(&scene).exits(1).says("does not ask for a login");
    scene.run(&ECHO).exits(1).says(ADVICE);
    log_in(&scene).exits(0);
    assert_eq!(provider.asked("scope"), "read");
    scene.run(&ECHO).exits(0).prints("hi");

    let challenge = format!(r#"Bearer resource_metadata="{}/about", scope="write""#, provider.server.origin);
    provider.answer("tools/call", 401, &[("www-authenticate", &challenge)], json!({}));
    scene.run(&ECHO).exits(1).says(ADVICE);
    log_in(&scene).exits(0);
    assert_eq!(provider.asked("scope"), "write read");

    provider.rules().is_lazy = false;
    log_in(&scene).exits(0);
    assert_eq!(provider.asked("scope"), "read");
}

#[test]
fn offline_access_is_added_to_other_scopes_where_it_is_on_offer() {
    let provider = Provider::new();
    provider.rules().metadata = json!({"scopes_supported": ["offline_access"]});
    let cases = [
        (json!({}), "read offline_access"),
        (json!({"scopes": ["own"]}), "own offline_access"),
        (json!({"scopes": ["offline_access"]}), "offline_access"),
        (json!({"scopes": []}), ""),
        (json!({"offlineAccess": false}), "read"),
    ];
    for (oauth, asked) in cases {
        provider.logged_in(json!({"oauth": oauth}));
        assert_eq!(provider.asked("scope"), asked);
        assert_eq!(provider.asked("prompt"), if asked.contains("offline_access") { "consent" } else { "" });
    }
    provider.logged_in(json!({"oauth": {"authorizationParams": {"prompt": "login"}}}));
    assert_eq!(provider.asked("prompt"), "login");
}

#[test]
fn further_parameters_reach_the_login_page_as_text() {
    let provider = Provider::new();
    let page = format!("{}/authorize?policy=kept&prompt=none", provider.authority.origin);
    provider.rules().metadata = json!({"authorization_endpoint": page});
    let params = json!({"prompt": "consent", "max_age": 0, "hint": "a&scope=b #c"});
    provider.logged_in(json!({"oauth": {"authorizationParams": params}}));
    let asked = ["policy", "prompt", "max_age", "hint", "scope"].map(|name| provider.asked(name));
    assert_eq!(asked, ["kept", "consent", "0", "a&scope=b #c", "read"]);
}
