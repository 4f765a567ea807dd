//! Subscriptions to resources and log levels, in both views, and across restarts, reloads and renewed sessions.

use serde_json::{Value, json};

use super::client::{Client, Era, Profile};
use super::served::{Served, both_eras};
use super::view::{PLAIN, View, Way, every_pairing, new_scene, row, scene_of};
use crate::remote::site::{Site, Switch};
use crate::remote::{mcp, scene_at};
use crate::support::until;

const UPDATED: &str = "notifications/resources/updated";
const NOTE: &str = "note://s/one";
/// The name that each view is opened with, and the start of its tools' names.
const VIEWS: [(Option<&str>, &str); 2] = [(Some("s"), ""), (None, "s__")];

/// Subscribes in the way of the client's era.
#[track_caller]
fn subscribe(client: &mut Client, era: Era, uri: &str) {
    let id = client.listen(json!({"resourceSubscriptions": [uri]}));
    match era {
        Era::Modern => assert_eq!(client.acknowledgement(&id)["resourceSubscriptions"], json!([uri])),
        Era::Legacy => assert_eq!(client.ask("resources/subscribe", json!({"uri": uri}))["result"], json!({})),
    }
}

fn updates(client: &Client) -> Vec<Value> {
    client.received(UPDATED).iter().map(|update| update["params"]["uri"].clone()).collect()
}

fn touch(view: &mut View, prefix: &str, uri: &str) -> String {
    view.run(&format!("{prefix}touch"), json!({"uri": uri}))
}

#[test]
fn a_subscription_survives_a_restart_and_a_reload() {
    every_pairing(|way, of_server| {
        for (name, prefix) in VIEWS {
            let scene = scene_of(of_server, [("s", json!({}))]);
            let mut view = View::open(&scene, way, name, Profile::default());
            subscribe(&mut view, way.era, NOTE);
            assert_eq!(touch(&mut view, prefix, NOTE), "watched");
            assert_eq!(view.first(UPDATED)["params"]["uri"], NOTE);

            view.crash(prefix);
            assert_eq!(touch(&mut view, prefix, NOTE), "watched", "it is restored before any call");
            until("the second update comes", || updates(&view).get(1).cloned());

            let edited = row(&scene, "s", of_server, json!({"instructions": "Edited."}), json!({}));
            view.replace_server(prefix, |_| drop(scene.configure([edited])));
            until("it is restored", || (touch(&mut view, prefix, NOTE) == "watched").then_some(()));
            until("the third update comes", || updates(&view).get(2).cloned());
        }
    });
}

#[test]
fn the_log_level_survives_a_restart_and_a_reload() {
    both_eras(|of_server| {
        for (name, prefix) in VIEWS {
            let scene = scene_of(of_server, [("s", json!({}))]);
            let mut view = View::open(&scene, PLAIN, name, Profile::default());
            let say = |view: &mut View, level| view.run(&format!("{prefix}say"), json!({"level": level, "text": "hm"}));
            assert_eq!(say(&mut view, "info"), "kept quiet");
            assert_eq!(view.result("logging/setLevel", json!({"level": "info"})), json!({}));
            assert_eq!([say(&mut view, "info"), say(&mut view, "debug")], ["said", "kept quiet"]);

            view.crash(prefix);
            assert_eq!(say(&mut view, "info"), "said", "it is restored before any call");

            let edited = row(&scene, "s", of_server, json!({"instructions": "Edited."}), json!({}));
            view.replace_server(prefix, |_| drop(scene.configure([edited])));
            until("it is restored", || (say(&mut view, "info") == "said").then_some(()));
        }
    });
}

#[test]
fn what_was_refused_or_ended_is_not_restored() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_one(&scene, PLAIN, "s");
        for uri in [NOTE, "item://s/7"] {
            subscribe(&mut view, Era::Legacy, uri);
        }
        let refusal = view.error("resources/subscribe", json!({"uri": "note://s/absent"}));
        assert_eq!(refusal["data"], json!({"uri": "note://s/absent"}));
        view.result("resources/unsubscribe", json!({"uri": NOTE}));
        until("it has ended", || (touch(&mut view, "", NOTE) == "unwatched").then_some(()));
        assert_eq!(touch(&mut view, "", "item://s/7"), "watched");

        view.crash("");
        assert_eq!([touch(&mut view, "", NOTE), touch(&mut view, "", "item://s/7")], ["unwatched", "watched"]);
        let journal = std::fs::read_to_string(scene.path("s.journal")).unwrap();
        assert!(!journal.rsplit_once("\"start\"").unwrap().1.contains("absent"), "{journal}");
    });
}

#[test]
fn a_change_made_while_the_server_is_away_holds_for_the_next_one() {
    let scene = new_scene();
    scene.configure([row(&scene, "s", Era::Legacy, json!({}), json!({"reconnect": {"initialDelayMs": 1000}}))]);
    let mut view = View::of_all(&scene, PLAIN);
    subscribe(&mut view, Era::Legacy, NOTE);
    view.replace_server("s__", |view| {
        view.call("s__exit", json!({}));
        view.ask("resources/unsubscribe", json!({"uri": NOTE}));
        view.result("logging/setLevel", json!({"level": "debug"}));
    });
    assert_eq!(touch(&mut view, "s__", NOTE), "unwatched");
    assert_eq!(view.run("s__say", json!({"level": "debug", "text": "hm"})), "said");
}

#[test]
fn a_modern_server_without_subscriptions_is_not_asked_for_one() {
    let scene = scene_of(Era::Modern, [("s", json!({"capabilities": {"tools": {}, "resources": {}}}))]);
    assert_eq!(View::of_one(&scene, PLAIN, "s").error("resources/subscribe", json!({"uri": NOTE}))["code"], -32601);
    assert!(scene.journal("s", "subscriptions/listen").is_empty());
}

#[test]
fn many_subscriptions_at_once_are_each_granted_or_not() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_one(&scene, Way { era: Era::Modern, ..PLAIN }, "s");
        let granted: Vec<_> = (0..100).map(|number| format!("item://s/{number}")).collect();
        let asked = [&granted[..50], &["item://s/absent".into()], &granted[50..]].concat();
        let id = view.listen(json!({"resourceSubscriptions": asked}));
        assert_eq!(view.acknowledgement(&id)["resourceSubscriptions"], json!(granted));
        assert!(granted.iter().all(|uri| touch(&mut view, "", uri) == "watched"));
        view.cancel(&id);
        until("all have ended", || granted.iter().all(|uri| touch(&mut view, "", uri) == "unwatched").then_some(()));
    });
}

#[test]
fn an_update_reaches_only_its_subscribers_and_the_last_of_them_ends_the_subscription() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut served = Served::http(&scene, &[]);
        let [mut first, mut second, mut other] = [(); 3].map(|()| served.connect(Era::Legacy));
        subscribe(&mut first, Era::Legacy, NOTE);
        subscribe(&mut second, Era::Legacy, NOTE);
        subscribe(&mut other, Era::Legacy, "item://s/7");
        first.ask("resources/unsubscribe", json!({"uri": NOTE}));
        for uri in [NOTE, "item://s/7"] {
            other.call("s__touch", json!({"uri": uri}));
        }
        assert_eq!(
            [second.first(UPDATED), other.first(UPDATED)].map(|update| update["params"]["uri"].clone()),
            [NOTE, "item://s/7"]
        );
        assert!(updates(&first).is_empty());
        second.ask("resources/unsubscribe", json!({"uri": NOTE}));
        until("it has ended", || {
            other.call("s__touch", json!({"uri": NOTE})).to_string().contains("unwatched").then_some(())
        });
    });
}

#[test]
fn an_update_of_a_uri_that_two_rows_offer_carries_the_listed_one() {
    let shared = json!({"resources": [{"uri": "file:///readme", "name": "readme"}]});
    let scene = scene_of(Era::Legacy, [("a", shared.clone()), ("b", shared)]);
    let mut view = View::of_all(&scene, PLAIN);
    let of_b = view.uris().into_iter().find(|uri| view.read(uri).unwrap() == "b holds file:///readme").unwrap();
    subscribe(&mut view, Era::Legacy, &of_b);
    assert_eq!(["a__", "b__"].map(|prefix| touch(&mut view, prefix, "file:///readme")), ["unwatched", "watched"]);
    assert_eq!(view.first(UPDATED)["params"]["uri"], of_b);
}

#[test]
fn a_modern_subscription_that_breaks_off_is_opened_again() {
    let (cut, is_cut) = Switch::pair();
    let site = Site::new(move |request, reply| match request.kind() {
        "server/discover" => {
            let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
            let result = json!({"supportedVersions": [mcp::MODERN], "capabilities": capabilities});
            reply.json(200, &mcp::result(request, result));
        }
        "subscriptions/listen" => {
            let is_second = is_cut.is_on();
            let meta = json!({"io.modelcontextprotocol/subscriptionId": request.message["id"]});
            let granted = json!({"_meta": meta, "notifications": request.message["params"]["notifications"]});
            reply.stream();
            reply.event(
                &json!({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": granted}),
            );
            if is_second {
                reply.event(&json!({"jsonrpc": "2.0", "method": UPDATED, "params": {"_meta": meta, "uri": NOTE}}));
                reply.linger();
            } else {
                is_cut.wait();
            }
        }
        _ => mcp::modern(request, reply),
    });
    let scene = scene_at(&site.url(), json!({"protocol": "modern"}));
    let mut view = View::of_one(&scene, PLAIN, "web");
    subscribe(&mut view, Era::Legacy, NOTE);
    cut.set(true);
    assert_eq!(view.first(UPDATED)["params"], json!({"uri": NOTE}));
}

#[test]
fn a_renewed_http_session_is_set_up_before_the_refused_call_is_sent_again() {
    let (restart, restarted) = Switch::pair();
    let site = Site::new(move |request, reply| {
        let session = if restarted.is_on() { "two" } else { "one" };
        let is_setup = ["resources/subscribe", "logging/setLevel"].contains(&request.kind());
        if is_setup && request.header("mcp-session-id") == Some(session) {
            reply.json(200, &mcp::result(request, json!({})));
        } else {
            mcp::with_session(session, request, reply);
        }
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut view = View::of_one(&scene, PLAIN, "web");
    subscribe(&mut view, Era::Legacy, NOTE);
    view.result("logging/setLevel", json!({"level": "debug"}));
    view.result("resources/list", json!({}));
    let announced = view.received("notifications/resources/list_changed").len();
    restart.set(true);
    assert_eq!(view.run("echo", json!({"value": "hi"})), "hi");

    let requests = site.requests();
    let renewed = requests.iter().filter(|request| request.header("mcp-session-id") == Some("two"));
    let before_call: Vec<_> = renewed.map(|request| request.kind()).take_while(|kind| *kind != "tools/call").collect();
    assert!(
        before_call.contains(&"resources/subscribe") && before_call.contains(&"logging/setLevel"),
        "{before_call:?}"
    );
    until("it is announced", || view.received("notifications/resources/list_changed").get(announced).cloned());
}
