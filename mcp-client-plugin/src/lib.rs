//! The `mcp-client` plugin. Each row is one MCP server, whose tools and other features it offers to the host.

mod backoff;
mod bridge;
mod catalog;
mod config;
mod credentials;
mod entries;
mod environment;
mod excerpt;
mod failure;
mod fairness;
mod inbox;
mod login;
mod naming;
mod negotiated;
mod oauth;
mod output_schema;
mod paging;
mod process;
mod projection;
mod quirks;
mod raw_meta;
mod resources;
mod server_log;
mod session;
mod setup;
mod sharing;
mod stored;
mod supervisor;
mod tool;
mod transport;

use std::time::Duration;

use host_abi::{Caller, Config, Error, Fault, Inspection, Plugin, Row, Runtime, State, Status};

use crate::config::{Scope, Settings};
use crate::credentials::Resolver;

/// What a row needs to stop, beyond its `closeTimeoutMs`. It may first wait for the lists that it is to store.
const DISPOSAL_MARGIN: Duration = Duration::from_secs(3);

struct McpClient;

impl Plugin for McpClient {
    fn inspect(config: &Config) -> Inspection {
        let settings = Settings::check(config);
        let label = config.as_typed["serverName"].as_str().filter(|name| naming::is_server_name(name));
        let (secrets, masked) = config::find_secrets(&config.as_typed);
        Inspection {
            essential: settings.as_ref().is_ok_and(|settings| settings.fail_on_startup_error),
            call_timeout: settings.as_ref().ok().map(|settings| settings.call_timeout),
            call_timeout_field: Some("toolCallTimeoutMs".into()),
            disposal_timeout: settings.as_ref().ok().map(|settings| settings.close_timeout + DISPOSAL_MARGIN),
            fault: settings.err(),
            label: label.map(Into::into),
            namespace: label.map(naming::namespace),
            namespace_field: Some("serverName".into()),
            masked: (!secrets.is_empty()).then_some(masked),
            secrets,
            credentials: Settings::credential_names(config),
        }
    }

    async fn run(config: Config, row: Row) -> Result<(), Error> {
        let name = config.as_typed["serverName"].as_str().unwrap_or_default().to_owned();
        let resolver = match Resolver::new(config, row.runtime()).await {
            Ok(resolver) => resolver,
            Err(cause) => {
                tracing::warn!("{name}: {cause}");
                row.report(&Status { state: State::Blocked, error: Some(cause.to_string()), ..Status::default() });
                row.stopping().await;
                return Ok(());
            }
        };
        let mut settings = resolver.without_commands().map_err(with_field)?;
        sharing::assign_role(&mut settings, row.runtime());
        supervisor::supervise(settings, Some(resolver).filter(Resolver::has_commands), row).await;
        Ok(())
    }

    /// `login` asks its caller `{"authorizationUrl": URL}`, which a person must open. The caller need not answer, but
    /// may with `{"redirectedTo": URL}`. `stop` ends the row's shared server, once its requests have finished.
    async fn command(name: String, config: Config, runtime: Runtime, caller: Caller) -> Result<String, Error> {
        let resolver = Resolver::new(config, &runtime).await?;
        let mut settings = resolver.without_commands().map_err(with_field)?;
        // A secret command may ask the user to unlock a vault, so it runs only if its output is needed.
        let needs_output = match name.as_str() {
            cordis_sharing::STOP_COMMAND => settings.scope != Scope::Client,
            _ => settings.target.remote().is_some(),
        };
        if needs_output && resolver.has_commands() {
            settings = resolver.run_commands(settings.startup_timeout, &runtime).await?;
        }
        match name.as_str() {
            "login" => Ok(login::login(settings, &runtime, &caller).await?),
            "logout" => Ok(login::logout(&settings, &runtime).await?),
            cordis_sharing::STOP_COMMAND => {
                sharing::assign_role(&mut settings, &runtime);
                let Some(server) = settings.role.shared_server() else { return Ok(String::new()) };
                let was_running = transport::background::drain(server, &runtime).await?;
                Ok(if was_running { format!("stopped {}", server.name) } else { String::new() })
            }
            _ => Err(format!("mcp-client has no command `{name}`, only `login`, `logout` and `stop`").into()),
        }
    }

    fn schema() -> serde_json::Value {
        config::schema()
    }
}

/// A fault that shows only once the templates have their values. The host has no line number to give for it.
fn with_field(fault: Fault) -> Error {
    format!("{}: {fault}", fault.path.join(".")).into()
}

host_abi::export_plugin!(McpClient);
