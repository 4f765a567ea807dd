//! Refreshing, and the end of a login.

use std::fs;

use serde_json::{Value, json};

use super::provider::Provider;
use super::{ADVICE, SECRET, log_in, stored, stored_files, token_file};
use crate::remote::ECHO;
use crate::remote::served::{Served, await_state};
use crate::support::{Scene, until};

fn make_due(scene: &Scene) {
    let mut record = stored(scene);
    record["grant"]["tokens"]["renewAt"] = 1.into();
    fs::write(token_file(scene), record.to_string()).unwrap();
}

#[test]
fn all_calls_of_two_hosts_share_one_refresh() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut hosts = [Served::start(&scene), Served::start_connected(&scene)];
    let release = provider.hold_next_refresh();
    let calls = hosts.each_mut().map(|host| [(); 4].map(|()| host.begin("hi")));
    until("all have been refused", || provider.server.seen("tools/call").get(7).map(drop));
    release.set(true);
    for (host, calls) in hosts.iter_mut().zip(calls) {
        calls.into_iter().for_each(|call| assert_eq!(host.outcome(call).as_deref(), Ok("hi")));
    }
    let refreshes = provider.refreshes();
    let clients: Vec<_> = refreshes.iter().map(|refresh| refresh.header("authorization")).collect();
    assert_eq!(clients, [Some("Basic bWFkZTptYWRlLXMzY3JldA==")]);
    assert!(!hosts[0].log().contains(SECRET));
}

#[test]
fn a_token_that_is_due_is_renewed_before_it_is_sent_and_an_unrotated_refresh_token_is_kept() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    make_due(&scene);
    provider.rules().tokens = json!({"refresh_token": null});
    scene.run(&ECHO).exits(0);
    assert!(!format!("{:?}", provider.server.requests()).contains("access-s3cret-1"));
    assert_eq!(stored(&scene)["grant"]["tokens"]["refresh"], "refresh-s3cret-1");
}

#[test]
fn a_rotated_token_outlives_its_call_and_the_stop_of_its_host() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"toolCallTimeoutMs": 1000}));
    let mut host = Served::start(&scene);
    let release = provider.hold_next_refresh();
    host.fails_with("toolCallTimeoutMs");
    until("the refresh is under way", || provider.refreshes().pop());
    host.dismiss();
    until("the host is stopping", || scene.run(&["status", "--attach"]).code.filter(|code| *code != 0));
    release.set(true);
    host.wait();
    assert_eq!(stored(&scene)["grant"]["tokens"]["refresh"], "refresh-s3cret-2");
}

#[test]
fn a_login_that_dies_in_mid_life_blocks_the_row_until_the_next() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"reconnect": {"enabled": false}}));
    let mut host = Served::start(&scene);
    provider.rules().is_grant_dead = true;
    provider.rules().is_access_dead = true;
    host.fails_with(ADVICE);
    let status = await_state(&scene, "blocked");
    assert!(status["tools"] == 1 && status["error"].as_str().unwrap().contains(ADVICE));
    host.fails_with(ADVICE);
    assert_eq!(provider.refreshes().len(), 1);
    log_in(&scene).exits(0);
    await_state(&scene, "ready");
    host.works();
}

#[test]
fn an_outage_of_the_authorization_server_costs_no_login() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    provider.rules().is_token_endpoint_down = true;
    provider.rules().is_access_dead = true;
    host.fails_with("cannot renew the login: the authorization server answered HTTP 503");
    provider.rules().is_token_endpoint_down = false;
    until("it works again", || host.echo("hi").ok());
}

#[test]
fn a_server_that_refuses_new_tokens_too_causes_one_refresh_and_no_leak() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    provider.rules().refuses_all_tokens = true;
    (0..5).for_each(|_| host.fails_with("not Bearer <redacted>"));
    assert!(!await_state(&scene, "blocked").to_string().contains(SECRET) && !host.log().contains(SECRET));
    assert_eq!(provider.refreshes().len(), 1);
    provider.rules().refuses_all_tokens = false;
    await_state(&scene, "ready");
}

#[test]
fn a_403_that_calls_the_token_invalid_counts_as_a_401() {
    let provider = Provider::new();
    provider.rules().refuses_with_403 = true;
    let scene = provider.logged_in(json!({}));
    provider.rules().is_access_dead = true;
    scene.run(&ECHO).exits(0).prints("hi");
    provider.rules().refuses_all_tokens = true;
    scene.run(&ECHO).exits(1).says("403").says(ADVICE);
}

#[test]
fn a_server_that_takes_the_token_only_on_posts_causes_no_refresh() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    ["GET", "DELETE"].into_iter().for_each(|method| provider.answer(method, 401, &[], Value::Null));
    let mut host = Served::start(&scene);
    until("the stream has been refused again", || provider.server.seen("GET").get(1).map(drop));
    host.works();
    host.dismiss();
    host.wait();
    assert!(provider.refreshes().is_empty() && !provider.server.seen("DELETE").is_empty());
}

#[test]
fn a_stream_that_has_worked_gets_a_new_token() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    provider.answer("GET", 200, &[("content-type", "text/event-stream")], Value::Null);
    let _host = Served::start(&scene);
    until("the stream has been opened", || provider.server.seen("GET").get(1).map(drop));
    provider.answer("GET", 401, &[], Value::Null);
    until("the token is renewed", || provider.refreshes().pop());
}

#[test]
fn an_access_token_outlives_its_refresh_token() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    make_due(&scene);
    provider.rules().is_grant_dead = true;
    (0..2).for_each(|_| drop(scene.run(&ECHO).exits(0).prints("hi")));
    provider.rules().is_access_dead = true;
    scene.run(&ECHO).exits(1).says(ADVICE);
    assert_eq!(provider.refreshes().len(), 1);
}

#[test]
fn logout_deletes_and_revokes_the_tokens_and_a_running_host_lets_go_of_them() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    scene.run(&["-vv", "logout", "web"]).exits(0).prints("logged out of web").hides(SECRET);
    assert!(stored_files(&scene).iter().all(|path| fs::read(path).unwrap().is_empty()));
    assert_eq!(provider.authority.seen("/revoke")[0].field("token").as_deref(), Some("refresh-s3cret-1"));
    assert!(until("the host has noticed", || host.echo("hi").err()).contains(ADVICE));
}

#[test]
fn a_call_is_not_sent_again_after_a_403_that_does_not_blame_the_token() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    // While the call runs, a login elsewhere stores another token.
    let (file, mut record) = (token_file(&scene), stored(&scene));
    record["grant"]["tokens"]["access"] = "newer-s3cret".into();
    provider.rules().quirk = Some(std::sync::Arc::new(move |request, reply| {
        let is_call = request.kind() == "tools/call";
        if is_call {
            fs::write(&file, record.to_string()).unwrap();
            reply.send(403, &[("www-authenticate", r#"Bearer realm="error=invalid_token""#)], "half done");
        }
        is_call
    }));
    scene.run(&ECHO).exits(1).says("half done");
    assert_eq!(provider.server.seen("tools/call").len(), 1);
}
