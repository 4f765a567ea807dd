//! A client of one of the gateway's two views, in front of servers that have every feature.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::client::{Client, Era, Profile, text};
use super::served::{Served, TOKEN, Transport, both_eras, every_way};
use crate::support::{Scene, until};

/// How a client reaches the gateway.
#[derive(Clone, Copy)]
pub struct Way {
    pub transport: Transport,
    pub era: Era,
}

pub const PLAIN: Way = Way { transport: Transport::Stdio, era: Era::Legacy };

/// Runs a test on both transports, for clients and servers of both eras. It gets the era of the servers.
pub fn every_pairing(test: impl Fn(Way, Era)) {
    every_way(|transport, era| {
        both_eras(|of_server| {
            println!("with a {era:?} client and a {of_server:?} server");
            test(Way { transport, era }, of_server);
        });
    });
}

pub fn new_scene() -> Scene {
    let mut scene = Scene::new();
    scene.set_env("CORDIS_MCP_TOKEN", TOKEN);
    scene
}

/// A row whose server has this script, and is restarted at once. `config` adds fields.
pub fn row(scene: &Scene, name: &str, era: Era, script: Value, mut config: Value) -> Value {
    let script = script.to_string();
    let of_era: &[_] = if era == Era::Modern { &["--modern"] } else { &[] };
    if config.get("reconnect").is_none() {
        config["reconnect"] = json!({"initialDelayMs": 1});
    }
    scene.full_row(name, &[&["--script", &script], of_era].concat(), config)
}

/// A scene with one row for each name and script.
pub fn scene_of<const N: usize>(era: Era, scripts: [(&str, Value); N]) -> Scene {
    let scene = new_scene();
    scene.configure(scripts.map(|(name, script)| row(&scene, name, era, script, json!({}))));
    scene
}

pub struct View {
    client: Client,
    pub served: Served,
}

impl View {
    /// Returns once all rows have made their first attempts.
    pub fn of_all(scene: &Scene, way: Way) -> Self {
        let mut view = Self::open(scene, way, None, Profile::default());
        view.names();
        view
    }

    pub fn of_one(scene: &Scene, way: Way, name: &str) -> Self {
        Self::open(scene, way, Some(name), Profile::default())
    }

    pub fn open(scene: &Scene, way: Way, name: Option<&str>, profile: Profile) -> Self {
        Self::open_with(scene, way, name, profile, &[])
    }

    /// With these options for `serve`.
    pub fn open_with(scene: &Scene, way: Way, name: Option<&str>, mut profile: Profile, options: &[&str]) -> Self {
        let Way { transport, era } = way;
        if transport == Transport::Stdio {
            let mut served = Served::start(scene, transport, &[name.as_slice(), options].concat());
            return Self { client: Client::on_stdio_as(&mut served.child, era, profile), served };
        }
        if let Some(name) = name {
            profile.path = format!("/mcp/{name}");
        }
        let served = Served::http(scene, options);
        Self { client: Client::on_http_as(served.port(), era, profile), served }
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.ask(method, params);
        assert!(response.get("result").is_some(), "{method} has failed: {response}");
        response["result"].take()
    }

    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.ask(method, params);
        assert!(response.get("error").is_some(), "{method} has succeeded: {response}");
        response["error"].take()
    }

    /// The text of a call that succeeds.
    #[track_caller]
    pub fn run(&mut self, tool: &str, arguments: Value) -> String {
        text(&self.call(tool, arguments)).into()
    }

    /// The definitions under `key` in all pages of a list.
    #[track_caller]
    pub fn list(&mut self, method: &str, key: &str) -> Vec<Value> {
        let mut all = Vec::new();
        let mut params = json!({});
        loop {
            let page = self.result(method, params);
            all.extend_from_slice(page[key].as_array().unwrap());
            let Some(cursor) = page.get("nextCursor") else { return all };
            params = json!({"cursor": cursor});
        }
    }

    #[track_caller]
    pub fn prompts(&mut self) -> Vec<String> {
        members(&self.list("prompts/list", "prompts"), "name")
    }

    #[track_caller]
    pub fn uris(&mut self) -> Vec<String> {
        members(&self.list("resources/list", "resources"), "uri")
    }

    #[track_caller]
    pub fn templates(&mut self) -> Vec<String> {
        members(&self.list("resources/templates/list", "resourceTemplates"), "uriTemplate")
    }

    /// The text of a resource, which must come under the URI that was asked for. `None` if the read fails.
    #[track_caller]
    pub fn read(&mut self, uri: &str) -> Option<String> {
        let response = self.ask("resources/read", json!({"uri": uri}));
        let content = &response.get("result")?["contents"][0];
        assert_eq!(content["uri"], uri);
        Some(content["text"].as_str().unwrap().into())
    }

    #[track_caller]
    pub fn greet(&mut self, prompt: &str) -> String {
        let result = self.result("prompts/get", json!({"name": prompt, "arguments": {"who": "Ada"}}));
        result["messages"][0]["content"]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn complete(&mut self, reference: Value) -> Value {
        let params = json!({"ref": reference, "argument": {"name": "who", "value": "A"}});
        self.result("completion/complete", params)["completion"]["values"].take()
    }

    /// Ends the server whose tools start with `prefix`, and waits for the next.
    #[track_caller]
    pub fn crash(&mut self, prefix: &str) {
        self.replace_server(prefix, |view| drop(view.call(&format!("{prefix}exit"), json!({}))));
    }

    /// Waits until `cause` has given the row a new server.
    #[track_caller]
    pub fn replace_server(&mut self, prefix: &str, cause: impl FnOnce(&mut Self)) {
        let tool = format!("{prefix}pid");
        let before = self.run(&tool, json!({}));
        cause(self);
        until("the next server answers", || {
            let response = self.call(&tool, json!({}));
            let pid: u32 = response["result"]["content"][0]["text"].as_str()?.parse().ok()?;
            (pid.to_string() != before).then_some(())
        });
    }
}

fn members(definitions: &[Value], key: &str) -> Vec<String> {
    definitions.iter().map(|definition| definition[key].as_str().unwrap().into()).collect()
}

impl Deref for View {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for View {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}
