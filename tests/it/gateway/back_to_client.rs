//! What a server learns of its client, and what it sends back to that client and no other.

use serde_json::{Value, json};

use super::client::{Client, Era, failure, text};
use super::driven::{Asking, Driven, able, every_pairing, filled_form, form, sample, sampling};
use super::served::{Served, both_eras};
use crate::support::Running;
use crate::support::until;

const SAMPLE: &str = "sampling/createMessage";
const ELICIT: &str = "elicitation/create";
const ROOTS: &str = "roots/list";
const LOG: &str = "notifications/message";
const COMPLETE: &str = "notifications/elicitation/complete";
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";

fn visit() -> Value {
    json!({"mode": "url", "message": "Sign in", "url": "https://example.com/in", "elicitationId": "e1"})
}

/// A gateway over HTTP with a client of this era, and a legacy one that listens on its session's stream.
fn shared(server: &Driven, era: Era) -> (Served, Client, Client) {
    let mut served = Served::http(&server.scene, &[]);
    let mut caller = served.connect_with(era, able());
    let mut bystander = served.connect_with(Era::Legacy, able());
    caller.names();
    bystander.subscribe();
    (served, caller, bystander)
}

#[track_caller]
fn assert_undisturbed(client: &Client) {
    for method in [SAMPLE, ELICIT, ROOTS, LOG, COMPLETE] {
        assert_eq!(client.received(method), [] as [Value; 0]);
    }
}

/// Asks for sampling, both kinds of elicitation and roots, each in a scene of its own.
fn each_question(test: impl Fn(&str, Value, Value)) {
    test(SAMPLE, sampling(), sample());
    test(ELICIT, form(), filled_form());
    test(ELICIT, visit(), json!({"action": "accept"}));
    test(ROOTS, json!({}), json!({"roots": [{"uri": "file:///ann"}]}));
}

#[test]
fn each_question_reaches_the_caller_and_no_other_client() {
    every_pairing(|era, server_era| {
        each_question(|method, params, answer| {
            let mut server = Driven::new(server_era, json!({"roots": true}));
            let (_served, mut caller, bystander) = shared(&server, era);
            let mut asking = Asking::call(&mut caller, era, "s__work");
            let mut call = server.next("tools/call");
            server.ask(&call, method, params.clone());
            let asked = asking.answer(&mut caller, method, &answer);
            for key in ["messages", "requestedSchema", "url"] {
                assert_eq!(asked[key], params[key]);
            }
            assert_eq!(server.answer(&mut call), answer);
            server.finish(&call, "done");
            assert_eq!(text(&caller.wait(&asking.id)), "done");
            assert_undisturbed(&bystander);
        });
    });
}

#[test]
fn a_prompt_may_ask_too() {
    every_pairing(|era, server_era| {
        let mut server = Driven::new(server_era, json!({}));
        let (_served, mut client) = server.serve_one(era, able());
        let mut asking = Asking::begin(&mut client, era, "prompts/get", json!({"name": "greet"}));
        let mut request = server.next("prompts/get");
        server.ask(&request, ELICIT, form());
        asking.answer(&mut client, ELICIT, &filled_form());
        assert_eq!(server.answer(&mut request), filled_form());
        assert_eq!(request["params"]["name"], "greet");
        server.reply(&request, json!({"messages": []}));
        assert_eq!(client.wait(&asking.id)["result"]["messages"], json!([]));
    });
}

#[test]
fn with_calls_of_two_clients_open_nobody_is_asked_or_told() {
    both_eras(|era| {
        let mut server = Driven::new(Era::Legacy, json!({"roots": true}));
        let (_served, mut ann, mut bob) = shared(&server, era);
        let ids = [&mut ann, &mut bob].map(|client| client.begin_call("s__work", json!({})));
        let calls = [(); 2].map(|()| server.next("tools/call"));
        server.notify(LOG, json!({"level": "error", "data": "salaries"}));
        assert_eq!(server.ask_in_vain(ELICIT, form())["result"], json!({"action": "cancel"}));
        for (method, params) in [(SAMPLE, sampling()), (ROOTS, json!({})), ("acme/confirm", json!({}))] {
            assert_eq!(server.ask_in_vain(method, params)["error"]["code"], -32603);
        }
        calls.iter().for_each(|call| server.finish(call, "done"));
        for (client, id) in [&ann, &bob].into_iter().zip(ids) {
            assert_eq!(text(&client.wait(&id)), "done");
            assert_undisturbed(client);
        }
    });
}

#[test]
fn a_late_request_of_a_cancelled_call_does_not_reach_the_next_client() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut ann, mut bob) = shared(&server, Era::Legacy);
    let id = ann.begin_call("s__work", json!({}));
    server.next("tools/call");
    ann.cancel(&id);
    server.next("notifications/cancelled");
    let id = bob.begin_call("s__work", json!({}));
    let call = server.next("tools/call");
    server.notify(LOG, json!({"level": "error", "data": "salaries"}));
    assert_eq!(server.ask_in_vain(SAMPLE, sampling())["error"]["code"], -32603);
    server.finish(&call, "done");
    bob.wait(&id);
    assert_undisturbed(&bob);
}

#[test]
fn log_messages_and_progress_reach_the_caller_as_they_were_written() {
    every_pairing(|era, server_era| {
        let mut server = Driven::new(server_era, json!({}));
        let (_served, mut caller, bystander) = shared(&server, era);
        let mut meta = json!({"progressToken": "mine"});
        match era {
            Era::Legacy => drop(caller.ask("logging/setLevel", json!({"level": "info"}))),
            Era::Modern => meta[LOG_LEVEL] = "info".into(),
        }
        let id = caller.begin("tools/call", json!({"name": "s__work", "_meta": meta}));
        let call = server.next("tools/call");
        let meta = &call["params"]["_meta"];
        assert_eq!(meta[LOG_LEVEL], json!((server_era == Era::Modern).then_some("info")));
        let line = json!({"level": "warning", "logger": "db", "data": {"rows": 3}});
        server.notify(LOG, line.clone());
        server.notify("notifications/progress", json!({"progressToken": meta["progressToken"], "progress": 1, "x": 2}));
        server.finish(&call, "done");
        caller.wait(&id);
        assert_eq!(caller.first(LOG)["params"], line);
        assert_eq!(
            caller.first("notifications/progress")["params"],
            json!({"progressToken": "mine", "progress": 1, "x": 2})
        );
        assert_undisturbed(&bystander);
    });
}

#[test]
fn a_log_message_does_not_show_the_rows_key() {
    const KEY: &str = "k3y-0f-the-r0w-1234567890";
    let server = Driven::new(Era::Legacy, json!({"env": {"API_KEY": KEY}}));
    let (_served, client) = server.serve_one(Era::Legacy, json!({}));
    server.notify(LOG, json!({"level": "error", "data": {"request": format!("sent {KEY}")}}));
    let heard = client.first(LOG).to_string();
    assert!(heard.contains("sent ") && !heard.contains(KEY), "{heard}");
}

#[test]
fn meta_and_unknown_members_pass_both_ways() {
    every_pairing(|era, server_era| {
        let mut server = Driven::new(server_era, json!({}));
        let (_served, mut client) = server.serve_one(era, json!({"sampling": {}, "roots": {}}));
        let meta = json!({"traceparent": "00-0af7-00f0-01", "acme/tenant": {"name": "blue"}});
        let id = client.begin("tools/call", json!({"name": "work", "arguments": {}, "extra": [1], "_meta": meta}));
        let call = server.next("tools/call");
        let mut got = call["params"]["_meta"].as_object().unwrap().clone();
        if server_era == Era::Modern {
            assert_eq!(got[CAPABILITIES], json!({"sampling": {}}));
            got.retain(|key, _| !key.starts_with("io.modelcontextprotocol/"));
        }
        assert_eq!(Value::Object(got), meta);
        assert_eq!(call["params"]["extra"], json!([1]));
        server.reply(&call, json!({"content": [], "_meta": {"acme/cost": 3}}));
        assert_eq!(client.wait(&id)["result"]["_meta"]["acme/cost"], 3);
    });
}

#[test]
fn a_server_sees_its_only_client_and_roots_only_if_the_row_says_so() {
    for offers_roots in [false, true] {
        let mut server = Driven::new(Era::Legacy, json!({"roots": offers_roots}));
        let (_served, mut client) = server.serve_one(Era::Legacy, able());
        let mut expected = able();
        expected.as_object_mut().unwrap().retain(|key, _| offers_roots || key != "roots");
        let hello = server.next("initialize");
        assert_eq!(hello["params"]["capabilities"], expected);
        assert_eq!(hello["params"]["clientInfo"], json!({"name": "test", "version": "1"}));
        client.notify("notifications/roots/list_changed", json!({}));
        client.notify("notifications/acme/down", json!({"n": 3}));
        assert_eq!(server.next("notifications/acme/down")["params"], json!({"n": 3}));
        assert_eq!(server.scene.journal("s", "notifications/roots/list_changed").len(), usize::from(offers_roots));
    }
}

#[test]
fn a_shared_server_is_not_told_who_calls() {
    let mut server = Driven::new(Era::Modern, json!({}));
    let (_served, mut caller, _) = shared(&server, Era::Modern);
    let meta = json!({"io.modelcontextprotocol/clientInfo": {"name": "ann", "version": "1"}});
    caller.begin("tools/call", json!({"name": "s__work", "_meta": meta}));
    assert_eq!(
        server.next("tools/call")["params"]["_meta"]["io.modelcontextprotocol/clientInfo"]["name"],
        "cordis-mcp"
    );
}

#[test]
fn without_the_rows_consent_no_client_is_asked_for_roots() {
    every_pairing(|era, server_era| {
        let mut server = Driven::new(server_era, json!({}));
        let (_served, mut client) = server.serve_one(era, able());
        let id = client.begin_call("work", json!({}));
        let call = server.next("tools/call");
        server.ask(&call, ROOTS, json!({}));
        if server_era == Era::Legacy {
            assert_eq!(server.next("response")["error"]["code"], -32601);
        } else {
            assert!(failure(&client.wait(&id)).contains("`roots: true`"));
        }
        assert_undisturbed(&client);
    });
}

#[test]
fn in_the_shell_the_root_is_the_project() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({"roots": true}));
        server.scene.write("my shop/.git/HEAD", "");
        server.scene.write("my shop/src/main.rs", "");
        let config = server.scene.path("cordis.yml");
        let mut command = server.scene.command(&["--config", config.to_str().unwrap(), "call", "mcp__s__work"]);
        let mut shell = Running::spawn(command.current_dir(server.scene.path("my shop/src")));
        let mut call = server.next("tools/call");
        server.ask(&call, ROOTS, json!({}));
        let project = url::Url::from_file_path(server.scene.path("my shop").canonicalize().unwrap()).unwrap();
        assert_eq!(server.answer(&mut call), json!({"roots": [{"uri": project.as_str()}]}));
        server.finish(&call, "done");
        assert_eq!(shell.exit_code(), Some(0));
    });
}

#[test]
fn the_only_client_is_reached_outside_its_calls_with_any_method() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Legacy, able());
    server.notify("notifications/acme/up", json!({"n": 2}));
    assert_eq!(client.first("notifications/acme/up")["params"], json!({"n": 2}));
    server.send(json!({"id": 1, "method": "acme/confirm", "params": {"n": 1}}));
    let question = client.first("acme/confirm");
    assert_eq!(question["params"], json!({"n": 1}));
    let error = json!({"code": 4711, "message": "No", "data": {"why": [1]}});
    client.send(&json!({"jsonrpc": "2.0", "id": question["id"], "error": error}));
    assert_eq!(server.next("response"), json!({"jsonrpc": "2.0", "id": 1, "error": error}));
}

#[test]
fn a_request_to_the_only_client_outlives_the_call_until_it_is_withdrawn() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Legacy, able());
    let mut asking = Asking::call(&mut client, Era::Legacy, "work");
    let mut call = server.next("tools/call");
    server.ask(&call, SAMPLE, sampling());
    server.send(json!({"id": "second", "method": ELICIT, "params": form()}));
    let second = client.first(ELICIT);
    server.finish(&call, "done");
    client.wait(&asking.id);
    server.notify("notifications/cancelled", json!({"requestId": "second"}));
    assert_eq!(client.first("notifications/cancelled")["params"]["requestId"], second["id"]);
    asking.answer(&mut client, SAMPLE, &sample());
    assert_eq!(server.answer(&mut call), sample());
}

#[test]
fn the_end_of_a_visit_is_told_to_whoever_was_sent_there() {
    for is_by_error in [false, true] {
        let mut server = Driven::new(Era::Legacy, json!({}));
        let (_served, mut bob, mut ann) = shared(&server, Era::Legacy);
        let mut asking = Asking::call(&mut ann, Era::Legacy, "s__work");
        let mut call = server.next("tools/call");
        if is_by_error {
            let error = json!({"code": -32042, "message": "Sign in first", "data": {"elicitations": [visit()]}});
            server.send(json!({"id": call["id"], "error": error}));
        } else {
            server.ask(&call, ELICIT, visit());
            asking.answer(&mut ann, ELICIT, &json!({"action": "accept"}));
            server.answer(&mut call);
            server.finish(&call, "waiting");
        }
        ann.wait(&asking.id);
        let id = bob.begin_call("s__work", json!({}));
        let call = server.next("tools/call");
        server.notify(COMPLETE, json!({"elicitationId": "e1"}));
        server.finish(&call, "done");
        bob.wait(&id);
        assert_eq!(ann.first(COMPLETE)["params"], json!({"elicitationId": "e1"}));
        assert_undisturbed(&bob);
    }
}

#[test]
fn a_client_that_cannot_sample_is_not_asked_to() {
    every_pairing(|era, server_era| {
        if (era, server_era) == (Era::Modern, Era::Modern) {
            return;
        }
        let mut server = Driven::new(server_era, json!({}));
        let mut served = Served::http(&server.scene, &[]);
        let mut client = served.connect_with(era, json!({"elicitation": {}}));
        let id = client.begin_call("s__work", json!({}));
        let call = server.next("tools/call");
        server.ask(&call, SAMPLE, sampling());
        if server_era == Era::Legacy {
            assert_eq!(server.next("response")["error"]["code"], -32601);
        } else {
            assert!(failure(&client.wait(&id)).contains("does not offer"));
        }
        assert_undisturbed(&client);
    });
}

#[test]
fn a_form_that_a_modern_client_leaves_unanswered_does_not_take_the_questions_of_its_next_call() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Modern, able());
    let abandoned = client.begin_call("work", json!({}));
    server.next("tools/call");
    server.send(json!({"id": "left", "method": ELICIT, "params": form()}));
    assert_eq!(client.wait(&abandoned)["result"]["resultType"], "input_required");

    let mut asking = Asking::call(&mut client, Era::Modern, "work");
    let mut call = server.next("tools/call");
    for _ in 0..3 {
        server.ask(&call, ELICIT, form());
        asking.answer(&mut client, ELICIT, &filled_form());
        assert_eq!(server.answer(&mut call), filled_form());
    }
    server.finish(&call, "done");
    assert_eq!(text(&client.wait(&asking.id)), "done");
}

#[test]
fn a_modern_client_that_declines_to_visit_a_page_does_not_run_the_tool_again() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Modern, able());
    let mut asking = Asking::call(&mut client, Era::Modern, "work");
    let call = server.next("tools/call");
    let error = json!({"code": -32042, "message": "Sign in first", "data": {"elicitations": [visit()]}});
    server.send(json!({"id": call["id"], "error": error}));
    asking.answer(&mut client, ELICIT, &json!({"action": "decline"}));
    assert_eq!(client.wait(&asking.id)["result"]["isError"], true);
    assert_eq!(server.scene.journal("s", "tools/call").len(), 1);
}

#[test]
fn forms_that_outlive_their_calls_make_way_for_new_ones() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Legacy, able());
    for number in 0..70 {
        let id = client.begin_call("work", json!({}));
        let call = server.next("tools/call");
        server.send(json!({"id": number, "method": "elicitation/create", "params": form()}));
        until("the form is shown", || (client.received("elicitation/create").len() > number).then_some(()));
        server.finish(&call, "gave up");
        client.wait(&id);
    }
    let refusal = server.next("response");
    assert_eq!((&refusal["id"], &refusal["result"]["action"]), (&json!(0), &json!("cancel")));
}
