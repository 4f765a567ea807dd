//! One client for both transports and both eras, which keeps all that it is sent.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::process::{Child, ChildStdin};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::http::{Port, Response};
use super::served::TOKEN;
use crate::support::until;

pub const MODERN: &str = "2026-07-28";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn modern(mut request: Value, capabilities: &Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = capabilities.clone();
    request
}

pub fn initialize(version: &str, capabilities: &Value) -> Value {
    let client = json!({"name": "test", "version": "1"});
    request(
        "hello",
        "initialize",
        json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": client}),
    )
}

/// The text of a response whose call succeeded.
#[track_caller]
pub fn text(response: &Value) -> &str {
    assert_ne!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {response}"))
}

/// The text of a response whose call failed.
#[track_caller]
pub fn failure(response: &Value) -> &str {
    assert_eq!(response["result"]["isError"], true, "{response}");
    response["result"]["content"][0]["text"].as_str().unwrap()
}

enum Link {
    Stdio(Option<ChildStdin>),
    /// With the connection of each request, by its id.
    Http(Port, HashMap<String, TcpStream>),
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Vec<(Value, String)>>>);

impl Inbox {
    fn fill_from<I: Iterator<Item = String>>(&self, lines: impl FnOnce() -> I + Send + 'static) {
        let inbox = self.clone();
        let keep = move |line: String| inbox.0.lock().unwrap().push((serde_json::from_str(&line).unwrap(), line));
        std::thread::spawn(move || lines().for_each(keep));
    }
}

/// How a client differs from the usual one.
#[derive(Clone)]
pub struct Profile {
    pub capabilities: Value,
    /// The revision that a legacy client proposes.
    pub revision: &'static str,
    /// Where it sends its requests over HTTP.
    pub path: String,
    /// Its `Authorization` header over HTTP.
    pub authorization: String,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            capabilities: json!({}),
            revision: "2025-11-25",
            path: "/mcp".into(),
            authorization: format!("Bearer {TOKEN}"),
        }
    }
}

pub struct Client {
    era: Era,
    profile: Profile,
    link: Link,
    /// The response to a legacy client's `initialize`.
    initialized: Value,
    /// Only a legacy client on HTTP has one.
    pub session: String,
    inbox: Inbox,
    last_id: u64,
}

impl Client {
    pub fn on_stdio(child: &mut Child, era: Era, capabilities: Value) -> Self {
        Self::on_stdio_as(child, era, Profile { capabilities, ..Profile::default() })
    }

    pub fn on_stdio_as(child: &mut Child, era: Era, profile: Profile) -> Self {
        let mut client = Self::new(Link::Stdio(child.stdin.take()), era, profile);
        let stdout = BufReader::new(child.stdout.take().unwrap());
        client.inbox.fill_from(|| stdout.lines().map_while(Result::ok));
        if era == Era::Legacy {
            client.send(&initialize(client.profile.revision, &client.profile.capabilities));
            client.initialized = client.wait(&"hello".into());
            client.end_handshake();
        }
        client
    }

    pub fn on_http(port: Port, era: Era, capabilities: Value) -> Self {
        Self::on_http_as(port, era, Profile { capabilities, ..Profile::default() })
    }

    pub fn on_http_as(port: Port, era: Era, profile: Profile) -> Self {
        let mut client = Self::new(Link::Http(port, HashMap::new()), era, profile);
        if era == Era::Legacy {
            let Profile { capabilities, revision, path, authorization } = &client.profile;
            let body = initialize(revision, capabilities).to_string();
            let response = Response::read(port.begin(
                &format!("POST {path}"),
                &[("Authorization", authorization)],
                body.as_bytes(),
            ))
            .unwrap();
            client.session = response.header("mcp-session-id").unwrap_or_default().into();
            client.initialized = response.json();
            client.end_handshake();
        }
        client
    }

    fn new(link: Link, era: Era, profile: Profile) -> Self {
        Self {
            era,
            profile,
            link,
            initialized: Value::Null,
            session: String::new(),
            inbox: Inbox::default(),
            last_id: 0,
        }
    }

    fn end_handshake(&mut self) {
        if self.initialized.get("result").is_some() {
            self.notify("notifications/initialized", json!({}));
        }
    }

    /// The response to `initialize` or `server/discover`.
    #[track_caller]
    pub fn greeting(&mut self) -> Value {
        if self.era == Era::Legacy { self.initialized.clone() } else { self.ask("server/discover", json!({})) }
    }

    pub fn send(&mut self, message: &Value) {
        self.send_as(message, message.to_string().as_bytes());
    }

    /// Sends `bytes`, with the headers that `message` would have.
    pub fn send_as(&mut self, message: &Value, bytes: &[u8]) {
        let (port, open) = match &mut self.link {
            Link::Stdio(stdin) => return stdin.as_mut().unwrap().write_all(&[bytes, b"\n"].concat()).unwrap(),
            Link::Http(port, open) => (port, open),
        };
        let method = message["method"].as_str().unwrap_or("");
        let name = message["params"][if method == "resources/read" { "uri" } else { "name" }].as_str().unwrap_or("");
        let revision = self.initialized["result"]["protocolVersion"].as_str().unwrap_or(self.profile.revision);
        let mut headers = match self.era {
            Era::Legacy => vec![("MCP-Protocol-Version", revision), ("Mcp-Session-Id", &self.session)],
            Era::Modern => vec![("MCP-Protocol-Version", MODERN), ("Mcp-Method", method), ("Mcp-Name", name)],
        };
        headers.push(("Authorization", &self.profile.authorization));
        let stream = port.begin(&format!("POST {}", self.profile.path), &headers, bytes);
        if message["id"].is_null() || method.is_empty() {
            return assert_eq!(Response::read(stream).unwrap().status, 202);
        }
        open.insert(message["id"].to_string(), stream.try_clone().unwrap());
        self.inbox.fill_from(|| Response::read(stream).into_iter().flat_map(Response::messages));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// A request of this client's era, with its next id.
    pub fn compose(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let request = request(self.last_id, method, params);
        if self.era == Era::Modern { modern(request, &self.profile.capabilities) } else { request }
    }

    /// Returns the id.
    pub fn begin(&mut self, method: &str, params: Value) -> Value {
        let request = self.compose(method, params);
        self.send(&request);
        request["id"].clone()
    }

    pub fn begin_call(&mut self, name: &str, arguments: Value) -> Value {
        self.begin("tools/call", json!({"name": name, "arguments": arguments}))
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.wait(&id)
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": name, "arguments": arguments}))
    }

    #[track_caller]
    pub fn names(&mut self) -> Vec<String> {
        let tools = self.ask("tools/list", json!({}))["result"]["tools"].take();
        tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// The response with this id, as it was written.
    pub fn response_to(&self, id: &Value) -> Option<String> {
        let inbox = self.inbox.0.lock().unwrap();
        inbox
            .iter()
            .find(|(message, _)| message["id"] == *id && message["method"].is_null())
            .map(|(_, line)| line.clone())
    }

    /// All that it has been sent.
    pub fn transcript(&self) -> String {
        let inbox = self.inbox.0.lock().unwrap();
        inbox.iter().fold(self.initialized.to_string(), |transcript, (_, line)| transcript + "\n" + line)
    }

    pub fn count_responses_to(&self, id: &Value) -> usize {
        let inbox = self.inbox.0.lock().unwrap();
        inbox.iter().filter(|(message, _)| message["id"] == *id && message["method"].is_null()).count()
    }

    #[track_caller]
    pub fn wait(&self, id: &Value) -> Value {
        serde_json::from_str(&until("the response comes", || self.response_to(id))).unwrap()
    }

    /// The gateway's requests or notifications of this method so far.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let inbox = self.inbox.0.lock().unwrap();
        inbox.iter().filter(|(message, _)| message["method"] == method).map(|(message, _)| message.clone()).collect()
    }

    #[track_caller]
    pub fn first(&self, method: &str) -> Value {
        until(method, || self.received(method).into_iter().next())
    }

    /// What the gateway has granted to the `subscriptions/listen` with this id.
    #[track_caller]
    pub fn acknowledgement(&self, id: &Value) -> Value {
        let is_its = |notice: &Value| notice["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"] == *id;
        let find = || self.received("notifications/subscriptions/acknowledged").into_iter().find(is_its);
        until("the subscription is acknowledged", find)["params"]["notifications"].take()
    }

    /// In the way of the era and the transport.
    pub fn cancel(&mut self, id: &Value) {
        match (&self.link, self.era) {
            (Link::Http(..), Era::Modern) => self.hang_up(id),
            _ => self.notify("notifications/cancelled", json!({"requestId": id})),
        }
    }

    /// Frees the descriptor of a request that has been answered.
    pub fn forget_connection(&mut self, id: &Value) {
        if let Link::Http(_, open) = &mut self.link {
            open.remove(&id.to_string());
        }
    }

    /// Closes the connection of this request, or on stdio the only one.
    pub fn hang_up(&mut self, id: &Value) {
        match &mut self.link {
            Link::Http(_, open) => open[&id.to_string()].shutdown(Shutdown::Both).unwrap(),
            Link::Stdio(stdin) => *stdin = None,
        }
    }

    /// Does what it takes to hear of changes. Returns the id of the subscription, or null.
    pub fn subscribe(&mut self) -> Value {
        self.listen(json!({"toolsListChanged": true}))
    }

    /// Like [`subscribe`](Self::subscribe), with the filter that a modern client sends.
    pub fn listen(&mut self, filter: Value) -> Value {
        match (&self.link, self.era) {
            (_, Era::Modern) => {
                let id = self.begin("subscriptions/listen", json!({"notifications": filter}));
                self.acknowledgement(&id);
                return id;
            }
            (Link::Http(port, _), Era::Legacy) => {
                let response = port.request(
                    &format!("GET {}", self.profile.path),
                    &[("Mcp-Session-Id", &self.session), ("Authorization", &self.profile.authorization)],
                );
                assert_eq!(response.status, 200);
                self.inbox.fill_from(|| response.messages());
            }
            (Link::Stdio(_), Era::Legacy) => {}
        }
        Value::Null
    }
}
