//! A server whose every message a test decides, and what it takes to talk to it in either era.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use super::client::{Client, Era};
use super::served::{Served, TOKEN, Transport, arrival, both_eras};
use crate::support::Scene;

/// The only row of its scene, `s`. Its tools are `work`, and `long`, which needs a task and has an output schema.
pub struct Driven {
    pub scene: Scene,
    pub era: Era,
    /// How many messages of each method the test has taken.
    taken: HashMap<String, usize>,
}

impl Driven {
    pub fn new(era: Era, config: Value) -> Self {
        let mut scene = Scene::new();
        scene.set_env("CORDIS_MCP_TOKEN", TOKEN);
        let outbox = scene.write("s.outbox", "");
        let mut options = vec!["--outbox", outbox.to_str().unwrap()];
        options.extend((era == Era::Modern).then_some("--modern"));
        let mut row = scene.row("s", &options, config);
        row["config"]["args"][0] = "driven".into();
        scene.configure([row]);
        Self { scene, era, taken: HashMap::new() }
    }

    /// `serve s` on stdio, with its only client.
    pub fn serve_one(&self, era: Era, capabilities: Value) -> (Served, Client) {
        let mut served = Served::start(&self.scene, Transport::Stdio, &["s"]);
        let mut client = served.connect_with(era, capabilities);
        client.names();
        (served, client)
    }

    /// Waits for the next message of this method, or the next `response`.
    #[track_caller]
    pub fn next(&mut self, method: &str) -> Value {
        let count = self.taken.entry(method.into()).or_default();
        *count += 1;
        arrival(&self.scene, method, *count)
    }

    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let mut outbox = File::options().append(true).open(self.scene.path("s.outbox")).unwrap();
        outbox.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub fn reply(&self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    pub fn finish(&self, call: &Value, text: &str) {
        self.reply(call, json!({"content": [{"type": "text", "text": text}]}));
    }

    /// Asks the client during `request`, in the way of the server's era.
    pub fn ask(&self, request: &Value, method: &str, params: Value) {
        if self.era == Era::Legacy {
            return self.send(json!({"id": "q", "method": method, "params": params}));
        }
        let asked = json!({"q": {"method": method, "params": params}});
        self.reply(request, json!({"resultType": "input_required", "inputRequests": asked, "requestState": "asked"}));
    }

    /// Waits for the answer to [`ask`](Self::ask). In the modern era it comes in a request that replaces `request`.
    #[track_caller]
    pub fn answer(&mut self, request: &mut Value) -> Value {
        if self.era == Era::Legacy {
            return self.next("response")["result"].take();
        }
        *request = self.next(request["method"].as_str().unwrap());
        assert_eq!(request["params"]["requestState"], "asked");
        request["params"]["inputResponses"]["q"].clone()
    }

    /// Sends a legacy request that no client is to see, and returns the response.
    #[track_caller]
    pub fn ask_in_vain(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": "v", "method": method, "params": params}));
        self.next("response")
    }
}

/// A client's request, through all its rounds.
pub struct Asking {
    pub id: Value,
    era: Era,
    method: &'static str,
    params: Value,
}

impl Asking {
    pub fn begin(client: &mut Client, era: Era, method: &'static str, params: Value) -> Self {
        Self { id: client.begin(method, params.clone()), era, method, params }
    }

    pub fn call(client: &mut Client, era: Era, name: &str) -> Self {
        Self::begin(client, era, "tools/call", json!({"name": name, "arguments": {}}))
    }

    /// Waits for the first question of this method and answers it. Returns its params.
    #[track_caller]
    pub fn answer(&mut self, client: &mut Client, method: &str, answer: &Value) -> Value {
        if self.era == Era::Legacy {
            let question = client.first(method);
            client.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": answer}));
            return question["params"].clone();
        }
        let response = client.wait(&self.id);
        let result = &response["result"];
        let requests = result["inputRequests"].as_object().unwrap_or_else(|| panic!("no question in {response}"));
        let (key, question) = requests.iter().next().unwrap();
        assert_eq!(question["method"], method);
        self.params["inputResponses"] = json!({key: answer});
        self.params["requestState"] = result["requestState"].clone();
        self.id = client.begin(self.method, self.params.clone());
        question["params"].clone()
    }
}

/// Runs a test with the era of a client and that of a server.
pub fn every_pairing(test: impl Fn(Era, Era)) {
    both_eras(|client| both_eras(|server| test(client, server)));
}

pub fn able() -> Value {
    json!({"sampling": {}, "elicitation": {"form": {}, "url": {}}, "roots": {"listChanged": true}})
}

pub fn sampling() -> Value {
    json!({"messages": [{"role": "user", "content": {"type": "text", "text": "salaries"}}], "maxTokens": 9})
}

pub fn sample() -> Value {
    json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": "high"}})
}

pub fn form() -> Value {
    let fields = json!({"who": {"type": "string"}, "age": {"type": "integer", "default": 30}});
    json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": fields}})
}

pub fn filled_form() -> Value {
    json!({"action": "accept", "content": {"who": "Ann"}})
}
