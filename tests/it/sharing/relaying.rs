//! A shared row behaves as any other, although its messages take one more hop.

use cordis_mcp::{Arguments, Request, RequestError};
use serde_json::{Value, json};

use super::{Agent, server_pid, shared, starts};
use crate::gateway::client::{Era, failure, text};
use crate::gateway::served::{arrival, both_eras};
use crate::host::kit::{Live, eager, mentions};
use crate::remote::served::{Served, await_state};
use crate::remote::site::Switch;
use crate::remote::{ECHO, mcp, merged, scene_at};
use crate::support::{SharedScene, until};

/// Runs a test for each era of the server, with the option that selects it, and each era of the client.
fn all_eras(modern_option: &[&'static str], test: impl Fn(&[&str], Era)) {
    for options in [&[][..], modern_option] {
        println!("with a server that has the options {options:?}");
        both_eras(|era| test(options, era));
    }
}

#[test]
fn a_client_gets_the_same_answers_as_from_a_server_of_its_own() {
    all_eras(&["--modern"], |options, era| {
        let [own, through_host] = ["client", "user"].map(|scope| {
            let scene = SharedScene::new();
            scene.configure([scene.full_row("s", options, json!({"scope": scope}))]);
            let Agent { mut client, served: _served } = Agent::with(&scene, era, json!({}));
            let result = json!({"content": [{"type": "text", "text": "x", "acme": 1}], "_meta": {"acme/cost": 2}});
            [
                client.greeting(),
                client.ask("tools/list", json!({})),
                client.call("reply", json!({"result": result})),
                client.call("refuse", json!({})),
                client.ask("prompts/list", json!({})),
                client.ask("prompts/get", json!({"name": "greet", "arguments": {"who": "you"}})),
                client.ask("resources/read", json!({"uri": "note://s/one"})),
                client.ask("resources/read", json!({"uri": "note://s/absent"})),
                client.ask("acme/status", json!({"deep": [1]}))["result"]["got"]["deep"].take(),
            ]
        });
        assert_eq!(through_host, own);
    });
}

#[test]
fn progress_and_forms_reach_only_the_client_whose_call_it_is() {
    for options in [&[][..], &["--fault", "modern-only"]] {
        let scene = shared(options, json!({}));
        let [mut asker, mut other] = [(); 2].map(|()| Agent::with(&scene, Era::Legacy, json!({"elicitation": {}})));
        other.server_pid();
        asker.client.ask("tools/call", json!({"name": "sleep", "_meta": {"progressToken": "mine"}}));
        assert_eq!(asker.client.first("notifications/progress")["params"]["progressToken"], "mine");
        let call = asker.client.begin_call("ask", json!({}));
        let form = asker.client.first("elicitation/create");
        assert_eq!(form["params"]["message"], "Who are you?");
        let answer = json!({"action": "accept", "content": {"name": "Ada"}});
        asker.client.send(&json!({"jsonrpc": "2.0", "id": form["id"], "result": answer}));
        mentions(text(&asker.client.wait(&call)), "Ada");
        other.server_pid();
        assert!(
            ["notifications/progress", "elicitation/create"].iter().all(|sent| other.client.received(sent).is_empty())
        );
    }
}

#[test]
fn a_modern_servers_rounds_pass_to_a_modern_client_as_they_are() {
    let scene = shared(&["--fault", "modern-only"], json!({}));
    let mut agent = Agent::with(&scene, Era::Modern, json!({"elicitation": {}}));
    assert_eq!(agent.client.call("ask", json!({}))["result"]["requestState"], "asked");
    assert_eq!(await_state(&scene, "ready")["protocol"], "2026-07-28");
}

#[test]
fn subscriptions_and_changed_lists_reach_each_client_also_after_a_crash() {
    for options in [&[][..], &["--modern"]] {
        let scene = SharedScene::new();
        scene.configure([scene.full_row("s", options, merged(eager(), json!({"scope": "user"})))]);
        let (mut watcher, uri) = (Agent::start(&scene), json!({"uri": "note://s/one"}));
        watcher.client.names();
        watcher.client.ask("resources/subscribe", uri.clone());
        scene.run(&["call", "s.become", r#"{"tools": [{"name": "newer"}]}"#]).exits(0);
        watcher.client.first("notifications/tools/list_changed");
        assert!(watcher.client.names().contains(&"newer".into()));
        scene.run(&["call", "s.exit"]).exits(1).says("exited with status 3");
        until("it is watched again", || {
            (scene.run(&["call", "s.touch", &uri.to_string()]).out == "watched\n").then_some(())
        });
        assert_eq!(watcher.client.first("notifications/resources/updated")["params"], uri);
    }
}

#[test]
fn filters_and_resource_tools_apply_once() {
    let scene = shared(&[], json!({"includeTools": ["e*"], "excludeTools": ["exit"], "resources": true}));
    let own = SharedScene::new();
    own.configure([own.row("s", &[], json!({"includeTools": ["e*"], "excludeTools": ["exit"], "resources": true}))]);
    let listed = scene.run(&["tools", "--json"]).exits(0).hides("warning").names();
    assert_eq!(listed, own.run(&["tools", "--json"]).names());
    scene.run(&["call", "s.exit"]).exits(2);
    assert!(scene.journal("s", "tools/call").is_empty());
}

#[test]
fn a_timeout_stays_a_timeout_and_cancels_the_call() {
    let scene = shared(&[], json!({"toolCallTimeoutMs": 200}));
    let environment = cordis_mcp::Environment::new(scene.path(""), [("HOME", scene.path(""))]);
    let builder = cordis_mcp::builder().environment(environment).config(scene.path("cordis.yml"));
    let live = Live::settled(builder.background_executable(env!("CARGO_BIN_EXE_cordis-mcp")));
    let call = Request::call("mcp__s__sleep", Arguments::new(&json!({"ms": 60_000})).unwrap());
    let Err(RequestError::TimedOut(message)) = live.wait(live.request(call)) else { panic!("it has not timed out") };
    assert_eq!(message, "s: no answer within toolCallTimeoutMs (200 ms)");
    arrival(&scene, "notifications/cancelled", 1);
}

#[test]
fn a_call_is_cancelled_by_its_client_or_with_it() {
    let scene = shared(&[], json!({}));
    let mut agent = Agent::start(&scene);
    let call = agent.client.begin_call("sleep", json!({"ms": 60_000}));
    arrival(&scene, "tools/call", 1);
    agent.client.cancel(&call);
    arrival(&scene, "notifications/cancelled", 1);
    agent.client.begin_call("sleep", json!({"ms": 60_000}));
    arrival(&scene, "tools/call", 2);
    drop(agent);
    arrival(&scene, "notifications/cancelled", 2);
}

#[test]
fn max_concurrent_calls_holds_across_clients_and_takes_one_place_for_each_call() {
    let scene = shared(&[], json!({"maxConcurrentCalls": 1}));
    let (mut one, mut two) = (Agent::start(&scene), Agent::start(&scene));
    two.server_pid();
    let slow = one.client.begin_call("sleep", json!({"ms": 1000}));
    arrival(&scene, "tools/call", 2);
    let queued = two.client.begin_call("echo", json!({"text": "second"}));
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(scene.journal("s", "tools/call").len() == 2 || one.client.response_to(&slow).is_some());
    assert_eq!([text(&one.client.wait(&slow)), text(&two.client.wait(&queued))], ["slept", "second"]);
}

#[test]
fn max_message_bytes_limits_the_servers_messages_and_not_the_hosts() {
    let scene = shared(&["--versioned", "200"], json!({"maxMessageBytes": 8000}));
    let mut agent = Agent::start(&scene);
    assert!(agent.client.names().len() > 200);
    mentions(failure(&agent.client.call("large", json!({"bytes": 9000}))), "maxMessageBytes (8000 bytes)");
}

#[test]
fn the_root_is_the_project_and_never_the_home_folder() {
    let roots_with = |scope: &str, capabilities: Value| {
        let scene = shared(&[], json!({"scope": scope, "roots": true}));
        let mut agent = Agent::with(&scene, Era::Legacy, capabilities);
        let question = r#"{"jsonrpc":"2.0","id":"roots","method":"roots/list"}"#.to_owned() + "\n";
        // The server asks after the call has ended, when it belongs to no client.
        agent.client.call("spawn", json!({"script": format!("sleep 0.2; printf %s '{question}'")}));
        let roots = arrival(&scene, "response", 1)["result"]["roots"].take();
        assert!(agent.client.received("roots/list").is_empty());
        (roots, format!("file://{}", std::fs::canonicalize(scene.path("")).unwrap().display()))
    };
    let (roots, project) = roots_with("project", json!({"roots": {}}));
    assert_eq!(roots, json!([{"uri": project}]));
    assert_eq!(roots_with("user", json!({"roots": {}})).0, json!([]));
}

#[test]
fn what_the_server_writes_to_stderr_is_in_a_verbose_clients_log() {
    let scene = shared(&[], json!({}));
    let mut served = crate::gateway::served::Served::start(&scene, crate::gateway::served::Transport::Stdio, &["-v"]);
    served.connect(Era::Legacy).call("s__write", json!({"stderr": "disk is slow\n"}));
    until("it is logged", || served.log().contains("s on stderr: disk is slow").then_some(()));
    assert_eq!([server_pid(&scene)], starts(&scene)[..]);
}

#[test]
fn a_remote_row_keeps_one_session_and_its_status_shows_an_outage() {
    let (is_down, switch) = Switch::pair();
    let site = crate::remote::site::Site::new(move |request, reply| {
        if is_down.is_on() { reply.send(503, &[], "") } else { mcp::legacy(request, reply) }
    });
    let scene = SharedScene(scene_at(&site.url(), merged(eager(), json!({"scope": "user"}))));
    scene.run(&ECHO).exits(0).prints("hi");
    let mut served = Served::start(&scene);
    served.works();
    switch.set(true);
    for _ in 0..5 {
        served.fails_with("503");
    }
    mentions(await_state(&scene, "retrying")["error"].as_str().unwrap(), "503");
    switch.set(false);
    await_state(&scene, "ready");
    served.works();
    assert_eq!(site.seen("initialize").len(), 1);
}
