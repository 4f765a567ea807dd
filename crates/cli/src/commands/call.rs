use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use cordis_host::{Arguments, Block, Focus, Projection};

use super::consult::{Common, consult, refused};
use crate::app::App;
use crate::control::{Call, Input, Reply, Request, spellings};
use crate::exit::Exit;
use crate::terminal::{self, Activity};

#[derive(Args)]
pub struct Options {
    /// The tool, as `tools` lists it, or as SERVER__TOOL or SERVER.TOOL
    name: String,
    /// A JSON object; or - to read one from standard input; or key=value pairs, typed by the tool's schema (key:=JSON
    /// to say the type yourself)
    arguments: Vec<String>,
    /// Put the result's images into this folder
    #[arg(long, value_name = "DIR")]
    save_images: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(app: &App, Options { name, arguments, save_images, common }: Options) -> anyhow::Result<Exit> {
    let input = read_input(arguments).await?;
    let activity = Activity::new(&format!("calling {name}"));
    let call = Call {
        name: name.clone(),
        input,
        save_images: save_images.map(std::path::absolute).transpose()?,
        with_value: common.json,
    };
    let reply =
        consult(app, common, Focus::OwnersOf(spellings(&name)), Request::Call(call), terminal::listener(&activity))
            .await?;
    drop(activity);
    let (is_error, content, value) = match reply {
        Reply::Called { is_error, content, value } => (is_error, content, value),
        Reply::Refused { exit: Exit::Failed, ref message } if common.json => {
            let content = Projection { blocks: vec![Block::text(message.as_str())] };
            refused(reply);
            (true, content, None)
        }
        other => return Ok(refused(other)),
    };
    let shown = if common.json {
        let (content, value) = (serde_json::to_string(&content)?, value.as_deref().unwrap_or("null"));
        terminal::json_for_stdout(format!(r#"{{"isError":{is_error},"content":{content},"value":{value}}}"#)).into()
    } else {
        terminal::text_for_stdout(content.into_text())
    };
    app.finish_with(shown).await?;
    Ok(if is_error { Exit::Failed } else { Exit::Done })
}

/// Finds what is wrong with the arguments before anything is started.
async fn read_input(words: Vec<String>) -> anyhow::Result<Input> {
    let is_pair = |word: &String| {
        word.split_once('=').is_some_and(|(key, _)| !key.is_empty() && !key.trim_start().starts_with(['{', '[', '"']))
    };
    let json = match &words[..] {
        _ if words.iter().all(is_pair) => return Ok(Input::Pairs(words)),
        [word] if word == "-" => tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()))
            .await?
            .context("cannot read standard input")?,
        [json] if json.contains(['{', '[']) || json.trim().is_empty() => json.clone(),
        _ => bail!("the arguments must be one JSON object, or all of the form key=value"),
    };
    let json = json.trim_start_matches('\u{feff}');
    let arguments = if json.trim().is_empty() { Arguments::default() } else { json.parse()? };
    Ok(Input::Json(arguments.as_str().into()))
}
