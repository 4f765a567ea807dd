//! A port and its connections. It closes without resetting any of them.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::response::Response;
use super::workers::Workers;

/// Further connections wait in the system's queue, which bounds the memory of their buffers.
const MAX_CONNECTIONS: usize = 10_000;
/// hyper doubles a connection's buffer whenever a read fills it, and keeps it. This is just too little to fill 16 KiB.
pub const MAX_READ: usize = (16 << 10) - 1;
/// How long to wait after `accept` has failed for a lack of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const BACKLOG: u32 = 4096;
/// The limit on the buffer of each connection, and on the headers of a request.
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

/// Serves until `stopping`, and returns once the requests in flight are answered.
pub async fn serve<F>(
    listener: TcpListener,
    respond: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    stopping: CancellationToken,
) where
    F: Future<Output = Response> + Send + 'static,
{
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(SILENCE_TIMEOUT).max_buf_size(MAX_BUFFER);
    protocol.max_header_size(MAX_BUFFER);
    let connections = GracefulShutdown::new();
    let mut workers = Workers::new();
    let mut serve_connection = |stream: TcpStream, place: Option<OwnedSemaphorePermit>| {
        let _ = stream.set_nodelay(true);
        let (protocol, respond, watcher) = (protocol.clone(), respond.clone(), connections.watcher());
        workers.spawn(stream, move |stream| {
            let (input, output) = stream.into_split();
            let stream = TokioIo::new(tokio::io::join(ShortReads(input), output));
            let service = service_fn(move |request| respond(request).map(Ok::<_, Infallible>));
            watcher.watch(protocol.serve_connection(stream, service)).map(move |_| drop(place)).boxed()
        });
    };
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Some((stream, place)) = stopping.run_until_cancelled(accept(&listener, &places)).await {
        serve_connection(stream, Some(place));
    }
    for stream in close(listener).await {
        serve_connection(stream, None);
    }
    sleep(LAST_REQUESTS).await;
    connections.shutdown().await;
}

async fn accept(listener: &TcpListener, places: &Arc<Semaphore>) -> (TcpStream, OwnedSemaphorePermit) {
    let place = Arc::clone(places).acquire_owned().await.expect("the semaphore is never closed");
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return (stream, place),
            // That client has gone already.
            Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset) => {
            }
            Err(_) => sleep(ACCEPT_PAUSE).await,
        }
    }
}

/// Reads at most [`MAX_READ`] bytes at a time.
struct ShortReads<R>(R);

impl<R: AsyncRead + Unpin> AsyncRead for ShortReads<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut (&mut self.0).take(MAX_READ as u64)).poll_read(context, buffer)
    }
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
    use tokio::io::AsyncWriteExt;
    use tokio::time::Instant;

    use super::*;
    use crate::http::response;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_brings_no_request_is_closed() {
        let listener = bind("0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, |_| async { response::empty(hyper::StatusCode::OK) }, CancellationToken::new()));
        for said in ["", "POST /mcp HTTP/1.1\r\nhost: localhost\r\n"] {
            let (began, mut stream) = (Instant::now(), TcpStream::connect(address).await.unwrap());
            stream.write_all(said.as_bytes()).await.unwrap();
            let _closed_or_reset = stream.read_to_end(&mut Vec::new()).await;
            assert_eq!(began.elapsed().as_secs(), SILENCE_TIMEOUT.as_secs());
        }
    }
}
