//! `resources`: lists the servers' resources and templates, or prints one resource.

use std::io::{self, IsTerminal};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use cordis_host::Focus;
use mcp_wire::json;
use mcp_wire::protocol::method;
use serde_json::json;

use super::consult::{Common, mcp_request};
use crate::app::App;
use crate::exit::Exit;
use crate::terminal::{self, table};

#[derive(Args)]
pub struct Options {
    /// Print this resource: one that is listed, or that fits a template
    uri: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(app: &App, Options { uri, common }: Options) -> anyhow::Result<Exit> {
    let shown = match uri {
        Some(uri) => read(app, common, &uri).await?,
        None => list(app, common).await?.map(String::into_bytes),
    };
    match shown {
        Ok(shown) => app.finish_with(shown).await.map(|()| Exit::Done),
        Err(exit) => Ok(exit),
    }
}

fn items<'a>(result: &'a str, key: &str) -> Vec<&'a str> {
    json::items(json::get(result, &[key]).unwrap_or("[]"))
}

fn text(object: &str, key: &str) -> Option<String> {
    json::unquote(json::get(object, &[key])?).map(Into::into)
}

async fn list(app: &App, common: Common) -> anyhow::Result<Result<String, Exit>> {
    let requests = [method::LIST_RESOURCES, method::LIST_TEMPLATES].map(|method| (method, json!({})));
    Ok(mcp_request(app, common, Focus::Everything, requests).await?.map(|[resources, templates]| {
        let all = [items(&resources, "resources"), items(&templates, "resourceTemplates")].concat();
        if common.json {
            return terminal::json_for_stdout(json::list(all));
        }
        if all.is_empty() {
            tracing::warn!("no server offers resources; `cordis-mcp status` shows the rows");
            return String::new();
        }
        let row = |entry: &&str| {
            let uri = text(entry, "uri").or_else(|| text(entry, "uriTemplate"));
            [uri, text(entry, "mimeType"), text(entry, "name")].map(Option::unwrap_or_default)
        };
        table(["URI", "TYPE", "NAME"], all.iter().map(row))
    }))
}

async fn read(app: &App, common: Common, uri: &str) -> anyhow::Result<Result<Vec<u8>, Exit>> {
    match mcp_request(app, common, Focus::Everything, [(method::READ_RESOURCE, json!({"uri": uri}))]).await? {
        Ok([result]) if common.json => Ok(Ok(terminal::json_for_stdout(result).into())),
        Ok([result]) => contents(&items(&result, "contents")).map(Ok),
        Err(exit) => Ok(Err(exit)),
    }
}

/// A single binary content is written as it is to a file or a pipe.
fn contents(contents: &[&str]) -> anyhow::Result<Vec<u8>> {
    if let [only] = contents
        && !io::stdout().is_terminal()
        && let Some(blob) = text(only, "blob")
    {
        return BASE64_STANDARD.decode(blob).context("the resource is not valid base64; --json prints it as it came");
    }
    let show = |content: &&str| {
        let uri = || text(content, "uri").unwrap_or_default();
        text(content, "text")
            .unwrap_or_else(|| format!("[binary resource {} not shown; redirect it to a file, or use --json]", uri()))
    };
    Ok(terminal::text_for_stdout(contents.iter().map(show).collect::<Vec<_>>().join("\n")).into())
}
