//! `prompts`: lists the servers' prompts, or prints one.

use anyhow::Context;
use clap::Args;
use cordis_host::Focus;
use mcp_wire::json;
use mcp_wire::protocol::{NAME_PREFIX, method};
use serde_json::{Map, Value, json};

use super::consult::{Common, mcp_request};
use crate::app::App;
use crate::exit::Exit;
use crate::terminal::{self, table};

#[derive(Args)]
pub struct Options {
    /// Print this prompt, as `prompts` lists it
    name: Option<String>,
    /// Its arguments, as key=value
    arguments: Vec<String>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(app: &App, Options { name, arguments, common }: Options) -> anyhow::Result<Exit> {
    let (focus, request) = match &name {
        Some(name) => {
            let params = json!({"name": name, "arguments": pairs(&arguments)?});
            (Focus::OwnerOf([NAME_PREFIX, name].concat()), (method::GET_PROMPT, params))
        }
        None => (Focus::Everything, (method::LIST_PROMPTS, json!({}))),
    };
    let [result] = match mcp_request(app, common, focus, [request]).await? {
        Ok(results) => results,
        Err(exit) => return Ok(exit),
    };
    let shown = match (name, common.json) {
        (Some(_), true) => terminal::json_for_stdout(result),
        (Some(_), false) => terminal::text_for_stdout(messages(&serde_json::from_str(&result)?)),
        (None, true) => terminal::json_for_stdout(json::get(&result, &["prompts"]).unwrap_or("[]").into()),
        (None, false) => list(&serde_json::from_str(&result)?),
    };
    app.finish_with(shown).await?;
    Ok(Exit::Done)
}

/// A prompt's arguments are always text.
fn pairs(words: &[String]) -> anyhow::Result<Map<String, Value>> {
    let mut arguments = Map::new();
    for word in words {
        let (key, value) = word.split_once('=').context("a prompt's arguments must be of the form key=value")?;
        anyhow::ensure!(arguments.insert(key.into(), value.into()).is_none(), "{key} is given twice");
    }
    Ok(arguments)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(result: &Value) -> String {
    if items(&result["prompts"]).is_empty() {
        tracing::warn!("no server offers prompts; `cordis-mcp status` shows the rows");
        return String::new();
    }
    let argument = |argument: &Value| match text(&argument["name"]) {
        name if argument["required"] == true => name.to_owned(),
        name => format!("[{name}]"),
    };
    let row = |prompt: &Value| {
        let arguments: Vec<_> = items(&prompt["arguments"]).iter().map(argument).collect();
        let description = text(&prompt["description"]).trim().lines().next().unwrap_or_default();
        [text(&prompt["name"]).into(), arguments.join(" "), description.into()]
    };
    table(["NAME", "ARGUMENTS", "DESCRIPTION"], items(&result["prompts"]).iter().map(row))
}

/// The text of each message. Roles are shown unless all messages are the user's, so that a plain prompt can be piped.
fn messages(result: &Value) -> String {
    let messages = items(&result["messages"]);
    let has_roles = messages.iter().any(|message| message["role"] != "user");
    let show = |message: &Value| {
        let role = if has_roles { format!("{}: ", text(&message["role"])) } else { String::new() };
        role + &content(&message["content"])
    };
    messages.iter().map(show).collect::<Vec<_>>().join("\n\n")
}

fn content(block: &Value) -> String {
    let resource = &block["resource"];
    match text(&block["type"]) {
        "text" => text(&block["text"]).into(),
        "resource" if resource["text"].is_string() => {
            format!("[resource {}]\n{}", text(&resource["uri"]), text(&resource["text"]))
        }
        "resource_link" => format!("[resource link: {} <{}>]", text(&block["name"]), text(&block["uri"])),
        kind => format!("[{kind} not shown; --json prints it]"),
    }
}
