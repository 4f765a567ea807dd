//! The gateway for the one client on standard input and output.

use std::io;
use std::time::Duration;

use cordis_gateway::{Gateway, StreamOptions};
use cordis_os::streams::{NonBlocking, is_hung_up};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

use crate::exit::Exit;

/// How long the servers' handshakes wait for the client's. An agent sends its own at once, but a person who runs `serve`
/// at a terminal sends none.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn serve(gateway: &Gateway, row: Option<String>) -> anyhow::Result<Exit> {
    // Pipes and sockets are polled; only files and terminals need tokio's detour over a thread.
    let (_stdin_mode, stdin) = NonBlocking::new(io::stdin()).unzip();
    let (_stdout_mode, stdout) = NonBlocking::new(io::stdout()).unzip();
    let input: Box<dyn AsyncRead + Unpin + Send> = match stdin {
        Some(stdin) => Box::new(pipe::Receiver::from_owned_fd_unchecked(stdin)?),
        None => Box::new(tokio::io::stdin()),
    };
    let output: Box<dyn AsyncWrite + Unpin + Send> = match stdout {
        Some(stdout) => Box::new(pipe::Sender::from_owned_fd_unchecked(stdout)?),
        None => Box::new(tokio::io::stdout()),
    };
    let host = gateway.host().clone();
    tokio::spawn(async move {
        tokio::time::sleep(HANDSHAKE_TIMEOUT).await;
        host.stop_expecting_client();
    });
    let options =
        StreamOptions { row, is_only_client: true, has_hung_up: Some(|| is_hung_up(io::stdin())), extension: None };
    gateway.serve(input, output, options).await?;
    Ok(Exit::Done)
}
