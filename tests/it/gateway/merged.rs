//! The view of all servers: their prompts, resources, templates, completions and instructions as those of one.

use serde_json::{Value, json};

use super::client::{Era, Profile};
use super::served::{Transport, both_eras};
use super::view::{PLAIN, View, Way, every_pairing, new_scene, row, scene_of};
use crate::support::until;

const LISTS: [&str; 3] = ["prompts/list", "resources/list", "resources/templates/list"];

fn resource(uri: &str) -> Value {
    json!({"uri": uri, "name": "note"})
}

fn link(uri: &str) -> Value {
    json!({"result": {"content": [{"type": "resource_link", "uri": uri, "name": "made"}]}})
}

fn tool(name: &str, mut fields: Value) -> Value {
    fields["name"] = name.into();
    if fields.get("inputSchema").is_none() {
        fields["inputSchema"] = json!({"type": "object"});
    }
    fields
}

#[track_caller]
fn definition(view: &mut View, name: &str) -> Value {
    view.list("tools/list", "tools").into_iter().find(|tool| tool["name"] == name).unwrap()
}

#[test]
fn prompts_resources_templates_and_completions_are_merged() {
    every_pairing(|way, of_server| {
        let plain = json!({"capabilities": {"tools": {}}});
        let scene = scene_of(of_server, [("b", json!({})), ("plain", plain), ("a", json!({}))]);
        let mut view = View::of_all(&scene, way);
        let offered = view.greeting()["result"]["capabilities"].take();
        assert!(["prompts", "resources", "completions"].iter().all(|key| offered.get(key).is_some()), "{offered}");

        assert_eq!(view.prompts(), ["a__greet", "b__greet"]);
        assert_eq!(view.uris(), ["note://a/one", "note://b/one"]);
        assert_eq!(view.templates(), ["item://a/{id}", "item://b/{id}"]);
        assert_eq!(view.greet("b__greet"), "b greets Ada");
        assert_eq!(view.read("note://a/one").unwrap(), "a holds note://a/one");
        assert_eq!(view.read("item://b/7").unwrap(), "b holds item://b/7");
        assert_eq!(view.complete(json!({"type": "ref/prompt", "name": "b__greet"})), json!(["b greet A"]));
        assert_eq!(
            view.complete(json!({"type": "ref/resource", "uri": "item://a/{id}"})),
            json!(["a item://a/{id} A"])
        );
        assert_eq!(view.error("prompts/get", json!({"name": "c__greet"}))["code"], -32602);
        assert_eq!(view.error("prompts/get", json!({"name": "a__greet"}))["data"], json!({"prompt": "greet"}));
        assert!(LISTS.iter().all(|method| scene.journal("plain", method).is_empty()));
    });
}

#[test]
fn instructions_stand_under_their_servers_names_and_name_the_rows_that_are_down() {
    let scene = new_scene();
    scene.configure([
        row(&scene, "maps", Era::Legacy, json!({"instructions": "Zoom first."}), json!({})),
        row(
            &scene,
            "mail",
            Era::Modern,
            json!({"instructions": "Never send twice. Ever."}),
            json!({"maxInstructionBytes": 17}),
        ),
        scene.row("ledger", &["--fault", "stillborn"], json!({})),
    ]);
    let greeting = View::of_all(&scene, Way { era: Era::Modern, ..PLAIN }).greeting();
    let said = greeting["result"]["instructions"].as_str().unwrap();
    assert!(said.contains("maps\n\nZoom first.") && said.contains("mail\n\nNever send twice."), "{said}");
    assert!(said.contains("ledger") && !said.contains("Ever"), "{said}");
}

#[test]
fn a_uri_that_two_rows_offer_gets_one_of_its_own_for_each() {
    let shared =
        json!({"resources": [resource("file:///readme")], "templates": [{"uriTemplate": "db://{key}", "name": "row"}]});
    let scene = scene_of(Era::Legacy, [("a", shared.clone()), ("b", shared)]);
    let mut view = View::of_all(&scene, PLAIN);
    let texts: Vec<_> = view.uris().iter().map(|uri| view.read(uri).unwrap()).collect();
    assert_eq!(
        texts,
        ["a holds file:///readme", "a holds note://a/one", "b holds file:///readme", "b holds note://b/one"]
    );
    let expanded: Vec<_> =
        view.templates().iter().filter_map(|uri| Some(format!("{}7", uri.strip_suffix("{key}")?))).collect();
    assert_eq!(
        Vec::from_iter(expanded.iter().map(|uri| view.read(uri).unwrap())),
        ["a holds db://7", "b holds db://7"]
    );
    assert_eq!([view.read("file:///readme"), view.read("db://7")], [None, None], "neither row is guessed");
}

#[test]
fn a_read_follows_a_link_to_the_row_that_gave_it() {
    let scene = scene_of(Era::Legacy, [("a", json!({})), ("b", json!({}))]);
    let mut view = View::of_all(&scene, PLAIN);
    let [first, second] = ["b__reply", "a__reply"]
        .map(|tool| view.call(tool, link("made://report"))["result"]["content"][0]["uri"].as_str().unwrap().to_owned());
    assert_eq!(first, "made://report");
    assert_eq!(view.read(&first).unwrap(), "b holds made://report");
    assert_eq!(view.read(&second).unwrap(), "a holds made://report");
}

#[test]
fn a_link_cannot_take_over_a_uri_that_another_row_has_a_template_for() {
    let scene = scene_of(Era::Legacy, [("a", json!({})), ("b", json!({}))]);
    let mut view = View::of_all(&scene, PLAIN);
    view.call("a__reply", link("item://b/7"));
    assert_eq!(view.read("item://b/7").unwrap(), "b holds item://b/7");
}

#[test]
fn a_uri_in_structured_content_or_meta_can_be_read() {
    let scene = scene_of(Era::Legacy, [("a", json!({})), ("b", json!({}))]);
    let mut view = View::of_all(&scene, PLAIN);
    let result = json!({"content": [], "structuredContent": {"uri": "made://data"}, "_meta": {"ui": {"resourceUri": "ui://new"}}});
    view.call("b__reply", json!({"result": result}));
    for uri in ["made://data", "ui://new"] {
        assert_eq!(view.read(uri).unwrap(), format!("b holds {uri}"));
    }
}

#[test]
fn a_read_never_goes_to_another_row() {
    let scene = new_scene();
    let stays_down = json!({"reconnect": {"enabled": false}});
    scene.configure(["a", "b"].map(|name| row(&scene, name, Era::Legacy, json!({}), stays_down.clone())));
    let mut view = View::of_all(&scene, PLAIN);
    assert_eq!(view.error("resources/read", json!({"uri": "made://unnamed"}))["code"], -32002);
    view.call("a__reply", link("made://private"));
    view.call("a__exit", json!({}));
    assert_eq!(["made://private", "note://a/one", "item://a/7"].map(|uri| view.read(uri)), [None, None, None]);
    assert!(scene.journal("b", "resources/read").is_empty());
}

#[test]
fn all_pages_are_listed_and_fetched_again_only_after_a_change() {
    both_eras(|of_server| {
        let many: Vec<_> = (0..50).map(|number| resource(&format!("page://{number}"))).collect();
        let scene = scene_of(of_server, [("s", json!({"resources": many}))]);
        let mut view = View::of_all(&scene, PLAIN);
        assert_eq!(view.uris().len(), 51);
        // A modern server's acknowledgement may come late, and then causes one more fetch.
        view.uris();
        let fetched = scene.journal("s", "resources/list").len();
        assert_eq!((view.uris().len(), scene.journal("s", "resources/list").len()), (51, fetched));

        view.run("s__become", json!({"resources": [resource("new://1")], "prompts": [{"name": "new"}]}));
        assert_eq!([view.uris(), view.prompts()], [["new://1", "note://s/one"], ["s__greet", "s__new"]]);
        view.first("notifications/resources/list_changed");
        view.first("notifications/prompts/list_changed");
    });
}

#[test]
fn a_list_whose_changes_are_not_announced_is_fetched_anew() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({"capabilities": {"tools": {}, "prompts": {}}}))]);
        let mut view = View::of_all(&scene, PLAIN);
        assert_eq!(view.prompts(), ["s__greet"]);
        view.run("s__become", json!({"prompts": [{"name": "new"}], "quietly": true}));
        assert_eq!(view.prompts(), ["s__greet", "s__new"]);
    });
}

#[test]
fn a_modern_list_is_fetched_anew_once_it_has_expired() {
    let scene = scene_of(Era::Modern, [("s", json!({"ttlMs": 0}))]);
    let mut view = View::of_all(&scene, PLAIN);
    assert_eq!(view.prompts(), ["s__greet"]);
    view.run("s__become", json!({"prompts": [{"name": "new"}], "quietly": true}));
    until("the list has expired", || (view.prompts().len() == 2).then_some(()));
}

#[test]
fn a_restart_is_announced_and_brings_the_new_servers_lists() {
    both_eras(|of_server| {
        let scene = scene_of(of_server, [("s", json!({}))]);
        let mut view = View::of_all(&scene, PLAIN);
        view.run("s__become", json!({"prompts": [{"name": "passing"}], "quietly": true}));
        assert_eq!(view.prompts(), ["s__greet", "s__passing"]);
        let announced = view.received("notifications/prompts/list_changed").len();
        view.crash("s__");
        until("it is announced", || view.received("notifications/prompts/list_changed").get(announced).cloned());
        assert_eq!(view.prompts(), ["s__greet"]);
    });
}

#[test]
fn a_list_that_fails_is_endless_or_is_too_large_costs_nothing_else() {
    let large = json!([{"uri": "large://1", "name": "x".repeat(9000)}]);
    for (script, cause) in [
        (json!({"failing": ["resources/list"]}), "The database is away"),
        (json!({"endless": ["resources/list"]}), "more than 1000 pages"),
        (json!({"resources": large}), "maxMessageBytes"),
    ] {
        let scene = new_scene();
        let limit = if script.get("resources").is_some() { json!({"maxMessageBytes": 8000}) } else { json!({}) };
        scene.configure([
            row(&scene, "odd", Era::Legacy, script, limit),
            row(&scene, "s", Era::Legacy, json!({}), json!({})),
        ]);
        let mut view = View::of_all(&scene, PLAIN);
        let pid = view.run("odd__pid", json!({}));
        assert_eq!(view.uris(), ["note://s/one"]);
        until(cause, || view.served.log().contains(cause).then_some(()));
        assert_eq!(
            [view.prompts(), view.templates()],
            [["odd__greet", "s__greet"], ["item://odd/{id}", "item://s/{id}"]]
        );
        assert_eq!(view.run("odd__pid", json!({})), pid);
    }
}

#[test]
fn a_failed_fetch_keeps_the_old_list_and_is_repeated_after_a_pause() {
    let scene = scene_of(Era::Legacy, [("s", json!({}))]);
    let mut view = View::of_all(&scene, PLAIN);
    assert_eq!(view.prompts(), ["s__greet"]);
    view.run("s__become", json!({"failing": ["prompts/list"], "prompts": [{"name": "new"}]}));
    (0..50).for_each(|_| assert_eq!(view.prompts(), ["s__greet"]));
    assert!(scene.journal("s", "prompts/list").len() < 10);
    view.run("s__become", json!({"failing": [], "quietly": true}));
    until("it is fetched again", || (view.prompts() == ["s__greet", "s__new"]).then_some(()));
}

#[test]
fn a_list_that_has_timed_out_is_fetched_in_the_background_and_then_announced() {
    let scene = new_scene();
    let script = json!({"ignored": ["prompts/list"]});
    scene.configure([row(&scene, "s", Era::Legacy, script, json!({"startupTimeoutMs": 3000}))]);
    let mut view = View::of_all(&scene, PLAIN);
    assert!(view.prompts().is_empty());
    let announced = view.received("notifications/prompts/list_changed").len();
    view.run("s__become", json!({"ignored": [], "quietly": true}));
    until("it is fetched again", || (view.prompts() == ["s__greet"]).then_some(()));
    until("it is announced", || view.received("notifications/prompts/list_changed").get(announced).cloned());
}

#[test]
fn a_method_that_a_server_lacks_means_that_it_has_nothing_to_give() {
    let scene = scene_of(Era::Legacy, [("s", json!({"lacking": ["resources/templates/list", "completion/complete"]}))]);
    let mut view = View::of_all(&scene, PLAIN);
    assert!(view.templates().is_empty() && view.uris() == ["note://s/one"]);
    assert_eq!(view.complete(json!({"type": "ref/prompt", "name": "s__greet"})), json!([]));
    assert!(!view.served.log().contains("cannot list"));
}

#[test]
fn odd_definitions_are_repaired_or_left_out_and_the_rest_is_listed() {
    let broken = json!({"type": "object", "properties": {"n": {"$ref": "#/$defs/Gone"}}});
    let script = json!({
        "tools": [
            tool("hints", json!({"annotations": {"readOnlyHint": null, "openWorldHint": false}})),
            tool("union", json!({"inputSchema": {"anyOf": [{"required": ["a"]}]}})),
            tool("broken", json!({"outputSchema": broken})),
        ],
        "prompts": [7, {"title": "No name"}, {"name": "nulls", "description": null}, {"name": "greet", "title": "Again"}],
        "resources": [{"name": "no URI"}, {"uri": "note://sized", "name": "note", "size": "large"}],
    });
    let scene = scene_of(Era::Legacy, [("odd", script)]);
    let mut view = View::of_all(&scene, PLAIN);
    assert_eq!(definition(&mut view, "odd__hints")["annotations"], json!({"openWorldHint": false}));
    assert_eq!(
        definition(&mut view, "odd__union")["inputSchema"],
        json!({"type": "object", "anyOf": [{"required": ["a"]}]})
    );
    assert!(!definition(&mut view, "odd__broken").to_string().contains("Gone"));
    let greet = json!({"name": "odd__greet", "arguments": [{"name": "who", "required": true}]});
    assert_eq!(view.list("prompts/list", "prompts"), [greet, json!({"name": "odd__nulls"})]);
    assert_eq!(view.list("resources/list", "resources"), [resource("note://odd/one"), resource("note://sized")]);
    until("it warns", || view.served.log().contains("left out: 3").then_some(()));
}

#[test]
fn an_older_client_gets_only_what_its_revision_has() {
    let array = json!({"type": "array", "items": {"type": "string"}});
    let scene = scene_of(Era::Modern, [("s", json!({"tools": [tool("reply-list", json!({"outputSchema": array}))]}))]);
    let list = json!({"result": {"content": [], "structuredContent": ["a"]}});
    for (name, prefix) in [(None, "s__"), (Some("s"), "")] {
        let tool = format!("{prefix}reply-list");
        let mut view = View::open(&scene, PLAIN, name, Profile::default());
        assert_eq!(definition(&mut view, &tool)["outputSchema"]["properties"], json!({"result": array}));
        assert_eq!(view.call(&tool, list.clone())["result"]["structuredContent"], json!({"result": ["a"]}));

        let mut view = View::open(&scene, Way { era: Era::Modern, ..PLAIN }, name, Profile::default());
        assert_eq!(definition(&mut view, &tool)["outputSchema"], array);
        assert_eq!(view.call(&tool, list.clone())["result"]["structuredContent"], json!(["a"]));

        let mut view = View::open(&scene, PLAIN, name, Profile { revision: "2025-03-26", ..Profile::default() });
        assert!(view.run(&format!("{prefix}reply"), link("notes://report")).contains("notes://report"));
    }
}

#[test]
fn each_apps_view_is_read_from_the_row_of_its_tool() {
    let app = json!({"tools": [
        tool("show", json!({"_meta": {"ui": {"resourceUri": "ui://orders/view"}}})),
        tool("confirm", json!({"_meta": {"ui": {"visibility": ["app"]}}})),
    ]});
    let scene = scene_of(Era::Legacy, [("a", app.clone()), ("b", app)]);
    let capabilities =
        json!({"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}});
    let mut view = View::open(&scene, PLAIN, None, Profile { capabilities, ..Profile::default() });
    for name in ["a", "b"] {
        let shown = definition(&mut view, &format!("{name}__show"));
        let uri = shown["_meta"]["ui"]["resourceUri"].as_str().unwrap();
        assert!(uri.starts_with("ui://"), "{uri}");
        assert_eq!(view.read(uri).unwrap(), format!("{name} holds ui://orders/view"));
    }
    assert!(view.names().contains(&"a__confirm".into()));

    let mut without_apps = View::of_all(&scene, Way { transport: Transport::Http, ..PLAIN });
    let names = without_apps.names();
    assert!(names.contains(&"a__show".into()) && !names.contains(&"a__confirm".into()), "{names:?}");
}
