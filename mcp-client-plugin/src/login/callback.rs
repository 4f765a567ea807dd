//! The loopback address to which the browser brings the authorization server's answer.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use host_abi::Runtime;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use url::{Host, Url};

use crate::config::{CallbackHost, OAuth};

/// Browsers open spare connections and leave them idle.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST: u64 = 64 << 10;

/// The parameters of an authorization response.
pub type Answer = BTreeMap<String, String>;

/// The answer in an address, if it belongs to the login with this state.
pub fn answer_in(address: &str, state: &str) -> Option<Answer> {
    let query = address.trim().split('#').next()?.split_once('?')?.1;
    let answer: Answer = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    (answer.get("state")? == state).then_some(answer)
}

pub struct Callback {
    listener: TcpListener,
    pub address: String,
}

impl Callback {
    pub fn bind(oauth: &OAuth) -> io::Result<Self> {
        let typed = oauth.redirect_uri.as_deref().unwrap_or(match oauth.callback_host.unwrap_or_default() {
            CallbackHost::Address => "http://127.0.0.1/callback",
            CallbackHost::Name => "http://localhost/callback",
        });
        let mut url = Url::parse(typed).map_err(io::Error::other)?;
        // An https address is on another machine, which forwards to our port or leaves the user to paste the answer.
        let is_local = url.scheme() == "http";
        let own_port = url.port().filter(|port| is_local && *port != 0);
        let port = oauth.callback_port.map(u16::from).or(own_port).unwrap_or(0);
        let listener = if url.host() == Some(Host::Ipv6(Ipv6Addr::LOCALHOST)) {
            TcpListener::bind((Ipv6Addr::LOCALHOST, port))?
        } else {
            TcpListener::bind((Ipv4Addr::LOCALHOST, port))?
        };
        listener.set_nonblocking(true)?;
        // An authorization server compares the address as text, so a complete one is not even normalized.
        if own_port.is_some() || !is_local {
            return Ok(Self { address: typed.into(), listener });
        }
        // This fails only for a URL without a host.
        let _ = url.set_port(Some(listener.local_addr()?.port()));
        Ok(Self { address: url.into(), listener })
    }

    /// Waits for the request with this state. Any other is turned away, and does not end the login.
    pub async fn answer(&self, state: &str, runtime: &Runtime) -> io::Result<Answer> {
        let mut visits = FuturesUnordered::new();
        loop {
            tokio::select! {
                connection = self.accept(runtime), if visits.len() < MAX_CONNECTIONS => {
                    visits.push(runtime.timeout(REQUEST_TIMEOUT, serve(connection?, state, runtime)));
                }
                Some(visit) = visits.next() => if let Ok(Some(answer)) = visit {
                    return Ok(answer);
                },
            }
        }
    }

    async fn accept(&self, runtime: &Runtime) -> io::Result<TcpStream> {
        loop {
            // The host's reactor reports a listener as readable only once, so each wait registers a new copy of it.
            runtime.pipe(self.listener.try_clone()?)?.readable().await?;
            match self.listener.accept() {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted) => {}
                accepted => return accepted.map(|(connection, _)| connection),
            }
        }
    }
}

async fn serve(connection: TcpStream, state: &str, runtime: &Runtime) -> Option<Answer> {
    let mut connection = runtime.pipe(connection).ok()?;
    let mut lines = BufReader::new((&mut connection).take(MAX_REQUEST)).split(b'\n');
    let request = String::from_utf8(lines.next_segment().await.ok()??).ok()?;
    // Closing with the headers unread would reset the connection before the page is shown.
    while !lines.next_segment().await.ok()??.trim_ascii().is_empty() {}
    let target = request.strip_prefix("GET ").and_then(|rest| rest.split(' ').next());
    let answer = target.and_then(|target| answer_in(target, state));
    let (status, text) = match answer {
        Some(_) => ("200 OK", "cordis-mcp has the answer. You can close this tab and go back to the terminal."),
        None => ("400 Bad Request", "This is not the login that cordis-mcp is waiting for."),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\ncache-control: no-store\r\n\
         connection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = connection.write_all(page.as_bytes()).await;
    answer
}
