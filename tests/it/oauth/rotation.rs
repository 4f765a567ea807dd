//! A refresh token works once, so its successor must be stored whatever happens to the host meanwhile.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::provider::Provider;
use super::stored;
use crate::remote::served::Served;
use crate::remote::site::Switch;
use crate::remote::{ECHO, configure};
use crate::support::{Scene, until};

/// Returns once the provider has spent the refresh token. It answers when the switch is turned on.
fn begin_refresh(provider: &Provider, host: &mut Served) -> (Switch, serde_json::Value) {
    let release = provider.hold_next_refresh();
    let call = host.begin("hi");
    until("the token is spent", || (provider.rules().issued == 2).then_some(()));
    (release, call)
}

fn assert_login_is_kept(provider: &Provider, scene: &Scene) {
    until("it is stored", || (stored(scene)["grant"]["tokens"]["refresh"] == "refresh-s3cret-2").then_some(()));
    scene.run(&ECHO).exits(0).prints("hi");
    assert_eq!(provider.refreshes().len(), 1);
}

#[test]
fn through_the_end_of_input_and_repeated_signals() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    let (release, _) = begin_refresh(&provider, &mut host);
    host.dismiss();
    for signal in [Signal::SIGTERM, Signal::SIGTERM, Signal::SIGINT] {
        sleep(Duration::from_millis(200));
        kill(host.pid(), signal).unwrap();
    }
    sleep(Duration::from_millis(200));
    release.set(true);
    assert_login_is_kept(&provider, &scene);
}

#[test]
fn through_the_removal_of_its_row() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"toolCallTimeoutMs": 500}));
    let mut host = Served::start(&scene);
    let (release, call) = begin_refresh(&provider, &mut host);
    assert!(host.outcome(call).is_err());
    scene.configure([]);
    until("the row is gone", || host.tools().is_empty().then_some(()));
    // Longer than the tasks of a stopped row are kept.
    sleep(Duration::from_secs(7));
    release.set(true);
    configure(&scene, &provider.server.url(), json!({}));
    assert_login_is_kept(&provider, &scene);
}

#[test]
fn through_the_request_timeout() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"oauth": {"requestTimeoutMs": 1500}}));
    let mut host = Served::start(&scene);
    let (release, call) = begin_refresh(&provider, &mut host);
    assert!(host.outcome(call).unwrap_err().contains("requestTimeoutMs"));
    release.set(true);
    assert_login_is_kept(&provider, &scene);
}

#[test]
fn through_a_pause_that_is_longer_than_the_timeout() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"oauth": {"requestTimeoutMs": 2000}}));
    let mut host = Served::start(&scene);
    let (release, call) = begin_refresh(&provider, &mut host);
    kill(host.pid(), Signal::SIGSTOP).unwrap();
    release.set(true);
    sleep(Duration::from_millis(2500));
    kill(host.pid(), Signal::SIGCONT).unwrap();
    assert_eq!(host.outcome(call).as_deref(), Ok("hi"));
    assert_login_is_kept(&provider, &scene);
}

#[test]
fn no_token_is_spent_while_its_successor_cannot_be_stored() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    let obstacle = super::token_file(&scene).with_extension("new");
    std::fs::create_dir(&obstacle).unwrap();
    provider.rules().is_access_dead = true;
    host.fails_with("cannot write");
    assert!(provider.refreshes().is_empty());
    std::fs::remove_dir(obstacle).unwrap();
    until("it works again", || host.echo("hi").ok());
    assert_login_is_kept(&provider, &scene);
}

#[test]
fn a_failed_write_is_retried_and_another_host_waits_for_it() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let mut host = Served::start(&scene);
    let mut other = Served::start_connected(&scene);
    let (release, call) = begin_refresh(&provider, &mut host);
    // A file cannot be renamed onto a folder.
    let (file, saved) = (super::token_file(&scene), scene.path("saved.json"));
    std::fs::rename(&file, &saved).unwrap();
    std::fs::create_dir(&file).unwrap();
    release.set(true);
    assert_eq!(host.outcome(call).as_deref(), Ok("hi"));

    let waiting = other.begin("hi");
    until("the other host is refused", || provider.server.seen("tools/call").get(2).map(drop));
    // Between these two steps the first host must not write, and the other would take the missing file for a logout.
    kill(host.pid(), Signal::SIGSTOP).unwrap();
    kill(other.pid(), Signal::SIGSTOP).unwrap();
    std::fs::remove_dir(&file).unwrap();
    std::fs::rename(&saved, &file).unwrap();
    kill(other.pid(), Signal::SIGCONT).unwrap();
    sleep(Duration::from_millis(300));
    kill(host.pid(), Signal::SIGCONT).unwrap();
    assert_eq!(other.outcome(waiting).as_deref(), Ok("hi"));
    assert_login_is_kept(&provider, &scene);
}
