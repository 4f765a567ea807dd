//! The transports. Each sends what it is given, and puts what comes back into the connection's inbox.

pub mod background;
mod bearer;
mod cookies;
mod endpoint;
mod large_bodies;
mod outgoing;
mod reply;
mod sender;
mod socket;
mod sse;
mod stderr;
mod stdio;
mod streamable;

use std::io;
use std::sync::Arc;

use host_abi::Runtime;
use mcp_wire::{Outbox, Revision};

use self::endpoint::Endpoint;
pub use self::outgoing::Outgoing;
use self::socket::Socket;
use self::sse::Sse;
use self::stdio::Stdio;
pub use self::streamable::Streamable;
use crate::config::{Sandbox, Settings, Target};
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;

/// The transport of one connection.
pub enum Link {
    Stdio(Stdio),
    Streamable(Streamable),
    Sse(Sse),
    Socket(Socket),
}

impl Link {
    pub fn open(
        settings: &Settings,
        runtime: &Runtime,
        inbox: &Arc<Inbox>,
        keeper: Option<Arc<Keeper>>,
    ) -> Result<Self, Failure> {
        let inbox = Arc::clone(inbox);
        let limit = settings.max_message_bytes;
        if let Some(server) = settings.role.shared_server() {
            return Ok(Self::Socket(Socket::new(server, runtime, inbox, keeper, limit)));
        }
        Ok(match &settings.target {
            Target::Stdio(program) => match Stdio::start(program, settings, runtime, inbox) {
                Ok(stdio) => Self::Stdio(stdio),
                Err(error) => {
                    let refusing = program.sandbox.as_ref().filter(|_| error.kind() == io::ErrorKind::PermissionDenied);
                    let note = refusing.map(Sandbox::note).unwrap_or_default();
                    let cause = format!("cannot start `{}`: {error}{note}", program.command);
                    return Err(Failure::of_start(&error, cause));
                }
            },
            Target::StreamableHttp(remote) => {
                Self::Streamable(Streamable::new(Endpoint::new(remote, runtime, keeper), inbox, limit))
            }
            Target::Sse(remote) => Self::Sse(Sse::new(Endpoint::new(remote, runtime, keeper), inbox, limit)),
        })
    }

    /// The older HTTP transport, not yet connected, if the row may fall back to it.
    pub fn fallback(
        settings: &Settings,
        runtime: &Runtime,
        inbox: &Arc<Inbox>,
        keeper: Option<&Arc<Keeper>>,
    ) -> Option<Self> {
        let is_direct = settings.role.shared_server().is_none();
        let remote = settings.target.remote().filter(|remote| remote.sse_fallback && is_direct)?;
        let endpoint = Endpoint::new(remote, runtime, keeper.cloned());
        Some(Self::Sse(Sse::new(endpoint, Arc::clone(inbox), settings.max_message_bytes)))
    }

    /// Does what must precede the first message.
    pub async fn connect(&self) -> Result<(), Failure> {
        match self {
            Self::Sse(sse) => sse.connect().await,
            Self::Socket(socket) => socket.connect().await,
            Self::Stdio(_) | Self::Streamable(_) => Ok(()),
        }
    }

    /// The queue of a transport that writes lines, to which a message can be added without waiting.
    pub fn outbox(&self) -> Option<&Outbox> {
        match self {
            Self::Stdio(stdio) => Some(&stdio.outbox),
            Self::Socket(socket) => Some(&socket.outbox),
            Self::Streamable(_) | Self::Sse(_) => None,
        }
    }

    /// Whether parts of a request are mirrored in headers, and closing its response cancels it.
    pub fn is_modern_http(&self, negotiated: &NegotiatedSession) -> bool {
        match self {
            Self::Streamable(_) => negotiated.is_modern(),
            Self::Stdio(_) | Self::Sse(_) | Self::Socket(_) => false,
        }
    }

    /// The revision that a shared server speaks to its background host.
    pub fn shared_revision(&self) -> Option<Revision> {
        if let Self::Socket(socket) = self { socket.revision() } else { None }
    }

    /// Resolves if the other end asks us to leave once our requests have finished.
    pub async fn closing(&self) {
        if let Self::Socket(socket) = self { socket.closing().await } else { std::future::pending().await }
    }

    /// Waits while the server is behind with reading. Fails if it is known to turn a request away.
    pub async fn ready(&self) -> Result<(), Failure> {
        match self {
            Self::Stdio(stdio) => stdio.outbox.room().await,
            Self::Socket(socket) => socket.outbox.room().await,
            Self::Sse(sse) => sse.check_session()?,
            Self::Streamable(_) => {}
        }
        Ok(())
    }

    /// An error means that no answer will come.
    pub async fn send(&self, negotiated: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        // Boxed, so that the state of an HTTP exchange does not enlarge every call's future.
        match self {
            Self::Stdio(stdio) => {
                stdio.outbox.push(outgoing.encode);
                Ok(())
            }
            Self::Socket(socket) => {
                socket.outbox.push(outgoing.encode);
                Ok(())
            }
            Self::Streamable(http) => Box::pin(http.send(negotiated, outgoing)).await,
            Self::Sse(sse) => Box::pin(sse.send(negotiated, outgoing)).await,
        }
    }

    /// Whether messages come on a stream that belongs to no request.
    pub fn has_session_stream(&self) -> bool {
        if let Self::Streamable(http) = self { http.has_session_stream() } else { true }
    }

    /// Whether a cancellation is a message of its own, while the answer would come in the request's HTTP response.
    pub fn cancels_beside_the_response(&self, negotiated: &NegotiatedSession) -> bool {
        matches!(self, Self::Streamable(_)) && !negotiated.is_modern()
    }

    pub fn pid(&self) -> Option<u32> {
        if let Self::Stdio(stdio) = self { Some(stdio.pid()) } else { None }
    }

    pub fn recent_output(&self) -> String {
        if let Self::Stdio(stdio) = self { stdio.recent_output() } else { String::new() }
    }

    pub async fn end_session(&self, negotiated: &NegotiatedSession) {
        if let Self::Streamable(http) = self {
            http.end_session(negotiated).await;
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Stdio(stdio) => stdio.close().await,
            Self::Socket(socket) => socket.close().await,
            Self::Sse(sse) => sse.close(),
            Self::Streamable(_) => {}
        }
    }
}
