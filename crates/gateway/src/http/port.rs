//! A port and its connections. It closes without resetting any of them.

use std::io;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const BACKLOG: u32 = 4096;
/// The limit on the buffer of each connection, and so on the headers of a request.
const MAX_BUFFER: usize = 64 << 10;
/// How long a connection gets to bring its next request's headers. Above the 90 s for which Go and Rust clients keep
/// one idle, so that it is they who close it: a request that meets our close could not be sent again.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(120);
/// After the stop, how long handshakes that have begun get to finish before the port closes.
const LAST_HANDSHAKES: Duration = Duration::from_millis(100);
/// After that, how long connections that are open may still bring a request.
const LAST_REQUESTS: Duration = Duration::from_millis(400);

/// Opens a port: `HOST:PORT`, or `PORT` on loopback.
pub async fn bind(address: &str) -> io::Result<TcpListener> {
    let address = address
        .strip_prefix(':')
        .unwrap_or(address)
        .parse::<u16>()
        .map_or(address.into(), |port| format!("127.0.0.1:{port}"));
    let address = tokio::net::lookup_host(address).await?.min().ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `stopping`, and returns once the requests in flight are answered. `axum::serve` would let connections
/// that say nothing use up the descriptors.
pub async fn serve(mut listener: TcpListener, routes: Router, stopping: CancellationToken) {
    let (mut protocol, connections) = (http1::Builder::new(), GracefulShutdown::new());
    protocol.timer(TokioTimer::new()).header_read_timeout(SILENCE_TIMEOUT).max_buf_size(MAX_BUFFER);
    let serve_connection = |stream: TcpStream| {
        let _ = stream.set_nodelay(true);
        let connection = protocol.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(connections.watch(connection));
    };
    while let Some((stream, _)) = stopping.run_until_cancelled(Listener::accept(&mut listener)).await {
        serve_connection(stream);
    }
    close(listener).await.into_iter().for_each(serve_connection);
    sleep(LAST_REQUESTS).await;
    connections.shutdown().await;
}

/// Returns the connections that the system has already accepted. A load balancer can retry a refused connection
/// elsewhere, but not a request that was sent and reset.
async fn close(listener: TcpListener) -> Vec<TcpStream> {
    // Otherwise a handshake could finish between the last `accept` and the close.
    if let Err(error) = cordis_os::sockets::ignore_new_handshakes(&listener) {
        tracing::debug!("a connection made just as the port closes may be reset: {error}");
    }
    sleep(LAST_HANDSHAKES).await;
    let Ok(listener) = listener.into_std() else { return Vec::new() };
    std::iter::from_fn(|| listener.accept().ok())
        .filter_map(|(stream, _)| stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).ok())
        .collect()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_brings_no_request_is_closed() {
        let listener = bind("0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, Router::new(), CancellationToken::new()));
        for said in ["", "POST /mcp HTTP/1.1\r\nhost: localhost\r\n"] {
            let (began, mut stream) = (Instant::now(), TcpStream::connect(address).await.unwrap());
            stream.write_all(said.as_bytes()).await.unwrap();
            let _closed_or_reset = stream.read_to_end(&mut Vec::new()).await;
            assert_eq!(began.elapsed().as_secs(), SILENCE_TIMEOUT.as_secs());
        }
    }
}
