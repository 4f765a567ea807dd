//! Serves one connection to a background host, whatever its purpose.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use cordis_gateway::StreamOptions;
use cordis_sharing::{Ending, Event, Purpose};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use super::state::{Phase, State};

/// A connection that never says its purpose must not keep the host running.
const PURPOSE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PURPOSE_BYTES: u64 = 64;
/// How long requests in flight get after `stop`.
const STOP_GRACE: Duration = Duration::from_millis(500);
/// How long they get after `reload`, as in a row that is not shared.
const DRAIN_GRACE: Duration = Duration::from_secs(10);

pub async fn serve(stream: UnixStream, state: Arc<State>) -> io::Result<()> {
    // macOS no longer knows the process of a client that has said its purpose and hung up.
    let peer = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
    let (input, mut output) = stream.into_split();
    let mut input = BufReader::new(input);
    let mut line = String::new();
    timeout(PURPOSE_TIMEOUT, (&mut input).take(MAX_PURPOSE_BYTES).read_line(&mut line)).await??;
    match Purpose::of_line(&line) {
        Some(Purpose::Join) if is_of_own_server(peer, &state) => {
            let cause = "the server is a gateway that has this very row; remove the row";
            send(&mut output, &Event::Ended(Ending::Lost(cause.into()))).await
        }
        Some(Purpose::Join) => send_events(input, output, &state).await,
        Some(Purpose::Mcp) => serve_mcp(input, output, &state).await,
        Some(Purpose::Stop) => stop(output, STOP_GRACE, &state).await,
        Some(Purpose::Drain) => stop(output, DRAIN_GRACE, &state).await,
        Some(Purpose::Release) => {
            state.usage.release();
            Ok(())
        }
        None => Ok(()),
    }
}

fn is_of_own_server(peer: Option<u32>, state: &State) -> bool {
    let server = state.gateway.host().status().remove(0).pid;
    peer.zip(server).is_some_and(|(peer, server)| cordis_os::process::is_in_session_of(peer, server))
}

async fn send(output: &mut OwnedWriteHalf, event: &Event) -> io::Result<()> {
    output.write_all((serde_json::to_string(event)? + "\n").as_bytes()).await
}

/// Returns when the client has left or the host has ended.
async fn send_events(mut input: BufReader<OwnedReadHalf>, mut output: OwnedWriteHalf, state: &State) -> io::Result<()> {
    let mut log = state.log.subscribe();
    let mut statuses = state.status.subscribe();
    let mut phases = state.phase.subscribe();
    phases.mark_changed();
    let _membership = state.join();
    loop {
        let event = tokio::select! {
            biased;
            // A client writes nothing more, so this is the end of its input.
            _ = input.read_u8() => return Ok(()),
            line = log.recv() => match line {
                Ok(line) => Event::Log(line),
                Err(_) => continue,
            },
            _ = phases.changed() => match phases.borrow_and_update().clone() {
                Phase::Open => continue,
                Phase::Closing(_) => Event::Closing,
                Phase::Ended(ending) => Event::Ended(ending),
            },
            _ = statuses.changed() => Event::Status(statuses.borrow_and_update().clone()),
        };
        send(&mut output, &event).await?;
        if matches!(event, Event::Ended(_)) {
            return Ok(());
        }
    }
}

async fn serve_mcp(input: BufReader<OwnedReadHalf>, output: OwnedWriteHalf, state: &State) -> io::Result<()> {
    let socket = std::os::unix::net::UnixStream::from(output.as_ref().as_fd().try_clone_to_owned()?);
    // With the end of its input, the gateway sends the responses that are due and then returns.
    let end_input = async {
        let _ = state.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Ended(_))).await;
        let _ = socket.shutdown(Shutdown::Read);
        std::future::pending().await
    };
    let options = StreamOptions { row: Some(state.server_name.clone()), ..StreamOptions::default() };
    tokio::select! {
        served = state.gateway.serve(input, output, options) => served.map_err(io::Error::other),
        never = end_input => never,
    }
}

async fn stop(mut output: OwnedWriteHalf, grace: Duration, state: &State) -> io::Result<()> {
    state.begin_closing(grace);
    output.write_all(b"stopping\n").await?;
    // The connection stays open until this process exits, which is what the other end waits for.
    std::mem::forget(output);
    Ok(())
}
