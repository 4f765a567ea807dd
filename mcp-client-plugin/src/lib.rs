//! The `mcp-client` plugin. Each row is one MCP server, whose tools and other features it offers to the host.

mod backoff;
mod bridge;
mod catalog;
mod config;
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

use host_abi::{Caller, Config, Error, Inspection, Plugin, Row, Runtime, State, Status};

use crate::config::{Settings, SettingsError};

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
        }
    }

    async fn run(config: Config, row: Row) -> Result<(), Error> {
        let resolved = Settings::resolve(&config, &environment::of(row.runtime()));
        drop(config);
        match resolved {
            Ok(mut settings) => {
                sharing::assign_role(&mut settings, row.runtime());
                supervisor::supervise(settings, row).await;
            }
            Err(SettingsError::Missing(missing)) => {
                tracing::warn!("{}: {missing}", missing.server_name);
                row.report(&Status { state: State::Blocked, error: Some(missing.to_string()), ..Status::default() });
                row.stopping().await;
            }
            Err(fault) => return Err(fault.into()),
        }
        Ok(())
    }

    /// `login` asks its caller `{"authorizationUrl": URL}`, which a person must open. The caller need not answer, but
    /// may with `{"redirectedTo": URL}`. `stop` ends the row's shared server, once its requests have finished.
    async fn command(name: String, config: Config, runtime: Runtime, caller: Caller) -> Result<String, Error> {
        let mut settings = Settings::resolve(&config, &environment::of(&runtime))?;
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

host_abi::export_plugin!(McpClient);
