//! The agents' files, and a client that starts an entry.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::rows::rows_in;
use crate::support::{Scene, fixture};

pub const CLAUDE: &str = ".claude.json";
pub const CODEX: &str = ".codex/config.toml";
pub const CURSOR: &str = ".cursor/mcp.json";
pub const DESKTOP: &str = ".config/Claude/claude_desktop_config.json";
pub const GEMINI: &str = ".gemini/settings.json";
pub const OPENCODE: &str = ".config/opencode/opencode.jsonc";
pub const VSCODE: &str = ".config/Code/User/mcp.json";
pub const CONFIG: &str = ".config/cordis-mcp/cordis.yml";
pub const RECORD: &str = ".local/state/cordis-mcp/agents/connections.json";
pub const SECRET: &str = "sk9Fq27LmZx41TbVw83Rk";

/// An entry for the scripted fixture. `more` adds fields, or replaces them.
pub fn server(more: Value) -> Value {
    crate::remote::merged(json!({"command": fixture(), "args": ["scripted"]}), more)
}

/// An entry for a script that runs before the fixture does.
pub fn wrapped(script: &str) -> Value {
    json!({"command": "sh", "args": ["-c", format!("{script}; exec {} scripted", fixture().display())]})
}

pub fn write_servers(scene: &Scene, file: &str, servers: Value) {
    scene.write(file, format!("{:#}\n", json!({"mcpServers": servers})));
}

/// The table of a Codex entry for the scripted fixture.
pub fn codex_server(name: &str, more: &str) -> String {
    format!("[mcp_servers.{name}]\ncommand = {:?}\nargs = [\"scripted\"]\n{more}\n", fixture())
}

pub fn text_of(scene: &Scene, file: &str) -> String {
    fs::read_to_string(scene.path(file)).unwrap()
}

/// The entries of an agent's file.
#[track_caller]
pub fn entries(scene: &Scene, file: &str) -> Value {
    let text = text_of(scene, file);
    let document: Value = if file.ends_with(".toml") {
        toml::from_str(&text).unwrap()
    } else {
        jsonc_parser::parse_to_ast(&text, &Default::default(), &Default::default()).unwrap().value.unwrap().into()
    };
    ["mcpServers", "mcp_servers", "servers", "mcp"].iter().find_map(|key| document.get(key)).unwrap().clone()
}

/// The `config` of each row in the user's config.
pub fn rows(scene: &Scene) -> Vec<Value> {
    rows_in(&text_of(scene, CONFIG)).as_array().unwrap().iter().map(|row| row["config"].clone()).collect()
}

/// The arguments of an entry that runs the gateway.
#[track_caller]
pub fn gateway_args(entry: &Value) -> Vec<String> {
    let words = command_line(entry);
    assert_eq!(words[0], env!("CARGO_BIN_EXE_cordis-mcp"), "{entry}");
    words[1..].into()
}

fn command_line(entry: &Value) -> Vec<String> {
    let command = entry["command"].as_array().cloned().unwrap_or_else(|| vec![entry["command"].clone()]);
    let words = command.into_iter().chain(entry["args"].as_array().cloned().unwrap_or_default());
    words.map(|word| word.as_str().unwrap().into()).collect()
}

/// A client of one entry, after its handshake.
pub struct Client {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Client {
    /// Starts the entry with `HOME`, `PATH`, its own `env`, and `given` in place of what its agent would pass or expand.
    pub fn start(scene: &Scene, entry: &Value, folder: &Path, given: &[(&str, &str)]) -> Self {
        let words = command_line(entry);
        let own = entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, value.as_str().unwrap()));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder).env_clear().env("HOME", scene.path(""));
        command.env("PATH", std::env::var_os("PATH").unwrap()).envs(own).envs(given.iter().copied());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut client = Self { answers: BufReader::new(child.stdout.take().unwrap()), child };
        let info = json!({"name": "agent", "version": "1"});
        client.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info}));
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}));
        let mut messages =
            (&mut self.answers).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let answer = messages.find(|message| message["id"] == method).expect("the entry's program has ended");
        assert!(answer["error"].is_null(), "{answer}");
        answer["result"].clone()
    }

    pub fn tools(&mut self) -> Vec<String> {
        let listed = self.ask("tools/list", json!({}));
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// The text that a tool returns.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_ne!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().into()
    }

    /// The variables of the fixture behind the entry.
    #[track_caller]
    pub fn env(&mut self) -> Value {
        serde_json::from_str(&self.call("env", json!({}))).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.stdin.take();
        let _ = self.child.wait();
    }
}

/// The variables of the server behind an entry that is started in the home folder.
#[track_caller]
pub fn env_behind(scene: &Scene, entry: &Value, given: &[(&str, &str)]) -> Value {
    Client::start(scene, entry, &scene.path(""), given).env()
}
