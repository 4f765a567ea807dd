//! The gateway for many clients, over Streamable HTTP.

use std::pin::pin;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use cordis_gateway::Gateway;
use cordis_gateway::http::{Admission, TokenStore, bind};
use tokio::net::TcpListener;

use super::token;
use crate::app::App;
use crate::call_record;
use crate::exit::Exit;

/// After the signal, how long the calls in flight get to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// Serve /mcp and /mcp/NAME at HOST:PORT, or at PORT on loopback, instead of standard input and output. Clients need the bearer
    /// token in CORDIS_MCP_TOKEN, or else in the file that the log names, or one from `token add`
    #[arg(long = "http", value_name = "ADDR")]
    pub address: Option<String>,
    /// Accept this name in the Host header, besides localhost and IP addresses; may be repeated
    #[arg(long, value_name = "NAME", requires = "address")]
    allow_host: Vec<String>,
    /// Accept this Origin header, besides those on loopback; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "address")]
    allow_origin: Vec<String>,
    /// Keep nothing between requests (no sessions, no open forms), so that any replica can take any request
    #[arg(long, requires = "address")]
    pub stateless: bool,
    /// Forget a session that has been idle for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, requires = "address", value_parser = clap::value_parser!(u32).range(1..))]
    session_idle: u32,
}

pub struct Port {
    listener: TcpListener,
    admission: Admission,
    session_idle: Duration,
    is_stateless: bool,
}

impl Port {
    /// `None` without `--http`.
    pub async fn open(app: &App, options: Options) -> anyhow::Result<Option<Self>> {
        let Some(address) = options.address else { return Ok(None) };
        let hosts = [options.allow_host, vec![address.clone()]].concat();
        let admission = Admission {
            token: token::find(&app.environment)?,
            named_tokens: TokenStore::of(&app.environment),
            hosts,
            origins: options.allow_origin,
        };
        let listener = bind(&address).await.with_context(|| format!("cannot listen on {address}"))?;
        let session_idle = Duration::from_secs(options.session_idle.into());
        Ok(Some(Self { listener, admission, session_idle, is_stateless: options.stateless }))
    }

    /// Serves until a signal, and then lets what has come in finish.
    pub async fn serve(self, gateway: &Gateway, app: &App) -> anyhow::Result<Exit> {
        let address = self.listener.local_addr()?;
        tracing::info!("listening on http://{address}/mcp");
        if !address.ip().is_loopback() {
            tracing::warn!(
                "{address} can be reached from other machines, and the token travels unencrypted; put a TLS proxy in front"
            );
        }
        let record = call_record::get();
        if self.is_stateless {
            record.act_as_replica();
        }
        let gateway = gateway.clone().with_metrics(record.metrics(gateway.host()));
        let mut server = pin!(gateway.serve_http(self.listener, self.admission, self.session_idle));
        let exit = tokio::select! {
            exit = app.signalled() => exit,
            () = &mut server => return Ok(Exit::Done),
        };
        tracing::info!("stopping; calls in flight get {} s", DRAIN_TIMEOUT.as_secs());
        gateway.stop();
        tokio::select! {
            _ = tokio::time::timeout(DRAIN_TIMEOUT, server) => {}
            _ = app.signalled() => {}
        }
        Ok(exit)
    }
}
