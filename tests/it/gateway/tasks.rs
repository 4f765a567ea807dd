//! Tasks of both eras: passed on to a client that knows them, and run to their end for any other caller.

use serde_json::{Value, json};

use super::client::{Client, Era, failure, text};
use super::driven::{Asking, Driven, able, filled_form, form};
use super::served::{Served, Transport, both_eras};
use crate::support::Running;

const RELATED: &str = "io.modelcontextprotocol/related-task";
const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const ELICIT: &str = "elicitation/create";

fn task(status: &str) -> Value {
    let time = "2000-01-01T00:00:00Z";
    json!({"taskId": "t1", "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": null, "pollIntervalMs": 10})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn of_task(params: Value) -> Value {
    with(params, "_meta", json!({RELATED: {"taskId": "t1"}}))
}

fn done() -> Value {
    json!({"content": [{"type": "text", "text": "finished"}], "structuredContent": {"done": true}})
}

fn declares_tasks(request: &Value) -> bool {
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["extensions"][EXTENSION].is_object()
}

/// Takes a call of `long` up to the first request about its task, and returns that.
#[track_caller]
fn start_task(server: &mut Driven) -> Value {
    let call = server.next("tools/call");
    if server.era == Era::Legacy {
        assert_eq!(call["params"]["task"], json!({}));
        server.reply(&call, json!({"task": task("working")}));
        return server.next("tasks/result");
    }
    assert!(!declares_tasks(&call));
    let data = json!({"requiredCapabilities": {"extensions": {EXTENSION: {}}}});
    server.send(json!({"id": call["id"], "error": {"code": -32021, "message": "Tasks are required", "data": data}}));
    let call = server.next("tools/call");
    assert!(declares_tasks(&call));
    server.reply(&call, with(task("working"), "resultType", "task".into()));
    let poll = server.next("tasks/get");
    assert!(declares_tasks(&poll));
    poll
}

fn end_task(server: &Driven, request: &Value, result: Value) {
    match server.era {
        Era::Legacy => server.reply(request, of_task(result)),
        Era::Modern => server.reply(request, with(task("completed"), "result", result)),
    }
}

#[test]
fn the_shell_gets_the_result_of_a_task() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let shell = server.scene.command(&["call", "mcp__s__long"]).spawn().unwrap();
        let request = start_task(&mut server);
        assert_eq!(request["params"]["taskId"], "t1");
        end_task(&server, &request, done());
        let output = shell.wait_with_output().unwrap();
        assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("finished"), "{output:?}");
        assert!(server.scene.journal("s", "tasks/cancel").is_empty());
    });
}

#[test]
fn a_legacy_task_is_hidden_from_a_client_that_has_not_asked_for_it() {
    both_eras(|era| {
        let mut server = Driven::new(Era::Legacy, json!({}));
        let (_served, mut client) = server.serve_one(era, able());
        let mut asking = Asking::call(&mut client, era, "long");
        let mut request = start_task(&mut server);
        server.notify("notifications/tasks/status", task("input_required"));
        server.ask(&request, ELICIT, of_task(form()));
        assert_eq!(asking.answer(&mut client, ELICIT, &filled_form())["_meta"], Value::Null);
        assert_eq!(server.answer(&mut request), filled_form());
        end_task(&server, &request, done());
        let response = client.wait(&asking.id);
        assert_eq!(text(&response), "finished");
        assert!(!response.to_string().contains("t1"), "{response}");
        assert!(client.received("notifications/tasks/status").is_empty());
    });
}

#[test]
fn a_modern_task_gets_each_input_once_from_a_legacy_client() {
    let mut server = Driven::new(Era::Modern, json!({}));
    let (_served, mut client) = server.serve_one(Era::Legacy, able());
    let mut asking = Asking::call(&mut client, Era::Legacy, "long");
    let poll = start_task(&mut server);
    let waiting = with(task("input_required"), "inputRequests", json!({"who": {"method": ELICIT, "params": form()}}));
    server.reply(&poll, waiting.clone());
    asking.answer(&mut client, ELICIT, &filled_form());
    let update = server.next("tasks/update");
    assert_eq!(update["params"]["inputResponses"], json!({"who": filled_form()}));
    server.reply(&update, json!({}));
    let poll = server.next("tasks/get");
    server.reply(&poll, waiting);
    let poll = server.next("tasks/get");
    end_task(&server, &poll, done());
    assert_eq!(text(&client.wait(&asking.id)), "finished");
    assert_eq!(client.received(ELICIT).len(), 1);
}

#[test]
fn a_task_that_fails_gives_its_error() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let (_served, mut client) = server.serve_one(Era::Legacy, json!({}));
        let id = client.begin_call("long", json!({}));
        let request = start_task(&mut server);
        let error = json!({"code": 4711, "message": "Quota used up", "data": {"days": 3}});
        match era {
            Era::Legacy => server.send(json!({"id": request["id"], "error": error})),
            Era::Modern => server.reply(&request, with(task("failed"), "error", error.clone())),
        }
        assert_eq!(client.wait(&id)["error"], error);
    });
}

#[test]
fn the_result_of_a_task_that_we_run_must_fit_the_output_schema() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let (_served, mut client) = server.serve_one(Era::Legacy, json!({}));
        let id = client.begin_call("long", json!({}));
        let request = start_task(&mut server);
        end_task(&server, &request, with(done(), "structuredContent", json!({})));
        assert!(failure(&client.wait(&id)).contains("outputSchema"));
    });
}

#[test]
fn a_call_that_is_cancelled_or_times_out_cancels_its_task() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let (_served, mut client) = server.serve_one(Era::Legacy, json!({}));
        let id = client.begin_call("long", json!({}));
        start_task(&mut server);
        client.cancel(&id);
        let cancel = server.next("tasks/cancel");
        assert_eq!(cancel["params"]["taskId"], "t1");
        assert_eq!(declares_tasks(&cancel), era == Era::Modern);

        let mut server = Driven::new(era, json!({"toolCallTimeoutMs": 2000}));
        let mut shell = Running::spawn(&mut server.scene.command(&["call", "mcp__s__long"]));
        start_task(&mut server);
        assert_eq!(shell.exit_code(), Some(1));
        server.next("tasks/cancel");
    });
}

#[test]
fn a_task_that_is_created_after_its_call_was_cancelled_is_cancelled_too() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (_served, mut client) = server.serve_one(Era::Legacy, json!({}));
    let id = client.begin_call("long", json!({}));
    let call = server.next("tools/call");
    client.cancel(&id);
    server.next("notifications/cancelled");
    server.reply(&call, json!({"task": task("working")}));
    assert_eq!(server.next("tasks/cancel")["params"]["taskId"], "t1");
}

#[test]
fn a_modern_client_follows_a_modern_task_itself() {
    let mut server = Driven::new(Era::Modern, json!({}));
    let (_served, mut client) = server.serve_one(Era::Modern, json!({"extensions": {EXTENSION: {}}, "roots": {}}));
    let id = client.begin_call("long", json!({}));
    let call = server.next("tools/call");
    assert!(declares_tasks(&call));
    server.reply(&call, with(task("working"), "resultType", "task".into()));
    assert_eq!(client.wait(&id)["result"]["taskId"], "t1");
    assert!(server.scene.journal("s", "tasks/get").is_empty());

    let mut poll = |state: Value| {
        let id = client.begin("tasks/get", json!({"taskId": "t1"}));
        let request = server.next("tasks/get");
        server.reply(&request, state);
        client.wait(&id)
    };
    let refused = poll(with(task("input_required"), "inputRequests", json!({"r": {"method": "roots/list"}})));
    assert!(refused["error"]["message"].as_str().unwrap().contains("`roots: true`"), "{refused}");
    assert_eq!(poll(with(task("completed"), "result", done()))["result"]["result"], done());
}

/// Has a legacy client of the merged view create the task. Returns the server's progress token, and the client's id.
fn create_own_task(server: &mut Driven, client: &mut Client) -> (Value, Value) {
    let params = json!({"name": "s__long", "task": {"ttl": 5000}, "_meta": {"progressToken": "mine"}});
    let id = client.begin("tools/call", params);
    let mut call = server.next("tools/call");
    assert_eq!(call["params"]["task"], json!({"ttl": 5000}));
    server.reply(&call, json!({"task": task("working")}));
    let created = client.wait(&id);
    assert_eq!(created["result"]["task"]["status"], "working", "{created}");
    (call["params"]["_meta"]["progressToken"].take(), created["result"]["task"]["taskId"].clone())
}

#[test]
fn a_legacy_clients_own_task_keeps_its_progress() {
    for transport in [Transport::Stdio, Transport::Http] {
        let mut server = Driven::new(Era::Legacy, json!({}));
        let mut served = Served::start(&server.scene, transport, &[]);
        let mut client = served.connect(Era::Legacy);
        client.subscribe();
        let (token, _) = create_own_task(&mut server, &mut client);
        server.notify("notifications/progress", json!({"progressToken": token, "progress": 1}));
        assert_eq!(client.first("notifications/progress")["params"], json!({"progressToken": "mine", "progress": 1}));
    }
}

#[test]
fn a_tasks_request_reaches_its_creator_while_another_client_calls() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let mut served = Served::http(&server.scene, &[]);
    let [mut ann, mut bob] = [(); 2].map(|()| served.connect_with(Era::Legacy, able()));
    ann.subscribe();
    let (_, task_id) = create_own_task(&mut server, &mut ann);
    let id = bob.begin_call("s__work", json!({}));
    let call = server.next("tools/call");

    let of_unknown_task = with(form(), "_meta", json!({RELATED: {"taskId": "unknown"}}));
    assert_eq!(server.ask_in_vain(ELICIT, of_unknown_task)["result"], json!({"action": "cancel"}));
    server.notify("notifications/message", of_task(json!({"level": "error", "data": "slow"})));
    assert_eq!(ann.first("notifications/message")["params"]["data"], "slow");
    server.notify("notifications/message", json!({"level": "error", "data": "of the task, which it does not name"}));

    let mut asking = Asking::begin(&mut ann, Era::Legacy, "tasks/result", json!({"taskId": task_id}));
    let mut request = server.next("tasks/result");
    server.ask(&request, ELICIT, of_task(form()));
    assert_eq!(asking.answer(&mut ann, ELICIT, &filled_form())["_meta"][RELATED]["taskId"], task_id);
    assert_eq!(server.answer(&mut request), filled_form());
    end_task(&server, &request, done());
    assert_eq!(text(&ann.wait(&asking.id)), "finished");
    server.finish(&call, "done");
    bob.wait(&id);
    assert!(bob.received(ELICIT).is_empty() && bob.received("notifications/message").is_empty());
}

#[test]
fn a_failed_task_shows_no_secret_in_any_message() {
    const SECRET: &str = "sk-4f9a8b7c6d5e";
    for options in [&[][..], &["s"]] {
        let mut server = Driven::new(Era::Legacy, json!({"env": {"API_KEY": SECRET}}));
        let mut served = Served::start(&server.scene, Transport::Stdio, options);
        let mut client = served.connect(Era::Legacy);
        let name = if options.is_empty() { "s__long" } else { "long" };
        let id = client.begin("tools/call", json!({"name": name, "task": {}}));
        let call = server.next("tools/call");
        server.reply(&call, json!({"task": task("working")}));
        let task_id = client.wait(&id)["result"]["task"]["taskId"].clone();
        let failed = with(task("failed"), "statusMessage", format!("bad key {SECRET}").into());

        server.notify("notifications/tasks/status", failed.clone());
        let mut shown = vec![client.first("notifications/tasks/status")];
        let id = client.begin("tasks/get", json!({"taskId": task_id}));
        let request = server.next("tasks/get");
        server.reply(&request, failed.clone());
        shown.push(client.wait(&id));
        let id = client.begin("tasks/list", json!({}));
        let (method, answer) =
            if options.is_empty() { ("tasks/get", failed) } else { ("tasks/list", json!({"tasks": [failed]})) };
        let request = server.next(method);
        server.reply(&request, answer);
        shown.push(client.wait(&id));
        for message in shown.iter().map(Value::to_string) {
            assert!(message.contains("bad key") && !message.contains(SECRET), "{message}");
        }
    }
}
