//! The background host: runs one shared server for all of its clients, and ends with it.

mod connection;
mod entrance;
mod row;
mod state;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use cordis_host::Observer;
use cordis_os::this_process;
use cordis_sharing::{Ending, Handover, SocketFolder, VERSION};
use tokio::sync::broadcast;
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};

use self::entrance::Entrance;
use self::state::{Phase, State};
use self::usage::Usage;
use crate::app::App;
use crate::exit::Exit;
use crate::logging;

/// The server is not started before a client is there to hear why it fails. The one that has started us comes at once.
const FIRST_CLIENT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the last responses and events get to reach the clients.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// A client that is further behind misses lines of the log.
const MAX_QUEUED_LOG_LINES: usize = 256;

#[derive(Args)]
pub struct Options {
    /// The serverName, which is here only for `ps` to show
    name: String,
}

/// An error goes to standard error, which the client that starts us reads until we listen.
pub async fn run(app: &App, Options { name }: Options) -> anyhow::Result<Exit> {
    let handover = read_handover()?;
    // Of several hosts that racing clients have started, only one goes on.
    let Some(mut entrance) = Entrance::open(&handover.socket).context("cannot open the socket")? else {
        return Ok(Exit::Done);
    };
    this_process::set_name(c"cordis-mcp");
    this_process::discard_standard_streams()?;
    let Ok(first_client) = timeout(FIRST_CLIENT_TIMEOUT, entrance.accept()).await else { return Ok(Exit::Done) };

    let usage = Arc::new(Usage::new(handover.idling));
    let log = broadcast::Sender::new(MAX_QUEUED_LOG_LINES);
    let to_clients = log.clone();
    logging::install_in_background(handover.state_folder.clone(), move |line| _ = to_clients.send(line));
    let host = app.start(row::builder(app, handover, &usage))?;
    let state = Arc::new(State::new(host, name, log, Arc::clone(&usage)));
    host.observe(Arc::downgrade(&(Arc::clone(&state) as Arc<dyn Observer>)));
    let mut connections = JoinSet::new();
    connections.spawn(connection::serve(first_client, Arc::clone(&state)));
    // Listing the hosts clears away the files of those that were killed.
    SocketFolder::list(&app.environment);

    let mut row_changes = host.subscribe_to_states();
    let mut phases = state.phase.subscribe();
    let phase = loop {
        usage.note_state(state.publish_status());
        tokio::select! {
            biased;
            Ok(phase) = phases.wait_for(|phase| !matches!(phase, Phase::Open)) => break phase.clone(),
            _ = app.signalled() => break Phase::Ended(Ending::Stopped),
            stream = entrance.accept() => drop(connections.spawn(connection::serve(stream, Arc::clone(&state)))),
            Some(_) = connections.join_next() => usage.note_departure(),
            _ = row_changes.changed() => {}
            // A client that connects from now on is never answered, so it knows that it may start another host.
            () = sleep_until(usage.idle_deadline()), if connections.is_empty() => break Phase::Ended(Ending::Stopped),
        }
    };

    // The next host waits for this claim, so that two servers with the same settings never run at once.
    let _claim = entrance.close();
    let mut all_have_left =
        async |limit| _ = timeout(limit, async { while connections.join_next().await.is_some() {} }).await;
    match phase {
        Phase::Closing(grace) => {
            all_have_left(grace).await;
            state.end(Ending::Stopped);
        }
        Phase::Ended(ending) => state.end(ending),
        Phase::Open => {}
    }
    tokio::join!(app.shut_down(), all_have_left(FLUSH_TIMEOUT));
    Ok(Exit::Done)
}

fn read_handover() -> anyhow::Result<Handover> {
    // The parser's own message could quote a secret.
    let handover = serde_json::from_reader::<_, Handover>(std::io::stdin().lock()).ok();
    let handover = handover.context("this command is started by cordis-mcp itself, and only by the same version")?;
    ensure!(handover.version == VERSION, "it is version {VERSION}, but the library is {}", handover.version);
    Ok(handover)
}
