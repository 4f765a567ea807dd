//! What `serve` answers from a stored catalogue, and how the server corrects it.

use super::*;
use crate::gateway::client::{failure, initialize};
use crate::gateway::served::every_way;

#[test]
fn the_lists_are_answered_before_the_server_starts_and_a_call_waits_for_it() {
    for server_options in ["", "--modern"] {
        every_way(|transport, era| {
            let scene = scene_with(json!({}));
            scene.write("s.options", server_options);
            scene.run(&["tools"]).exits(0);
            hold(&scene, "s");
            let mut served = Served::start(&scene, transport, &[]);
            let mut client = served.connect(era);
            assert!(has(&client.names(), "s__echo"));
            assert_eq!(prompts(&mut client), ["s__greet"]);
            assert_eq!(client.ask("resources/list", json!({}))["result"]["resources"][0]["uri"], "note://s/one");
            let call = client.begin_call("s__echo", json!({"text": "hi"}));
            assert_eq!(status(&scene)["state"], "starting");
            release(&scene, "s");
            assert_eq!(text(&client.wait(&call)), "hi");
        });
    }
}

#[test]
fn one_server_is_described_as_it_was_but_for_lists_that_can_change() {
    for era in [Era::Legacy, Era::Modern] {
        let scene = scene_with(json!({}));
        let capabilities = json!({"capabilities": {"tools": {}, "prompts": {}}});
        let era_option = if era == Era::Modern { "--modern" } else { "" };
        scene.write("s.options", format!("--script\n{capabilities}\n{era_option}"));
        scene.run(&["status"]).exits(0);
        hold(&scene, "s");
        let mut served = Served::start(&scene, Transport::Stdio, &["s"]);
        let mut client = served.connect(era);
        let greeting = match era {
            Era::Legacy => client.wait(&"hello".into()),
            Era::Modern => client.ask("server/discover", json!({})),
        };
        assert_eq!(greeting["result"]["instructions"], "Ask s politely.");
        let changing = json!({"listChanged": true});
        assert_eq!(greeting["result"]["capabilities"], json!({"tools": changing, "prompts": changing}));
        let listed = client.ask("prompts/list", json!({}))["result"].take();
        assert_eq!(listed["prompts"][0]["name"], "greet");
        assert_eq!(listed["resultType"] == "complete" && listed["ttlMs"] == 0, era == Era::Modern, "{listed}");
        assert_eq!(client.ask("resources/list", json!({}))["error"]["code"], -32601);
    }
}

#[test]
fn differences_are_announced_and_a_call_is_checked_against_the_real_list() {
    for (options, prefix) in [(&[][..], "s__"), (&["s"], "")] {
        let scene = scene_with(json!({}));
        script(&scene, json!({"tools": [tool("gone"), tool("moved")]}));
        scene.run(&["tools"]).exits(0);
        script(&scene, json!({"tools": [tool("moved"), tool("new")], "prompts": [{"name": "later"}]}));
        hold(&scene, "s");
        let (_served, mut client) = serve(&scene, options);
        assert!(has(&client.names(), &format!("{prefix}gone")));
        assert_eq!(prompts(&mut client).len(), 1);
        let gone = client.begin_call(&format!("{prefix}gone"), json!({}));
        let moved = client.begin_call(&format!("{prefix}moved"), json!({}));
        let new = client.begin_call(&format!("{prefix}new"), json!({}));
        client.ask("ping", json!({}));
        release(&scene, "s");
        assert!(failure(&client.wait(&gone)).contains("no longer has the tool"));
        assert_eq!(text(&client.wait(&moved)), "ran moved");
        assert_eq!(text(&client.wait(&new)), "ran new");
        client.first(TOOLS_CHANGED);
        client.first(PROMPTS_CHANGED);
        assert!(!has(&client.names(), &format!("{prefix}gone")));
        assert_eq!(prompts(&mut client).len(), 2);
        assert_eq!(scene.journal("s", "tools/call").len(), 2);
    }
}

#[test]
fn a_server_that_cannot_start_keeps_its_lists_and_its_calls_tell_the_cause() {
    let scene = scene_with(json!({"reconnect": {"maxAttempts": 0}}));
    scene.run(&["tools"]).exits(0);
    scene.write("s.broken", "");
    scene.run(&["status"]).exits(1).says("no database");
    assert!(scene.run(&["tools", "--json"]).names().is_empty());
    let (_served, mut client) = serve(&scene, &["s"]);
    assert!(failure(&client.call("echo", json!({}))).contains("no database"));
    await_state(&scene, "failed");
    assert!(has(&client.names(), "echo"));
    assert_eq!(prompts(&mut client), ["greet"]);
    assert!(failure(&client.call("echo", json!({}))).contains("no database"));
}

#[test]
fn an_essential_row_fails_the_host_despite_its_catalogue() {
    let scene = scene_with(json!({"failOnStartupError": true, "start": "lazy"}));
    store_for_client(&scene);
    scene.write("s.broken", "");
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    assert_eq!(served.child.exit_code(), Some(2));
}

#[test]
fn a_lazy_row_is_woken_only_by_use_and_keeps_the_log_level() {
    let scene = scene_with(json!({"start": "lazy", "roots": true}));
    let mut dependent = row(&scene, "t", json!({}));
    dependent["inject"] = json!(["s"]);
    store_for_client(&scene);
    scene.configure([row(&scene, "s", json!({"start": "lazy", "roots": true})), dependent]);
    let (_served, mut client) = serve(&scene, &[]);
    assert!(has(&client.names(), "s__echo") && has(&prompts(&mut client), "s__greet"));
    client.notify("notifications/roots/list_changed", json!({}));
    assert_eq!(client.ask("logging/setLevel", json!({"level": "debug"}))["result"], json!({}));
    client.ask("resources/templates/list", json!({}));
    pid(&mut client, "t__pid");
    scene.run(&["status", "--attach"]).exits(0).says("sleeping");
    assert_eq!(starts(&scene), 1);
    assert_eq!(text(&client.call("s__say", json!({"level": "debug", "text": "hi"}))), "said");
    assert_eq!((starts(&scene), status(&scene)["restarts"].as_u64()), (2, Some(0)));
}

#[test]
fn a_lazy_row_is_asked_once_by_each_kind_of_client() {
    let scene = scene_with(json!({"start": "lazy"}));
    scene.run(&["tools"]).exits(0);
    store_for_client(&scene);
    assert_eq!(starts(&scene), 2);

    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let _client = served.connect_with(Era::Legacy, json!({"sampling": {}}));
    await_state(&scene, "ready");
    assert_eq!(scene.journal("s", "initialize")[2]["message"]["params"]["capabilities"], json!({"sampling": {}}));
}

#[test]
fn tools_replaces_what_was_stored_for_clients() {
    let scene = scene_with(json!({"start": "lazy"}));
    store_for_client(&scene);
    script(&scene, json!({"tools": [tool("new")]}));
    scene.run(&["tools"]).exits(0);
    hold(&scene, "s");
    assert!(has(&serve(&scene, &[]).1.names(), "s__new"));
}

#[test]
fn what_a_call_has_made_the_server_list_is_not_stored() {
    let scene = scene_with(json!({}));
    let (mut served, mut client) = serve(&scene, &[]);
    until("it is stored", || cached_files(&scene).pop());
    client.call("s__become", json!({"tools": [tool("unlocked")]}));
    assert!(has(&client.names(), "s__unlocked"));
    client.hang_up(&Value::Null);
    served.child.exit_code();
    hold(&scene, "s");
    assert!(!has(&serve(&scene, &[]).1.names(), "s__unlocked"));
}

#[test]
fn a_row_without_a_catalogue_does_not_hold_back_the_others() {
    let scene = scene_with(json!({}));
    scene.run(&["tools"]).exits(0);
    scene.configure([row(&scene, "s", json!({})), row(&scene, "new", json!({}))]);
    hold(&scene, "new");
    let (_served, mut client) = serve(&scene, &[]);
    assert!(has(&client.names(), "s__echo"));
    release(&scene, "new");
    client.first(TOOLS_CHANGED);
    assert!(has(&client.names(), "new__echo"));
}

#[test]
fn an_agent_that_does_not_wait_gets_the_tools_that_there_are() {
    let scene = Scene::new();
    scene.configure([row(&scene, "s", json!({})), row(&scene, "slow", json!({}))]);
    hold(&scene, "slow");
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    // This client has no handshake of its own.
    let mut client = served.connect(Era::Modern);
    let mut hello = initialize("2025-11-25", &json!({}));
    hello["params"]["clientInfo"]["name"] = "codex-mcp-client".into();
    client.send(&hello);
    client.wait(&"hello".into());
    // The slow server starts well before a patient client would have stopped waiting for it.
    let hold = scene.path("slow.hold");
    let id = client.begin("tools/list", json!({}));
    await_state(&scene, "ready");
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(4));
        let _ = fs::remove_file(hold);
    });
    let listed = client.wait(&id).to_string();
    assert!(listed.contains("s__echo") && !listed.contains("slow__echo"), "{listed}");
}
