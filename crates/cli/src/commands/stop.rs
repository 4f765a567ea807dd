//! `stop`: ends the user's shared servers.

use std::io;
use std::time::Duration;

use clap::Args;
use cordis_host::Focus;
use cordis_os::claim::Claim;
use cordis_sharing::{ListedHost, Purpose, SocketFolder};
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{Instant, sleep, timeout};

use crate::app::App;
use crate::exit::Exit;
use crate::sources::Trust;
use crate::terminal::Activity;

/// A background host that has not confirmed by then is suspended or hangs, and is killed. Its watchdog ends the server.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a host that has no socket, because it is just starting or is ending by itself.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(20);
const SOCKET_POLL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Options {
    /// A serverName, or the id of a row or a group in this config [default: all]
    name: Option<String>,
}

pub async fn run(app: &App, Options { name }: Options) -> anyhow::Result<Exit> {
    let mut hosts = SocketFolder::list(&app.environment);
    if let Some(name) = name.filter(|_| !hosts.is_empty()) {
        let is_server_name = hosts.iter().any(|host| host.server_name == name);
        let names = if is_server_name { vec![name] } else { server_names_of(app, &name) };
        hosts.retain(|host| names.contains(&host.server_name));
    }
    hosts.sort_by(|one, other| one.server_name.cmp(&other.server_name));
    let activity = Activity::new("stopping");
    let outcomes = join_all(hosts.iter().map(stop)).await;
    drop(activity);
    // This clears away the files of a host that had to be killed.
    SocketFolder::list(&app.environment);

    let mut report = String::new();
    let mut exit = Exit::Done;
    for (ListedHost { server_name, .. }, outcome) in hosts.iter().zip(outcomes) {
        match outcome {
            Ok(()) => report += &format!("stopped {server_name}\n"),
            Err(error) => {
                tracing::error!("cannot stop {server_name}: {error}");
                exit = Exit::Failed;
            }
        }
    }
    if hosts.is_empty() {
        report += "no shared server to stop\n";
    }
    app.finish_with(report).await?;
    Ok(exit)
}

/// A background host knows no ids, so they are looked up in the config.
fn server_names_of(app: &App, id: &str) -> Vec<String> {
    match app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing)) {
        Ok(host) => host.rows_named(id).into_iter().filter_map(|row| row.label).collect(),
        Err(fault) => {
            tracing::warn!("cannot tell whether {id} is a row's id: {fault}");
            Vec::new()
        }
    }
}

/// Returns once the host has exited.
async fn stop(host: &ListedHost) -> io::Result<()> {
    let deadline = Instant::now() + SOCKET_TIMEOUT;
    loop {
        let Err(error) = ask_to_stop(host).await else { return Ok(()) };
        if !Claim::is_taken(&host.socket) {
            return Ok(());
        }
        if Instant::now() >= deadline {
            return Err(error);
        }
        sleep(SOCKET_POLL).await;
    }
}

async fn ask_to_stop(host: &ListedHost) -> io::Result<()> {
    let mut stream = UnixStream::connect(&host.socket).await?;
    stream.write_all(Purpose::Stop.line().as_bytes()).await?;
    match timeout(CONFIRMATION_TIMEOUT, stream.read_u8()).await {
        Ok(confirmation) => _ = confirmation?,
        Err(_) => {
            let pid = stream.peer_cred()?.pid().ok_or(io::ErrorKind::TimedOut)?;
            cordis_os::process::kill_detached(pid.cast_unsigned())?;
        }
    }
    // A killed host resets the connection, which says the same as its end.
    let _ = stream.read_to_end(&mut Vec::new()).await;
    Ok(())
}
