//! `serve`: the gateway, on standard input and output or over HTTP.

mod http;
mod lineage;
mod stdio;
mod token;

use std::path::Path;

use anyhow::bail;
use clap::Args;
use cordis_gateway::{Catalogs, Gateway};
use cordis_host::{Focus, RowError, RowState};
use mcp_wire::protocol::GATEWAYS_VARIABLE;
use tokio_util::task::AbortOnDropHandle;

use self::lineage::Lineage;
use super::filter::FilterOptions;
use super::search_model::SearchModelOption;
use crate::app::App;
use crate::control;
use crate::exit::Exit;
use crate::paths::CONFIG_FILE_NAME;
use crate::sources::Trust;

#[derive(Args)]
#[command(after_help = "Example:\n  cordis-mcp serve --only 'github__*' --read-only")]
pub struct Options {
    /// Offer only this server, as it is: a serverName or a row's id. Over HTTP, each server is at /mcp/NAME
    #[arg(conflicts_with_all = ["on_demand", "search_model", "address"])]
    name: Option<String>,
    /// List only three tools, to search the others and to call them
    #[arg(long)]
    on_demand: bool,
    #[command(flatten)]
    search_model: SearchModelOption,
    #[command(flatten)]
    filter: FilterOptions,
    #[command(flatten)]
    http: http::Options,
}

impl Options {
    /// Whether `--http` was given. Only then does it serve on several threads at once.
    pub fn is_for_http(&self) -> bool {
        self.http.address.is_some()
    }
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let lineage = Lineage::of(app, options.name.as_deref())?;
    let search_model = options.search_model.find(&app.environment)?;
    log_choice_of_config(app);
    let gateway_options = cordis_gateway::Options {
        is_on_demand: options.on_demand,
        is_stateless: options.http.stateless,
        instance: Some(lineage.own_name),
        filter: options.filter.into(),
    };
    // Whoever finds the port open may use `--attach` next, so the control socket opens first. And no server is started
    // before the port is ours.
    let control = control::Socket::open(app, Trust::OnlyNamed, options.name.clone());
    let port = http::Port::open(app, options.http).await?;

    let builder = Catalogs::UseAndSleep.apply(app.builder(Trust::OnlyNamed)).watch();
    let builder = builder.environment(app.environment.clone().with(GATEWAYS_VARIABLE, lineage.all_names));
    let builder = builder.focus(options.name.clone().map_or(Focus::Everything, Focus::Row));
    let host = app.start(if port.is_some() {
        builder.client(cordis_gateway::shared_client())
    } else {
        builder.expect_client()
    })?;
    if let Some(name) = &options.name
        && host.row(name)?.state == RowState::Disabled
    {
        bail!(RowError::Disabled(name.clone()));
    }
    let gateway = Gateway::with_options(host.clone(), gateway_options);
    let _control = control.serve(&gateway);
    let _indexing = search_model.map(|model| AbortOnDropHandle::new(tokio::spawn(model.assist(gateway.clone()))));

    let serving = async {
        match port {
            Some(port) => port.serve(&gateway, app).await,
            None => app.interruptible(stdio::serve(&gateway, options.name)).await,
        }
    };
    let exit = tokio::select! {
        exit = serving => exit?,
        Err(essential) = host.settled() => return Err(essential.into()),
    };
    Ok(if exit == Exit::Terminated { Exit::Done } else { exit })
}

fn log_choice_of_config(app: &App) {
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
    match app.config_path(Trust::OnlyNamed) {
        Some(path) if path.exists() => tracing::info!("serving {}", absolute(&path).display()),
        Some(path) if app.sources.config.is_none() => tracing::info!("there is no {} yet", path.display()),
        _ => {}
    }
    if app.sources.config.is_some() {
        return;
    }
    let projects_config = app.project().join(CONFIG_FILE_NAME);
    let local_config = absolute(CONFIG_FILE_NAME.as_ref());
    let is_passed_over = |config: &Path| config.exists() && !crate::paths::is_user_config(config);
    if app.runs_project_rows() {
        tracing::info!("serving {} too, as the project is trusted", projects_config.display());
    } else if is_passed_over(&projects_config) {
        tracing::warn!(
            "passed over {}: a config runs commands, so `serve` takes this one only after `cordis-mcp trust`, or with --config",
            projects_config.display()
        );
    }
    if local_config != projects_config && is_passed_over(&local_config) {
        tracing::warn!(
            "passed over {}: a config runs commands, so `serve` takes this one only with --config",
            local_config.display()
        );
    }
}
