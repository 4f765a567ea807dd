//! Named tokens: their file, their views, their end, and what keeps them apart.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::client::{Client, Era, Profile, initialize, request, text};
use super::driven::{Driven, able, filled_form, form};
use super::http::Response;
use super::served::{Served, TOKEN, arrival, both_eras, scene};
use super::view::scene_of;
use crate::support::Scene;

const FILE: &str = ".local/state/cordis-mcp/tokens/tokens.json";

/// Returns the value for `Authorization`.
fn add(scene: &Scene, name: &str, options: &[&str]) -> String {
    format!("Bearer {}", scene.run(&[&["token", "add", name], options].concat()).exits(0).out.trim())
}

fn connect(served: &Served, era: Era, authorization: &str, path: &str) -> Client {
    let mut capabilities = able();
    capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
    let profile =
        Profile { capabilities, authorization: authorization.into(), path: path.into(), ..Profile::default() };
    Client::on_http_as(served.port(), era, profile)
}

fn handshake(served: &Served, authorization: &str, path: &str) -> Response {
    let body = initialize("2025-11-25", &json!({})).to_string();
    Response::read(served.port().begin(&format!("POST {path}"), &[("Authorization", authorization)], body.as_bytes()))
        .unwrap()
}

#[test]
fn the_file_is_private_and_holds_no_token() {
    let scene = Scene::new();
    let added = add(&scene, "ci", &["--only", "a__*", "--read-only"]);
    let token = added.strip_prefix("Bearer cordis_").unwrap();
    let content = fs::read_to_string(scene.path(FILE)).unwrap();
    assert!(token.len() == 64 && !content.contains(token));
    assert_eq!(serde_json::from_str::<Value>(&content).unwrap()["version"], 1);
    assert_eq!(scene.path(FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    scene.run(&["token", "list"]).exits(0).says("ci").says("--only 'a__*' --read-only").hides(token);
    let listed = json!([{"name": "ci", "only": ["a__*"], "except": [], "readOnly": true}]);
    assert_eq!(scene.run(&["token", "list", "--json"]).json(), listed);
    scene.run(&["token", "add", "ci"]).exits(2).says("already");
    scene.run(&["token", "add", "two words"]).exits(2).says("letters");
    scene.run(&["token", "add", "typo", "--except", "delete"]).exits(0).says("SERVER__NAME");
    scene.run(&["token", "remove", "other"]).exits(2).says("no token other");
}

#[test]
fn tokens_that_are_added_at_once_are_all_kept() {
    let scene = Scene::new();
    let adding: Vec<_> = (0..8).map(|n| scene.command(&["token", "add", &format!("t{n}")]).spawn().unwrap()).collect();
    for child in adding {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    assert_eq!(scene.run(&["token", "list", "--json"]).names().len(), 8);
}

#[test]
fn a_file_that_cannot_be_trusted_lets_no_named_token_in() {
    let scene = scene();
    let (token, served) = (add(&scene, "ci", &[]), Served::http(&scene, &[]));
    let (path, sound) = (scene.path(FILE), fs::read_to_string(scene.path(FILE)).unwrap());
    let check = |cause: &str| {
        scene.run(&["token", "add", "other"]).exits(2).says(cause);
        // An unknown token has the gateway look at the file at once.
        assert_eq!(handshake(&served, "Bearer unknown", "/mcp").status, 401);
        assert_eq!(handshake(&served, &token, "/mcp").status, 401);
        assert_eq!(handshake(&served, &format!("Bearer {TOKEN}"), "/mcp").status, 200);
    };
    for (content, cause) in [
        (sound[..40].into(), "damaged"),
        (sound.replace("\"only\"", "\"expires\": 0, \"only\""), "damaged"),
        (sound.replace("\"version\": 1", "\"version\": 2"), "version 2"),
    ] {
        fs::write(&path, content).unwrap();
        check(cause);
    }
    fs::write(&path, sound).unwrap();
    assert_eq!(handshake(&served, &token, "/mcp").status, 200);
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    check("others have access");
}

#[test]
fn each_request_gets_the_view_of_its_own_token() {
    both_eras(|era| {
        let scene = scene_of(Era::Legacy, [("a", json!({})), ("hidden", json!({}))]);
        let served = Served::http(&scene, &["--except", "*exit"]);
        served.port();
        let narrow = add(&scene, "narrow", &["--only", "a__e*"]);
        assert_eq!(connect(&served, era, &narrow, "/mcp").names(), ["a__echo"]);
        assert_eq!(connect(&served, era, &narrow, "/mcp/row-a").names(), ["echo"]);
        assert_eq!(connect(&served, era, &add(&scene, "wide", &[]), "/mcp").names().len(), 18);
        let [beyond, unknown] = ["/mcp/hidden", "/mcp/absent"].map(|path| handshake(&served, &narrow, path));
        assert_eq!((beyond.status, unknown.status), (404, 404));
        assert_eq!(beyond.json(), unknown.json());
    });
}

#[test]
fn a_removed_token_loses_its_sessions_streams_and_calls() {
    let scene = scene();
    let (token, other, served) = (add(&scene, "ci", &[]), add(&scene, "other", &[]), Served::http(&scene, &[]));
    let [mut legacy, mut modern] = [Era::Legacy, Era::Modern].map(|era| connect(&served, era, &token, "/mcp"));
    let mut bystander = connect(&served, Era::Legacy, &other, "/mcp");
    let session = legacy.session.clone();
    let stream = served.port().request("GET /mcp", &[("Authorization", &token), ("Mcp-Session-Id", &session)]);
    let listening = modern.subscribe();
    for client in [&mut legacy, &mut modern] {
        client.begin_call("s__write", json!({"silent": true}));
    }
    arrival(&scene, "tools/call", 2);

    scene.run(&["token", "remove", "ci"]).exits(0);
    assert_eq!(stream.messages().count(), 0);
    assert!(modern.wait(&listening)["error"]["message"].as_str().unwrap().contains("removed"));
    arrival(&scene, "notifications/cancelled", 2);
    let ping = |token: &str| {
        served.port().post(&[("Authorization", token), ("Mcp-Session-Id", &session)], request(9, "ping", json!({})))
    };
    assert_eq!(ping(&token).status, 401);
    assert_eq!(ping(&add(&scene, "ci", &[])).status, 404);
    assert_eq!(text(&bystander.call("s__echo", json!({"text": "hi"}))), "hi");

    scene.run(&["token", "remove", "other"]).exits(0);
    assert_eq!(handshake(&served, &other, "/mcp").status, 401);
}

#[test]
fn no_token_can_use_the_session_of_another() {
    let scene = scene();
    let (ann, served) = (add(&scene, "ann", &[]), Served::http(&scene, &[]));
    let mut client = connect(&served, Era::Legacy, &ann, "/mcp");
    for other in [add(&scene, "bob", &[]), format!("Bearer {TOKEN}")] {
        let headers = [("Authorization", &*other), ("Mcp-Session-Id", &client.session)];
        assert_eq!(served.port().post(&headers, request(1, "ping", json!({}))).status, 404);
        assert_eq!(served.port().request("GET /mcp", &headers).status, 404);
        assert_eq!(served.port().request("DELETE /mcp", &headers).status, 404);
    }
    assert_eq!(client.ask("ping", json!({}))["result"], json!({}));
}

#[test]
fn no_token_can_reach_the_task_of_another() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let (ann, bob) = (add(&server.scene, "ann", &[]), add(&server.scene, "bob", &[]));
        let served = Served::http(&server.scene, &[]);
        let mut creator = connect(&served, era, &ann, "/mcp/s");
        let id = creator.begin("tools/call", json!({"name": "long", "task": {}}));
        let (call, task) = (server.next("tools/call"), json!({"taskId": "t1", "status": "working"}));
        let created =
            if era == Era::Legacy { json!({"task": task}) } else { json!({"resultType": "task", "taskId": "t1"}) };
        server.reply(&call, created);
        creator.wait(&id);

        let ask = |client: &mut Client, method: &str| {
            // A modern request repeats the task's id in a header, which this client takes from `name`.
            client.begin(method, json!({"taskId": "t1", "name": "t1"}))
        };
        for other in [bob, format!("Bearer {TOKEN}")] {
            let mut other = connect(&served, era, &other, "/mcp/s");
            for (method, code) in [("tasks/get", -32602), ("tasks/cancel", -32602), ("Tasks/Get", -32601)] {
                let id = ask(&mut other, method);
                assert_eq!(other.wait(&id)["error"]["code"], code, "{method}");
            }
            other.notify("tasks/cancel", json!({"taskId": "t1"}));
            let related = json!({"name": "work", "_meta": {"io.modelcontextprotocol/related-task": {"taskId": "t1"}}});
            assert_eq!(other.ask("tools/call", related)["error"]["code"], -32602);
        }
        let id = ask(&mut creator, "tasks/get");
        let poll = server.next("tasks/get");
        server.reply(&poll, task);
        assert_eq!(creator.wait(&id)["result"]["status"], "working");
        assert!(server.scene.journal("s", "tasks/cancel").is_empty());
    });
}

#[test]
fn no_token_can_answer_the_form_of_another_and_a_removed_one_leaves_none_open() {
    let mut server = Driven::new(Era::Legacy, json!({}));
    let (ann, bob) = (add(&server.scene, "ann", &[]), add(&server.scene, "bob", &[]));
    let served = Served::http(&server.scene, &[]);
    let [mut ann, mut bob] = [ann, bob].map(|token| connect(&served, Era::Modern, &token, "/mcp"));
    let id = ann.begin_call("s__work", json!({}));
    let call = server.next("tools/call");
    server.ask(&call, "elicitation/create", form());
    let state = ann.wait(&id)["result"]["requestState"].take();
    for responses in [json!({}), json!({"form": filled_form()})] {
        let params = json!({"name": "s__work", "requestState": state, "inputResponses": responses});
        assert_eq!(bob.ask("tools/call", params)["error"]["code"], -32602);
    }
    server.scene.run(&["token", "remove", "ann"]).exits(0);
    assert_eq!(server.next("notifications/cancelled")["params"]["requestId"], call["id"]);
}
