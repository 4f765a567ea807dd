//! Telling clients that the tools have changed.

use serde_json::json;

use super::client::{Client, Era, text};
use super::served::{Served, Transport, every_way, scene, scene_with};
use crate::support::{Scene, until};

const CHANGED: &str = "notifications/tools/list_changed";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

fn changing_scene() -> Scene {
    scene_with(&["--versioned", "1"], json!({}))
}

/// Changes the server's tools, and waits until the gateway lists the new ones.
fn change(client: &mut Client) {
    client.names();
    let newest = format!("s__v{}_0", text(&client.call("s__change", json!({}))));
    until("the change is listed", || client.names().contains(&newest).then_some(()));
}

#[test]
fn a_change_is_announced_once_and_the_first_list_not_at_all() {
    every_way(|transport, era| {
        let scene = changing_scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        let subscription = client.subscribe();
        client.names();
        client.call("s__change", json!({"by": 0}));
        change(&mut client);
        assert_eq!(client.first(CHANGED)["params"]["_meta"][SUBSCRIPTION_ID], subscription);
        client.names();
        assert_eq!(client.received(CHANGED).len(), 1);
    });
}

#[test]
fn a_row_that_is_added_to_the_config_is_announced() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect(era);
        client.subscribe();
        client.names();
        scene.configure(["s", "added"].map(|name| scene.row(name, &[], json!({}))));
        client.first(CHANGED);
        assert!(client.names().contains(&"added__echo".into()));
    });
}

#[test]
fn a_session_hears_of_a_change_that_came_while_it_had_no_stream() {
    let scene = changing_scene();
    let mut served = Served::http(&scene, &[]);
    let mut client = served.connect(Era::Legacy);
    change(&mut client);
    client.subscribe();
    client.first(CHANGED);
}

#[test]
fn a_sessions_new_stream_ends_its_old_one() {
    let scene = changing_scene();
    let mut served = Served::http(&scene, &[]);
    let mut client = served.connect(Era::Legacy);
    let old = served.port().request("GET /mcp", &[("Mcp-Session-Id", &client.session)]);
    client.subscribe();
    change(&mut client);
    client.first(CHANGED);
    assert_eq!(old.messages().count(), 0);
}

#[test]
fn a_modern_client_hears_only_what_it_subscribed_to() {
    let scene = changing_scene();
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Modern);
    let cancelled = client.subscribe();
    client.cancel(&cancelled);
    client.begin("subscriptions/listen", json!({"notifications": {"promptsListChanged": true}}));
    let wanted = client.subscribe();
    change(&mut client);
    client.first(CHANGED);
    client.names();
    let told: Vec<_> =
        client.received(CHANGED).iter().map(|told| told["params"]["_meta"][SUBSCRIPTION_ID].clone()).collect();
    assert_eq!(told, [wanted]);
    let granted = &client.received("notifications/subscriptions/acknowledged")[1]["params"]["notifications"];
    assert_eq!(*granted, json!({"promptsListChanged": true}));
}

#[test]
fn a_mute_server_delays_neither_the_handshake_nor_calls_and_the_first_list_not_for_good() {
    let scene = scene();
    let mute = scene.row("mute", &["--fault", "mute"], json!({"startupTimeoutMs": 600_000}));
    scene.configure([mute, scene.row("s", &[], json!({}))]);
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect(Era::Legacy);
    let [list, unknown] = [client.begin("tools/list", json!({})), client.begin_call("mute__echo", json!({}))];
    assert_eq!(text(&client.call("s__echo", json!({"text": "early"}))), "early");
    assert_eq!(client.wait(&list)["result"]["tools"][0]["name"], "s__ask");
    assert_eq!(client.wait(&unknown)["error"]["code"], -32602);
    scene.configure(["mute", "s"].map(|name| scene.row(name, &[], json!({}))));
    client.first(CHANGED);
    assert!(client.names().contains(&"mute__echo".into()));
}
