//! `calls`: the call record, call by call or added up.

mod columns;
mod list;
mod summary;
mod units;

use std::time::Duration;

use anyhow::Context;
use clap::Args;
use cordis_gateway::Catalogs;
use cordis_host::RowState;
use cordis_record::{CallReader, Summary};

use self::list::CallList;
use super::follow;
use crate::app::App;
use crate::exit::Exit;
use crate::paths;
use crate::sources::Trust;
use crate::terminal::Activity;

/// How long the summary waits for the servers that have no stored catalogue.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "Example:\n  cordis-mcp calls --summary")]
pub struct Options {
    /// Print one JSON object a line, for scripts
    #[arg(long)]
    json: bool,
    /// Add up the calls of each server and tool, and show what their definitions cost in tokens
    #[arg(long, conflicts_with_all = ["follow", "lines"])]
    summary: bool,
    #[command(flatten)]
    follow: follow::Options,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let state = paths::state()?;
    if options.summary {
        let mut summary = Summary::default();
        let read = CallReader::new(&state).read_new(|call| summary.add_call(&call));
        read.with_context(|| list::cannot_read(&state))?;
        add_definitions(app, &mut summary).await;
        app.finish_with(if options.json { summary::as_json_lines(&summary) } else { summary::as_text(&summary) })
            .await?;
        Ok(Exit::Done)
    } else {
        follow::print(CallList::new(&state, options.json), options.follow).await
    }
}

/// Adds the tools that the rows list now. If all have stored catalogues, that is over before their servers would start.
async fn add_definitions(app: &App, summary: &mut Summary) {
    let host = match app.start(Catalogs::UseAndSleep.apply(app.builder(Trust::ThisFolder))) {
        Ok(host) => host,
        Err(fault) => return tracing::warn!("the summary has no definitions: {fault:#}"),
    };
    let activity = Activity::new("listing the tools");
    let _ = tokio::time::timeout(LIST_TIMEOUT, host.all_listed()).await;
    drop(activity);
    for row in host.status() {
        if row.tools == 0 && !matches!(row.state, RowState::Ready | RowState::Sleeping | RowState::Disabled) {
            tracing::warn!("the summary lacks the definitions of row {}, which is {}", row.id, row.state);
        }
    }
    for tool in host.tools().iter() {
        summary.add_definition(tool);
    }
}
