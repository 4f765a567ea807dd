//! A server's questions, put to the client whose call caused them.

use serde_json::{Value, json};

use super::client::{Client, Era, failure, text};
use super::served::{Served, Transport, arrival, both_eras, every_way, scene, scene_with};

const ELICIT: &str = "elicitation/create";

fn takes_forms() -> Value {
    json!({"elicitation": {}})
}

fn accepted() -> Value {
    json!({"action": "accept", "content": {"name": "Ada"}})
}

/// What the server says that it was told.
#[track_caller]
fn told(response: &Value) -> Value {
    serde_json::from_str(text(response)).unwrap()
}

#[track_caller]
fn next_round(client: &mut Client, tool: &str, asked: &Value, responses: Value) -> Value {
    client.ask("tools/call", json!({"name": tool, "requestState": asked["requestState"], "inputResponses": responses}))
}

#[test]
fn a_form_from_a_server_of_either_era_reaches_a_client_of_either_era() {
    for options in [&[][..], &["--fault", "modern-only"]] {
        every_way(|transport, era| {
            let scene = scene_with(options, json!({}));
            let mut served = Served::start(&scene, transport, &[]);
            let mut client = served.connect_with(era, takes_forms());
            let id = client.begin_call("s__ask", json!({}));
            let (form, response) = if era == Era::Modern {
                let asked = client.wait(&id)["result"].take();
                assert_eq!(asked["resultType"], "input_required");
                let (key, form) = asked["inputRequests"].as_object().unwrap().iter().next().unwrap();
                (form.clone(), next_round(&mut client, "s__ask", &asked, json!({key: accepted()})))
            } else {
                let form = client.first(ELICIT);
                client.send(&json!({"jsonrpc": "2.0", "id": form["id"], "result": accepted()}));
                (form, client.wait(&id))
            };
            assert_eq!((&form["method"], &form["params"]["message"]), (&json!(ELICIT), &json!("Who are you?")));
            assert_eq!(told(&response)["content"], json!({"name": "Ada"}));
        });
    }
}

#[test]
fn a_client_that_takes_no_forms_is_not_asked() {
    every_way(|transport, era| {
        let scene = scene();
        let mut served = Served::start(&scene, transport, &[]);
        let mut client = served.connect_with(era, json!({"elicitation": {"url": {}}}));
        assert_eq!(told(&client.call("s__ask", json!({}))), json!({"action": "cancel"}));
        assert!(client.received(ELICIT).is_empty());
    });
}

#[test]
fn a_stateless_gateway_cancels_forms_as_the_answer_could_go_to_another_replica() {
    both_eras(|era| {
        let scene = scene();
        let mut served = Served::http(&scene, &["--stateless"]);
        let mut client = served.connect_with(era, takes_forms());
        assert_eq!(told(&client.call("s__ask", json!({}))), json!({"action": "cancel"}));
    });
}

#[test]
fn an_error_for_an_answer_reaches_the_server() {
    let scene = scene();
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect_with(Era::Legacy, takes_forms());
    let id = client.begin_call("s__ask", json!({}));
    client.send(&json!({"jsonrpc": "2.0", "id": client.first(ELICIT)["id"], "error": {"code": -1, "message": "no"}}));
    client.wait(&id);
    assert_eq!(scene.journal("s", "response")[0]["message"]["error"], json!({"code": -1, "message": "no"}));
}

#[test]
fn a_form_is_withdrawn_when_its_call_times_out() {
    let scene = scene_with(&["--fault", "modern-only"], json!({"toolCallTimeoutMs": 1500}));
    let mut served = Served::start(&scene, Transport::Stdio, &[]);
    let mut client = served.connect_with(Era::Legacy, takes_forms());
    assert!(failure(&client.call("s__ask", json!({}))).contains("toolCallTimeoutMs"));
    assert_eq!(client.first("notifications/cancelled")["params"]["requestId"], client.first(ELICIT)["id"]);
}

#[test]
fn a_parked_call_survives_bad_rounds_and_its_state_works_once() {
    let scene = scene();
    let mut served = Served::http(&scene, &[]);
    let mut client = served.connect_with(Era::Modern, takes_forms());
    let asked = client.call("s__ask", json!({}))["result"].take();
    let (good, forged) = (json!({"form": accepted(), "unasked": 1}), json!({"requestState": "made up"}));
    assert_eq!(next_round(&mut client, "s__ask", &asked, json!({"other": accepted()}))["result"], asked);
    assert_eq!(next_round(&mut client, "s__ask", &asked, json!({"form": 5}))["error"]["code"], -32602);
    assert_eq!(next_round(&mut client, "s__echo", &asked, good.clone())["error"]["code"], -32602);
    assert_eq!(next_round(&mut client, "s__ask", &forged, good.clone())["error"]["code"], -32602);
    assert_eq!(told(&next_round(&mut client, "s__ask", &asked, good.clone()))["action"], "accept");
    assert_eq!(next_round(&mut client, "s__ask", &asked, good)["error"]["code"], -32602);
    assert_eq!(scene.journal("s", "tools/call").len(), 1);
}

#[test]
fn a_form_that_could_belong_to_another_clients_call_is_put_to_neither() {
    let scene = scene();
    let mut served = Served::http(&scene, &[]);
    let [mut bystander, mut asker] = [(); 2].map(|()| served.connect_with(Era::Legacy, takes_forms()));
    bystander.begin_call("s__sleep", json!({"ms": 600_000}));
    arrival(&scene, "tools/call", 1);
    assert_eq!(told(&asker.call("s__ask", json!({}))), json!({"action": "cancel"}));
    assert!(bystander.received(ELICIT).is_empty());
}

#[test]
fn a_form_that_could_belong_to_a_cancelled_call_is_not_put_to_another_client() {
    let scene = scene();
    let mut served = Served::http(&scene, &[]);
    let [mut gone, mut other] = [(); 2].map(|()| served.connect_with(Era::Legacy, takes_forms()));
    let id = gone.begin_call("s__sleep", json!({"ms": 600_000}));
    arrival(&scene, "tools/call", 1);
    gone.cancel(&id);
    arrival(&scene, "notifications/cancelled", 1);
    assert_eq!(told(&other.call("s__ask", json!({}))), json!({"action": "cancel"}));
}

#[test]
fn only_the_session_that_was_asked_can_answer() {
    let scene = scene();
    let mut served = Served::http(&scene, &[]);
    let [mut asked, mut other] = [(); 2].map(|()| served.connect_with(Era::Legacy, takes_forms()));
    let id = asked.begin_call("s__ask", json!({}));
    let question = asked.first(ELICIT)["id"].take();
    other.send(&json!({"jsonrpc": "2.0", "id": question, "result": accepted()}));
    asked.send(&json!({"jsonrpc": "2.0", "id": question, "result": {"action": "cancel"}}));
    assert_eq!(told(&asked.wait(&id)), json!({"action": "cancel"}));
}
