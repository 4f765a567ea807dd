//! The side that a test drives message by message. By itself it answers only what it takes to be connected.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

const MODERN: &str = "2026-07-28";

#[derive(Args)]
pub struct Options {
    /// Append a JSON line to this file for each message
    #[arg(long)]
    journal: PathBuf,
    /// Send each line that is appended to this file
    #[arg(long)]
    outbox: PathBuf,
    /// Speak only the stateless revision
    #[arg(long)]
    modern: bool,
}

pub fn run(options: Options) -> io::Result<()> {
    let open = |path| File::options().read(true).append(true).create(true).open(path);
    let mut journal = open(&options.journal)?;
    let outbox = open(&options.outbox)?;
    thread::spawn(move || send_appended_lines(outbox));
    for line in io::stdin().lock().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        let event = message["method"].as_str().unwrap_or("response");
        journal.write_all(format!("{}\n", json!({"event": event, "message": message})).as_bytes())?;
        if let Some((key, outcome)) = answer(event, &message["params"], options.modern) {
            writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": message["id"], key: outcome}))?;
        }
    }
    Ok(())
}

fn send_appended_lines(outbox: File) -> io::Result<()> {
    let mut outbox = BufReader::new(outbox);
    let mut line = String::new();
    loop {
        outbox.read_line(&mut line)?;
        if line.ends_with('\n') {
            io::stdout().write_all(std::mem::take(&mut line).as_bytes())?;
        } else {
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// `result` or `error`, with its value.
fn answer(method: &str, params: &Value, is_modern: bool) -> Option<(&'static str, Value)> {
    let mut capabilities = json!({"tools": {}, "prompts": {}, "logging": {}});
    let result = match method {
        "initialize" if is_modern => {
            let data = json!({"supported": [MODERN]});
            return Some(("error", json!({"code": -32022, "message": "Unsupported protocol version", "data": data})));
        }
        "initialize" => {
            capabilities["tasks"] = json!({"cancel": {}, "requests": {"tools": {"call": {}}}});
            let info = json!({"name": "driven", "version": "1"});
            json!({"protocolVersion": params["protocolVersion"], "capabilities": capabilities, "serverInfo": info})
        }
        "server/discover" => {
            capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
            json!({"supportedVersions": [MODERN], "capabilities": capabilities})
        }
        "tools/list" => {
            let object = json!({"type": "object"});
            let mut long = json!({"name": "long", "inputSchema": object});
            long["outputSchema"] = json!({"type": "object", "required": ["done"]});
            if !is_modern {
                long["execution"] = json!({"taskSupport": "required"});
            }
            json!({"tools": [{"name": "work", "inputSchema": object}, long], "ttlMs": 3_600_000})
        }
        "prompts/list" => json!({"prompts": [{"name": "greet"}], "ttlMs": 3_600_000}),
        "ping" | "logging/setLevel" => json!({}),
        _ => return None,
    };
    Some(("result", result))
}
