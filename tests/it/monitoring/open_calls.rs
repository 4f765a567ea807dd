//! A call that spans several requests is recorded once, when it has ended.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::kit::{outcomes, record};
use crate::gateway::client::{Client, Era};
use crate::gateway::driven::{Asking, Driven, able, filled_form, form};
use crate::gateway::served::{Served, both_eras, scene_with};

fn leave(mut served: Served, mut client: Client) {
    client.hang_up(&Value::Null);
    served.child.exit_code();
}

#[test]
fn the_rounds_of_a_call_are_one_entry() {
    both_eras(|server_era| {
        let mut server = Driven::new(server_era, json!({}));
        let (served, mut client) = server.serve_one(Era::Modern, able());
        let mut asking = Asking::call(&mut client, Era::Modern, "work");
        let mut call = server.next("tools/call");
        server.ask(&call, "elicitation/create", form());
        std::thread::sleep(std::time::Duration::from_millis(200));
        asking.answer(&mut client, "elicitation/create", &filled_form());
        server.answer(&mut call);
        server.finish(&call, "done");
        client.wait(&asking.id);

        // The client never answers this one.
        let abandoned = Asking::call(&mut client, Era::Modern, "work");
        let call = server.next("tools/call");
        server.ask(&call, "elicitation/create", form());
        client.wait(&abandoned.id);
        leave(served, client);
        assert_eq!(outcomes(&server.scene, 0), ["s work ok", "s work cancelled"]);
        assert!(record(&server.scene)[0]["durationMs"].as_f64().unwrap() >= 200.0);
    });
}

#[test]
fn the_rounds_of_a_call_are_one_entry_across_replicas() {
    let scene = scene_with(&["--fault", "modern-only"], json!({}));
    let mut replicas = [(); 2].map(|()| Served::http(&scene, &["--stateless"]));
    let [mut first, mut second] =
        replicas.each_mut().map(|replica| replica.connect_with(Era::Modern, json!({"elicitation": {}})));
    let asked = first.call("s__ask", json!({}));
    let answers = json!({"who": {"action": "decline"}});
    second.ask(
        "tools/call",
        json!({"name": "s__ask", "requestState": asked["result"]["requestState"], "inputResponses": answers}),
    );
    for replica in &mut replicas {
        replica.child.signal(Signal::SIGTERM);
        replica.child.exit_code();
    }
    assert_eq!(outcomes(&scene, 0), ["s ask ok"]);
}

fn task(id: &str, status: &str) -> Value {
    let time = "2000-01-01T00:00:00Z";
    json!({"taskId": id, "status": status, "createdAt": time, "lastUpdatedAt": time, "ttl": null})
}

fn create(server: &mut Driven, client: &mut Client, mut task: Value) {
    let mut params = json!({"name": "long", "arguments": {}});
    let result = if server.era == Era::Legacy {
        params["task"] = json!({});
        json!({"task": task})
    } else {
        task["resultType"] = "task".into();
        task
    };
    let id = client.begin("tools/call", params);
    let call = server.next("tools/call");
    server.reply(&call, result);
    client.wait(&id);
}

fn ask_about(server: &mut Driven, client: &mut Client, method: &str, task_id: &str, answer: Value) {
    let id = client.begin(method, json!({"taskId": task_id}));
    let request = server.next(method);
    server.reply(&request, answer);
    client.wait(&id);
}

#[test]
fn a_task_is_recorded_as_it_ends() {
    both_eras(|era| {
        let mut server = Driven::new(era, json!({}));
        let (served, mut client) = server.serve_one(era, json!({"extensions": {"io.modelcontextprotocol/tasks": {}}}));
        for id in ["a", "b", "c", "d"] {
            create(&mut server, &mut client, task(id, "working"));
        }
        ask_about(&mut server, &mut client, "tasks/get", "a", task("a", "working"));
        assert_eq!(record(&server.scene), [Value::Null; 0]);

        let result =
            json!({"content": [{"type": "text", "text": "x".repeat(1000)}], "structuredContent": {"done": true}});
        let mut completed = task("a", "completed");
        if era == Era::Modern {
            completed["result"] = result.clone();
        }
        // Asking again must not make a second entry.
        for _ in 0..2 {
            ask_about(&mut server, &mut client, "tasks/get", "a", completed.clone());
            if era == Era::Legacy {
                ask_about(&mut server, &mut client, "tasks/result", "a", result.clone());
            }
        }
        ask_about(&mut server, &mut client, "tasks/cancel", "b", task("b", "cancelled"));
        let notice = if era == Era::Legacy { "notifications/tasks/status" } else { "notifications/tasks" };
        server.notify(notice, task("c", "failed"));
        assert_eq!(outcomes(&server.scene, 3), ["s long ok", "s long cancelled", "s long error"]);
        assert!(record(&server.scene)[0]["resultBytes"].as_u64().unwrap() > 1000);

        let mut short_lived = task("e", "working");
        short_lived[if era == Era::Legacy { "ttl" } else { "ttlMs" }] = 1.into();
        create(&mut server, &mut client, short_lived);
        assert_eq!(outcomes(&server.scene, 4)[3..], ["s long cancelled"]);
        leave(served, client);
        assert_eq!(outcomes(&server.scene, 0)[3..], ["s long cancelled"; 2]);
    });
}
