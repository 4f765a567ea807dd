//! `--only`, `--except` and `--read-only`.

use std::fs;

use serde_json::{Value, json};

use super::client::{Era, Profile, failure};
use super::driven::{Driven, able, form};
use super::served::{Served, Transport, every_way};
use super::view::{PLAIN, View, Way, new_scene, row, scene_of};
use crate::support::{Scene, until};

const HTTP: Way = Way { transport: Transport::Http, era: Era::Legacy };

pub fn tool(name: &str, is_read_only: bool) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": is_read_only}})
}

fn open(scene: &Scene, way: Way, name: Option<&str>, options: &[&str]) -> View {
    View::open_with(scene, way, name, Profile::default(), options)
}

fn two_rows() -> Scene {
    scene_of(Era::Legacy, [("a", json!({})), ("b", json!({}))])
}

#[test]
fn globs_match_the_names_that_the_view_lists() {
    every_way(|transport, era| {
        let scene = two_rows();
        for (name, prefix) in [(None, "a__"), (Some("a"), "")] {
            let [some, pid] = ["e*", "pid"].map(|glob| format!("{prefix}{glob}"));
            let mut view =
                open(&scene, Way { transport, era }, name, &["--only", &some, "--only", &pid, "--except", "*exit"]);
            assert_eq!(view.names(), [format!("{prefix}echo"), pid]);
            assert_eq!(view.run(&format!("{prefix}echo"), json!({"text": "hi"})), "hi");
            assert_eq!(view.call(&format!("{prefix}exit"), json!({}))["error"]["code"], -32602);
            assert!(view.prompts().is_empty());
        }
    });
}

#[test]
fn an_exclusion_that_names_its_server_also_holds_in_that_servers_view() {
    let scene = scene_of(Era::Legacy, [("s", json!({"tools": [tool("odd.name", false)]}))]);
    let options = ["--except", "s__echo", "--except", "s__odd.name", "--except", "sa*"];
    let names = open(&scene, HTTP, Some("s"), &options).names();
    assert!(names.contains(&"pid".into()) && !names.iter().any(|name| ["echo", "odd.name", "say"].contains(&&**name)));
    assert!(!open(&scene, HTTP, None, &options).names().iter().any(|name| name.contains("odd")));
}

#[test]
fn a_bad_glob_is_refused_and_one_that_matches_nothing_is_logged() {
    let scene = two_rows();
    scene.run(&["serve", "--only", "[a"]).exits(2).says("[a");
    scene.run(&["serve", "--except", ""]).exits(2).says("empty");
    let view = open(&scene, PLAIN, None, &["--except", "a__greet", "--except", "a__echo", "--except", "echo"]);
    until("the glob is logged", || view.served.log().contains("the glob echo matches no").then_some(()));
    assert!(!view.served.log().contains("the glob a__"));
}

#[test]
fn a_row_with_nothing_left_offers_nothing_else_either() {
    every_way(|transport, era| {
        let (scene, way) = (two_rows(), Way { transport, era });
        // No glob rules the row out by its name, so only its lists can.
        let mut all = open(&scene, way, None, &["--only", "a__echo", "--only", "*__absent"]);
        all.names();
        assert_eq!((all.uris(), all.templates()), (vec!["note://a/one".into()], vec!["item://a/{id}".into()]));
        all.greeting();
        assert!(!all.transcript().contains("Ask b"));
        for uri in ["note://b/one", "item://b/1", "cordis://row/b/note://b/one", "cordis://row/row-b/note://b/one"] {
            assert_eq!(all.read(uri), None);
            all.error("completion/complete", json!({"ref": {"type": "ref/resource", "uri": uri}}));
        }
        assert!(all.read("note://a/one").is_some());

        let mut one = open(&scene, way, Some("b"), &["--only", "absent"]);
        assert_eq!(one.greeting()["result"]["instructions"], Value::Null);
        assert!(
            one.names().is_empty() && one.prompts().is_empty() && one.uris().is_empty() && one.templates().is_empty()
        );
        assert_eq!(one.read("note://b/one"), None);
        assert_eq!(one.error("acme/status", json!({}))["code"], -32601);
        one.notify("acme/hint", json!({}));
        if era == Era::Legacy {
            one.error("resources/subscribe", json!({"uri": "note://b/one"}));
        } else {
            let id = one.listen(json!({"resourceSubscriptions": ["note://b/one"]}));
            assert_eq!(one.acknowledgement(&id)["resourceSubscriptions"], json!([]));
        }
        for method in ["resources/read", "resources/subscribe", "completion/complete", "acme/status", "acme/hint"] {
            assert!(scene.journal("b", method).is_empty(), "{method}");
        }
    });
}

#[test]
fn one_prompt_keeps_its_row() {
    let scene = scene_of(Era::Legacy, [("s", json!({"prompts": [{"name": "other"}]}))]);
    let mut view = open(&scene, PLAIN, Some("s"), &["--only", "greet"]);
    assert_eq!(view.greeting()["result"]["instructions"], "Ask s politely.");
    assert_eq!(view.prompts(), ["greet"]);
    assert_eq!(view.greet("greet"), "s greets Ada");
    assert_eq!(view.complete(json!({"type": "ref/prompt", "name": "greet"})), json!(["s greet A"]));
    assert!(view.names().is_empty() && view.read("note://s/one").is_some());
    view.result("acme/status", json!({}));
}

#[test]
fn a_row_that_has_only_resources_goes_by_its_name() {
    let scene = new_scene();
    let only_resources = json!({"capabilities": {"resources": {}}, "lacking": ["tools/list", "prompts/list"]});
    scene.configure([row(&scene, "docs", Era::Legacy, only_resources, json!({}))]);
    let cases = [
        ("--except", "a__*", true),
        ("--only", "docs__*", true),
        ("--only", "a__*", false),
        ("--except", "docs__*", false),
    ];
    for (option, glob, is_kept) in cases {
        assert_eq!(open(&scene, PLAIN, None, &[option, glob]).uris().len(), usize::from(is_kept), "{option} {glob}");
    }
}

#[test]
fn a_uri_stays_as_it_is_if_only_a_hidden_row_has_it_too() {
    let script = json!({"resources": [{"uri": "note://both", "name": "both"}]});
    let scene = scene_of(Era::Legacy, [("a", script.clone()), ("b", script)]);
    let mut view = open(&scene, PLAIN, None, &["--except", "b__*"]);
    assert_eq!(view.uris(), ["note://a/one", "note://both"]);
    assert_eq!(view.read("note://both").unwrap(), "a holds note://both");
}

#[test]
fn a_hidden_row_that_is_down_is_not_named() {
    let scene = new_scene();
    let broken = |name| row(&scene, name, Era::Legacy, json!({}), json!({"command": "/no/such/server"}));
    scene.configure([broken("shown"), broken("hidden")]);
    let mut view = open(&scene, Way { era: Era::Modern, ..HTTP }, None, &["--only", "shown__echo"]);
    view.names();
    assert!(view.greeting()["result"]["instructions"].as_str().unwrap().contains("shown"));
    assert!(!view.transcript().contains("hidden"));
    assert!(view.call("shown__echo", json!({})).to_string().contains("/no/such/server"));
    assert!(!view.call("hidden__echo", json!({})).to_string().contains("/no/such/server"));
}

#[test]
fn only_changes_to_what_is_kept_are_announced() {
    let scene = scene_of(Era::Legacy, [("s", json!({}))]);
    let mut view = open(&scene, PLAIN, Some("s"), &["--except", "secret*"]);
    view.names();
    view.prompts();
    let counts = |view: &View| {
        ["tools", "prompts"].map(|list| view.received(&format!("notifications/{list}/list_changed")).len())
    };
    // This answer comes after any announcement of the first lists.
    view.run("echo", json!({}));
    let before = counts(&view);
    view.run("become", json!({"tools": [tool("secret", false)], "prompts": [{"name": "secret"}]}));
    until("the tools are fetched", || scene.run(&["tools", "--attach"]).out.contains("secret").then_some(()));
    view.prompts();
    view.run("echo", json!({}));
    assert_eq!(counts(&view), before);
    view.run("become", json!({"tools": [tool("open", false)], "prompts": [{"name": "open"}]}));
    until("both are announced", || counts(&view).iter().zip(before).all(|(now, before)| *now > before).then_some(()));
}

#[test]
fn a_hidden_server_cannot_reach_the_only_client() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let mut served = Served::start(&server.scene, Transport::Stdio, &["s", "--only", "absent"]);
    let mut client = served.connect_with(Era::Legacy, able());
    client.names();
    server.notify("notifications/message", json!({"level": "error", "data": "hello"}));
    server.notify("acme/news", json!({}));
    assert_eq!(server.ask_in_vain("elicitation/create", form())["result"], json!({"action": "cancel"}));
    client.ask("ping", json!({}));
    for method in ["notifications/message", "acme/news", "elicitation/create"] {
        assert!(client.received(method).is_empty(), "{method}");
    }
}

#[test]
fn read_only_goes_by_the_live_definition_and_not_by_the_stored_one() {
    let scene = new_scene();
    let script = scene.write("script.json", json!({"tools": [tool("look", true), tool("peek", true)]}));
    let mut lazy = scene.full_row("s", &[], json!({"start": "lazy"}));
    let command = lazy["config"]["command"].take();
    let mut args = vec![json!("-c"), json!(r#"exec "$@" --script "$(cat "$0")""#), json!(script), command];
    args.append(lazy["config"]["args"].as_array_mut().unwrap());
    lazy["config"]["command"] = "sh".into();
    lazy["config"]["args"] = args.into();
    scene.configure([lazy]);
    scene.run(&["tools"]).exits(0);
    fs::write(script, json!({"tools": [tool("look", false), tool("peek", true)]}).to_string()).unwrap();

    let mut view = open(&scene, HTTP, None, &["--read-only"]);
    let (listed, starts) = (view.names(), scene.journal("s", "start").len());
    assert_eq!((listed, starts), (vec!["s__look".to_owned(), "s__peek".into()], 1));
    assert!(failure(&view.call("s__look", json!({}))).contains("read-only"));
    assert!(scene.journal("s", "tools/call").is_empty());
    assert_eq!(view.run("s__peek", json!({})), "ran peek");
    assert_eq!(view.names(), ["s__peek"]);
}

#[test]
fn read_only_passes_no_unknown_method() {
    let scene = scene_of(Era::Legacy, [("s", json!({"tools": [tool("look", true)]}))]);
    let mut view = open(&scene, PLAIN, Some("s"), &["--read-only"]);
    assert_eq!(view.error("acme/status", json!({}))["code"], -32601);
    assert!(view.read("note://s/one").is_some());
    assert_eq!(view.prompts(), ["greet"]);
}
