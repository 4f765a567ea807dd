//! The request path as a program uses it: layers, typed errors, deadlines, and the gateway without a transport.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cordis_mcp::gateway::Gateway;
use cordis_mcp::{Arguments, Layer, Next, Request, RequestError, Response, RowState};
use serde_json::{Value, json};

use super::kit::{Live, calls_of, eventually, mentions};
use crate::gateway::client::{Client, Era, failure, text};
use crate::support::{Running, Scene, artifact, cargo};

/// Notes its name and the method of each request that passes.
struct Note(&'static str, Arc<Mutex<Vec<String>>>);

impl Layer for Note {
    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        self.1.lock().unwrap().push(format!("{} {}", self.0, request.method));
        Box::pin(next.run(request))
    }
}

fn call(tool: &str, arguments: Value) -> Request {
    Request::call(tool, Arguments::new(&arguments).unwrap())
}

#[test]
fn calls_and_other_requests_pass_the_layers_in_their_order() {
    let (scene, seen) = (Scene::new(), Arc::<Mutex<Vec<String>>>::default());
    let builder = cordis_mcp::builder().config(scene.configure([scene.full_row("s", &[], json!({}))]));
    let live = Live::settled(builder.layer(Note("outer", Arc::clone(&seen))).layer(Note("inner", Arc::clone(&seen))));
    assert_eq!(live.ask("mcp__s__echo", json!({"text": "hi"})).unwrap(), "hi");
    let read = live.wait(live.request(Request::to_row("s", "resources/read", r#"{"uri":"note://s/one"}"#))).unwrap();
    mentions(read.json(), "s holds note://s/one");
    assert_eq!(*seen.lock().unwrap(), ["outer call", "inner call", "outer resources/read", "inner resources/read"]);
}

#[test]
fn a_request_tells_the_kind_of_its_failure_and_a_call_reports_failed() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"toolCallTimeoutMs": 300}));
    let refused = live.wait(live.request(call("mcp__s__refuse", json!({"message": "no"}))));
    assert!(
        matches!(refused, Err(RequestError::Reported { error, .. }) if error.code == -32000 && error.message == "no")
    );
    let slow = || json!({"ms": 600_000});
    assert!(matches!(live.wait(live.request(call("mcp__s__sleep", slow()))), Err(RequestError::TimedOut(_))));
    assert!(matches!(
        live.wait(live.call("mcp__s__sleep", Arguments::new(&slow()).unwrap())),
        Err(RequestError::Failed(_))
    ));
    assert!(matches!(
        live.wait(live.request(Request::to_row("nobody", "x", "{}"))),
        Err(RequestError::Unavailable { .. })
    ));
}

#[test]
fn a_request_that_was_not_sent_is_refused_and_a_call_reports_failed() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"reconnect": {"enabled": false}}));
    let is_refused = |request| matches!(live.wait(live.request(request)), Err(RequestError::Refused(_)));
    for method in ["tools/call", "tools/list", "initialize", "subscriptions/listen"] {
        assert!(is_refused(Request::to_row("s", method, r#"{"name":"echo"}"#)), "{method}");
    }
    assert!(matches!(live.wait(live.request(call("mcp__s__exit", json!({})))), Err(RequestError::Failed(_))));
    live.until_state("row-s", RowState::Failed);
    assert!(is_refused(call("mcp__s__echo", json!({}))) && is_refused(Request::to_row("s", "resources/list", "{}")));
    let outcome = live.wait(live.call("mcp__s__echo", Arguments::new(&json!({})).unwrap()));
    assert!(matches!(outcome, Err(RequestError::Failed(_))));
    assert_eq!(calls_of(&scene, "s", "echo"), 0);
}

#[test]
fn a_deadline_cancels_a_request_and_one_that_has_passed_sends_nothing() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let sleep_until = |deadline| {
        let mut request = call("mcp__s__sleep", json!({"ms": 600_000}));
        request.context.deadline = Some(deadline);
        live.wait(live.request(request))
    };
    assert!(matches!(sleep_until(Instant::now()), Err(RequestError::Refused(_))));
    assert!(matches!(sleep_until(Instant::now() + Duration::from_secs(1)), Err(RequestError::TimedOut(_))));
    eventually("the server hears of it", || !scene.journal("s", "notifications/cancelled").is_empty());
    assert_eq!(calls_of(&scene, "s", "sleep"), 1);
}

#[test]
fn a_program_gets_prompts_resources_and_instructions() {
    let scene = Scene::new();
    let live = Live::of(&scene, [scene.full_row("s", &["--script", r#"{"instructions":"Search first."}"#], json!({}))]);
    live.wait(async {
        let gateway = Gateway::new((*live).clone());
        assert_eq!(gateway.instructions(), "## s\n\nSearch first.");
        assert_eq!(gateway.prompts().await.unwrap()[0]["name"], "s__greet");
        let prompt = gateway.prompt("s__greet", json!({"who": "Ada"})).await.unwrap();
        assert_eq!(prompt["messages"][0]["content"]["text"], "s greets Ada");
        assert_eq!(gateway.resources().await.unwrap()[0]["uri"], "note://s/one");
        assert_eq!(gateway.resource_templates().await.unwrap()[0]["uriTemplate"], "item://s/{id}");
        assert_eq!(gateway.read_resource("item://s/7").await.unwrap()["contents"][0]["text"], "s holds item://s/7");
    });
}

#[test]
fn the_example_serves_a_stream_through_a_layer_of_its_own() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({}))]);
    let example = artifact(cargo().args(["build", "--locked", "--example", "guarded_gateway"]));
    let mut running = Running::spawn(&mut scene.program(&example, &[]));
    let mut client = Client::on_stdio(&mut running, Era::Legacy, json!({}));
    mentions(failure(&client.call("s__echo", json!({"text": "hi"}))), "may not call mcp__s__echo");
    assert!(text(&client.call("s__pid", json!({}))).parse::<u32>().is_ok());
    assert_eq!(scene.journal("s", "tools/call").len(), 1);
}
