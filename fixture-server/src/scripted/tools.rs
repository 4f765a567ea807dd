use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{Fault, Server, refuse, respond, send, write};

const NAMES: [&str; 12] =
    ["ask", "change", "echo", "env", "exit", "large", "pid", "refuse", "reply", "sleep", "spawn", "write"];
const PAGE: u64 = 40;

fn text(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}]})
}

fn definition(name: &str) -> Value {
    json!({"name": name, "description": "A scripted tool", "inputSchema": {"type": "object"}})
}

fn announce_change() {
    send(&json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
}

impl Server {
    /// A cursor is only a position, so a change in mid-fetch mixes two versions, as it does on real servers.
    pub(super) fn list(&self, id: &Value, cursor: Option<&str>) {
        if self.failing_lists.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            return refuse(id, -32603, "hiccup", &Value::Null);
        }
        let cursor = cursor.filter(|_| !self.has(Fault::StuckCursor));
        let (start, version) = (cursor.and_then(|cursor| cursor.parse().ok()).unwrap_or(0), self.version.load(SeqCst));
        let count = if self.has(Fault::EndlessPages) { u64::MAX } else { self.options.versioned };
        let mut tools: Vec<_> =
            (start..count.min(start + PAGE)).map(|n| definition(&format!("v{version}_{n}"))).collect();
        if start == 0 {
            tools.extend(
                NAMES
                    .map(definition)
                    .into_iter()
                    .chain(serde_json::from_str::<Vec<Value>>(&self.options.define).unwrap_or_default()),
            );
        }
        if self.has(Fault::ChangeInMidFetch) && version == 0 {
            self.version.store(1, SeqCst);
            announce_change();
        }
        respond(id, json!({"tools": tools, "nextCursor": (start + PAGE < count).then(|| (start + PAGE).to_string())}));
    }

    pub(super) fn call(self: &Arc<Self>, id: &Value, params: &Value) {
        let arguments = &params["arguments"];
        let (string, number) = (|name: &str| arguments[name].as_str(), |name: &str| arguments[name].as_u64());
        // Any tool answers with exactly `raw` if that is given; `reply` is the one that does nothing else.
        if let Some(raw) = string("raw") {
            return respond(id, raw);
        }
        match params["name"].as_str().unwrap_or_default() {
            "ask" => self.ask(id, params),
            "change" => {
                let version = self.version.fetch_add(number("by").unwrap_or(1), SeqCst) + number("by").unwrap_or(1);
                self.failing_lists.store(number("failures").unwrap_or(0), SeqCst);
                (0..number("notices").unwrap_or(1)).for_each(|_| announce_change());
                respond(id, text(version));
            }
            "echo" => respond(id, text(string("text").unwrap_or_default())),
            "env" => respond(
                id,
                text(Value::from(std::env::vars().map(|(name, value)| (name, value.into())).collect::<Map<_, _>>())),
            ),
            "exit" => {
                eprint!("{}", string("stderr").unwrap_or_default());
                std::process::exit(3);
            }
            "large" => respond(
                id,
                format_args!(
                    r#"{{"content":[{{"type":"text","text":"{}"}}]}}"#,
                    "x".repeat(number("bytes").unwrap_or(0) as usize)
                ),
            ),
            "pid" => respond(id, text(std::process::id())),
            "refuse" => refuse(id, -32000, string("message").unwrap_or_default(), &Value::Null),
            "sleep" => sleep(id.clone(), params.clone()),
            // Runs a shell script, in a process group of its own if asked, and tells its pid.
            "spawn" => {
                let mut command = Command::new("sh");
                command.args(["-c", string("script").unwrap_or_default()]).stdin(std::process::Stdio::null());
                if arguments["group"] == true {
                    command.process_group(0);
                }
                respond(id, text(command.spawn().map_or(0, |child| child.id())));
            }
            // Writes `stdout` and `stderr` each `times` times, with $ID replaced; then answers, unless `silent`.
            "write" => {
                let repeated = |name| {
                    string(name)
                        .unwrap_or_default()
                        .replace("$ID", &id.to_string())
                        .repeat(number("times").unwrap_or(1) as usize)
                };
                write(repeated("stdout").as_bytes());
                eprint!("{}", repeated("stderr"));
                if arguments["silent"] != true {
                    respond(id, text("written"));
                }
            }
            other => respond(id, text(format!("ran {other}"))),
        }
    }

    /// Puts a form to the client in the way of the server's era, and returns the client's answer as text.
    fn ask(&self, id: &Value, params: &Value) {
        let properties = json!({"name": {"type": "string"}, "colour": {"type": "string", "default": "blue"}});
        let form = json!({"message": "Who are you?", "requestedSchema": {"type": "object", "properties": properties, "required": ["name"]}});
        if !self.has(Fault::ModernOnly) {
            let mut asked = self.asked.lock().expect("no thread panics with it");
            send(&json!({"jsonrpc": "2.0", "id": asked.len(), "method": "elicitation/create", "params": form}));
            asked.push(id.clone());
        } else if params["requestState"] == "asked" {
            respond(id, text(&params["inputResponses"]["who"]));
        } else {
            respond(
                id,
                json!({"resultType": "input_required", "requestState": "asked", "inputRequests": {"who": {"method": "elicitation/create", "params": form}}}),
            );
        }
    }

    pub(super) fn take_answer(&self, answer: &Value) {
        let asked = self.asked.lock().expect("no thread panics with it");
        if let Some(call) = answer["id"].as_u64().and_then(|index| asked.get(index as usize)) {
            respond(call, text(&answer["result"]));
        }
    }
}

/// Reports one step of progress if asked to, and after `ms` answers with `text`, or with a text of `bytes`.
fn sleep(id: Value, params: Value) {
    std::thread::spawn(move || {
        if let Some(token) = params["_meta"].get("progressToken") {
            send(
                &json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": token, "progress": 1, "total": 2}}),
            );
        }
        std::thread::sleep(Duration::from_millis(params["arguments"]["ms"].as_u64().unwrap_or(0)));
        match params["arguments"]["bytes"].as_u64() {
            Some(bytes) => respond(&id, text("x".repeat(bytes as usize))),
            None => respond(&id, text(params["arguments"]["text"].as_str().unwrap_or("slept"))),
        }
    });
}
