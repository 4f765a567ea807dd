//! The side that has every feature of a server, in either era: prompts, resources, templates, completions,
//! subscriptions, log messages and instructions. It answers one request at a time.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};

const MODERN: &str = "2026-07-28";
const LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
const TOOLS: [&str; 10] = ["become", "client", "echo", "exit", "pid", "refuse", "reply", "say", "tell", "touch"];
const PAGE: usize = 20;

#[derive(Args)]
pub struct Options {
    /// Appears in its name, its instructions, its URIs and its answers
    #[arg(long, default_value = "s")]
    label: String,
    /// Append a JSON line to this file at the start, and for each message
    #[arg(long)]
    journal: Option<PathBuf>,
    /// Speak only the stateless revision
    #[arg(long)]
    modern: bool,
    /// A JSON object that changes what it offers. The tool `become` takes the same members
    #[arg(long, default_value = "{}")]
    script: String,
}

/// How the server differs from the usual one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Script {
    /// The newest revision with a handshake that it speaks.
    revision: Option<String>,
    capabilities: Option<Value>,
    instructions: Option<String>,
    /// Definitions that follow the usual ones.
    tools: Vec<Value>,
    prompts: Vec<Value>,
    resources: Vec<Value>,
    templates: Vec<Value>,
    /// The methods that fail with an internal error.
    failing: Vec<String>,
    /// The methods that it does not know.
    lacking: Vec<String>,
    /// The methods that it never answers.
    ignored: Vec<String>,
    /// The methods of the lists that always have another page.
    endless: Vec<String>,
    /// The lifetime of its modern results; an hour if not given.
    ttl_ms: Option<u64>,
}

/// A result, or a JSON-RPC error.
type Answer = Result<Value, Value>;

struct Server {
    options: Options,
    journal: Option<File>,
    /// The JSON that `script` was read from.
    script_source: Value,
    script: Script,
    /// The params of `initialize`.
    client: Value,
    log_level: Value,
    subscribed: BTreeSet<String>,
    /// The id and the granted filter of each open `subscriptions/listen`.
    listeners: Vec<(Value, Value)>,
}

pub fn run(options: Options) -> io::Result<()> {
    let open = |path| File::options().append(true).create(true).open(path);
    let mut server = Server {
        journal: options.journal.as_ref().map(open).transpose()?,
        script_source: serde_json::from_str(&options.script)?,
        script: serde_json::from_str(&options.script)?,
        options,
        client: Value::Null,
        log_level: "error".into(),
        subscribed: BTreeSet::new(),
        listeners: Vec::new(),
    };
    server.note("start", &Value::Null);
    for line in io::stdin().lock().lines() {
        server.take(&serde_json::from_str(&line?)?);
    }
    Ok(())
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    let _ = writeln!(io::stdout(), "{message}");
}

fn error(code: i64, message: &str, data: Value) -> Value {
    json!({"code": code, "message": message, "data": data})
}

fn text(text: impl ToString) -> Answer {
    Ok(json!({"content": [{"type": "text", "text": text.to_string()}]}))
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn meta<'a>(params: &'a Value, key: &str) -> &'a Value {
    &params["_meta"][format!("io.modelcontextprotocol/{key}")]
}

impl Server {
    fn note(&self, event: &str, message: &Value) {
        if let Some(mut journal) = self.journal.as_ref() {
            let entry = json!({"event": event, "pid": std::process::id(), "message": message});
            let _ = journal.write_all(format!("{entry}\n").as_bytes());
        }
    }

    fn take(&mut self, message: &Value) {
        let (id, params) = (&message["id"], &message["params"]);
        let method = message["method"].as_str().unwrap_or("response");
        self.note(method, message);
        match method {
            "notifications/cancelled" => self.listeners.retain(|(id, _)| *id != params["requestId"]),
            "subscriptions/listen" if self.options.modern => self.listen(id, &params["notifications"]),
            _ if id.is_null() || method == "response" || self.script.ignored.iter().any(|other| other == method) => {}
            _ => send(match self.answer(method, params) {
                Ok(result) if self.options.modern => json!({"id": id, "result": self.modernize(method, result)}),
                Ok(result) => json!({"id": id, "result": result}),
                Err(error) => json!({"id": id, "error": error}),
            }),
        }
    }

    fn answer(&mut self, method: &str, params: &Value) -> Answer {
        let is_modern = self.options.modern;
        let label = &self.options.label;
        let is_in = |methods: &[String]| methods.iter().any(|listed| listed == method);
        let unknown = error(-32601, "Method not found", json!({"method": method}));
        match method {
            _ if is_modern && meta(params, "protocolVersion") != MODERN => {
                Err(error(-32022, "Unsupported protocol version", json!({"supported": [MODERN]})))
            }
            _ if is_in(&self.script.failing) => Err(error(-32603, "The database is away", Value::Null)),
            _ if is_in(&self.script.lacking) => Err(unknown),
            "initialize" if !is_modern => {
                self.client = params.clone();
                let newest = self.script.revision.as_deref().unwrap_or("2025-11-25");
                let version = newest.min(string(&params["protocolVersion"]));
                Ok(self.describe([("protocolVersion", version.into()), ("serverInfo", self.info())]))
            }
            "server/discover" if is_modern => Ok(self.describe([("supportedVersions", json!([MODERN]))])),
            "ping" if !is_modern => Ok(json!({})),
            "tools/list" => {
                let usual = TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
                self.page(method, params, "tools", &[&usual[..], &self.script.tools].concat())
            }
            "prompts/list" => {
                let usual = json!({"name": "greet", "arguments": [{"name": "who", "required": true}]});
                self.page(method, params, "prompts", &[&[usual][..], &self.script.prompts].concat())
            }
            "resources/list" => {
                let usual = json!({"uri": format!("note://{label}/one"), "name": "note"});
                self.page(method, params, "resources", &[&[usual][..], &self.script.resources].concat())
            }
            "resources/templates/list" => {
                let usual = json!({"uriTemplate": format!("item://{label}/{{id}}"), "name": "item"});
                self.page(method, params, "resourceTemplates", &[&[usual][..], &self.script.templates].concat())
            }
            "tools/call" => self.call(params),
            "prompts/get" => match params["arguments"]["who"].as_str() {
                Some(who) => {
                    let content = json!({"type": "text", "text": format!("{label} greets {who}")});
                    Ok(json!({"description": params["name"], "messages": [{"role": "user", "content": content}]}))
                }
                None => Err(error(-32602, "Invalid prompt", json!({"prompt": params["name"]}))),
            },
            "resources/read" | "resources/subscribe" if string(&params["uri"]).ends_with("absent") => {
                Err(error(if is_modern { -32602 } else { -32002 }, "Resource not found", json!({"uri": params["uri"]})))
            }
            "resources/read" => {
                let uri = string(&params["uri"]);
                Ok(json!({"contents": [{"uri": uri, "text": format!("{label} holds {uri}")}]}))
            }
            "completion/complete" => {
                let target = params["ref"].get("name").unwrap_or(&params["ref"]["uri"]);
                let value = format!("{label} {} {}", string(target), string(&params["argument"]["value"]));
                Ok(json!({"completion": {"values": [value]}}))
            }
            "resources/subscribe" if !is_modern => {
                self.subscribed.insert(string(&params["uri"]).into());
                Ok(json!({}))
            }
            "resources/unsubscribe" if !is_modern => {
                self.subscribed.remove(string(&params["uri"]));
                Ok(json!({}))
            }
            "logging/setLevel" if !is_modern => {
                self.log_level = params["level"].clone();
                Ok(json!({}))
            }
            "acme/status" => Ok(json!({"got": params, "_meta": {"acme/load": 3}})),
            _ => Err(unknown),
        }
    }

    fn info(&self) -> Value {
        json!({"name": format!("full-{}", self.options.label), "version": "2.5"})
    }

    fn capabilities(&self) -> Value {
        self.script.capabilities.clone().unwrap_or(json!({
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
            "experimental": {"acme/status": {}},
        }))
    }

    /// The result of a handshake, with the members that only one era has.
    fn describe<const N: usize>(&self, of_era: [(&str, Value); N]) -> Value {
        let usual = format!("Ask {} politely.", self.options.label);
        let instructions = self.script.instructions.clone().unwrap_or(usual);
        let common = [("capabilities", self.capabilities()), ("instructions", instructions.into())];
        common.into_iter().chain(of_era).collect()
    }

    fn modernize(&self, method: &str, mut result: Value) -> Value {
        if result.get("resultType").is_none() {
            result["resultType"] = "complete".into();
        }
        result["_meta"]["io.modelcontextprotocol/serverInfo"] = self.info();
        if method.ends_with("/list") || ["server/discover", "resources/read"].contains(&method) {
            result["ttlMs"] = self.script.ttl_ms.unwrap_or(3_600_000).into();
            result["cacheScope"] = "private".into();
        }
        result
    }

    fn page(&self, method: &str, params: &Value, key: &str, all: &[Value]) -> Answer {
        let start = string(&params["cursor"]).parse().unwrap_or(0);
        let next = start + PAGE;
        if self.script.endless.iter().any(|endless| endless == method) {
            let name = format!("endless:{start}");
            return Ok(
                json!({key: [{"name": name, "uri": name, "uriTemplate": name}], "nextCursor": next.to_string()}),
            );
        }
        let mut page = json!({key: Value::from_iter(all.iter().skip(start).take(PAGE).cloned())});
        if next < all.len() {
            page["nextCursor"] = next.to_string().into();
        }
        Ok(page)
    }

    /// Grants all that is asked for, apart from resources that do not exist.
    fn listen(&mut self, id: &Value, asked: &Value) {
        let mut granted = asked.clone();
        if let Some(Value::Array(uris)) = granted.get_mut("resourceSubscriptions") {
            uris.retain(|uri| !string(uri).ends_with("absent"));
        }
        let params = json!({"_meta": {"io.modelcontextprotocol/subscriptionId": id}, "notifications": granted});
        send(json!({"method": "notifications/subscriptions/acknowledged", "params": params}));
        self.listeners.push((id.clone(), granted));
    }

    /// Notifies each modern listener for whose filter `is_wanted` is true.
    fn tell_listeners(&self, method: &str, mut params: Value, is_wanted: impl Fn(&Value) -> bool) {
        for (id, _) in self.listeners.iter().filter(|(_, filter)| is_wanted(filter)) {
            params["_meta"]["io.modelcontextprotocol/subscriptionId"] = id.clone();
            send(json!({"method": method, "params": params}));
        }
    }

    fn call(&mut self, params: &Value) -> Answer {
        let arguments = &params["arguments"];
        match string(&params["name"]) {
            "become" => self.change_script(arguments),
            "client" => text(if self.options.modern { &params["_meta"] } else { &self.client }),
            "echo" => text(string(&arguments["text"])),
            "exit" => std::process::exit(3),
            "pid" => text(std::process::id()),
            "refuse" => Err(error(4711, "Quota used up", json!({"retryInDays": 3}))),
            name if name.starts_with("reply") => Ok(arguments["result"].clone()),
            "say" => {
                let least = if self.options.modern { meta(params, "logLevel") } else { &self.log_level };
                let rank = |level: &Value| LEVELS.iter().position(|known| level == known).unwrap_or(LEVELS.len());
                let is_wanted = rank(&arguments["level"]) >= rank(least);
                if is_wanted {
                    let params = json!({"level": arguments["level"], "data": arguments["text"]});
                    send(json!({"method": "notifications/message", "params": params}));
                }
                text(if is_wanted { "said" } else { "kept quiet" })
            }
            "tell" => {
                send(json!({"method": arguments["method"], "params": arguments["params"]}));
                text("told")
            }
            "touch" => self.touch(&arguments["uri"]),
            other => text(format!("ran {other}")),
        }
    }

    /// Announces a change of all lists, unless `changes` has `quietly`.
    fn change_script(&mut self, changes: &Value) -> Answer {
        for (key, value) in changes.as_object().into_iter().flatten().filter(|(key, _)| *key != "quietly") {
            self.script_source[key] = value.clone();
        }
        let script = Script::deserialize(&self.script_source);
        self.script = script.map_err(|cause| error(-32602, &cause.to_string(), Value::Null))?;
        if changes["quietly"] == true {
            return text("changed");
        }
        for kind in ["tools", "prompts", "resources"] {
            let method = format!("notifications/{kind}/list_changed");
            if self.options.modern {
                self.tell_listeners(&method, json!({}), |filter| filter[format!("{kind}ListChanged")] == true);
            } else {
                send(json!({"method": method}));
            }
        }
        text("changed")
    }

    /// Announces an update of a resource to its subscribers, and says whether it has any.
    fn touch(&self, uri: &Value) -> Answer {
        const UPDATED: &str = "notifications/resources/updated";
        let has_uri = |filter: &Value| filter["resourceSubscriptions"].as_array().is_some_and(|all| all.contains(uri));
        self.tell_listeners(UPDATED, json!({"uri": uri}), has_uri);
        let is_subscribed = self.subscribed.contains(string(uri));
        if is_subscribed {
            send(json!({"method": UPDATED, "params": {"uri": uri}}));
        }
        let has_listener = self.listeners.iter().any(|(_, filter)| has_uri(filter));
        text(if is_subscribed || has_listener { "watched" } else { "unwatched" })
    }
}
