//! The transports. Each sends what it is given, and puts what comes back into the connection's inbox.

mod bearer;
mod cookies;
mod endpoint;
mod large_bodies;
mod outgoing;
mod reply;
mod sender;
mod sse;
mod stderr;
mod stdio;
mod streamable;

use std::sync::Arc;

use host_abi::Runtime;

use self::endpoint::Endpoint;
pub use self::outgoing::Outgoing;
use self::sse::Sse;
use self::stdio::Stdio;
pub use self::streamable::Streamable;
use crate::config::{Settings, Target};
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;

/// The transport of one connection.
pub enum Link {
    Stdio(Stdio),
    Streamable(Streamable),
    Sse(Sse),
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
        Ok(match &settings.target {
            Target::Stdio(program) => match Stdio::start(program, settings, runtime, inbox) {
                Ok(stdio) => Self::Stdio(stdio),
                Err(error) => {
                    let cause = format!("cannot start `{}`: {error}", program.command);
                    let is_local = cordis_os::is_resource_shortage(&error) || cordis_os::describes_shortage(&cause);
                    return Err(if is_local { Failure::Local(cause) } else { Failure::Lost(cause) });
                }
            },
            Target::StreamableHttp(remote) => {
                Self::Streamable(Streamable::new(Endpoint::new(remote, runtime, keeper), inbox, limit))
            }
            Target::Sse(remote) => Self::Sse(Sse::new(Endpoint::new(remote, runtime, keeper), inbox, limit)),
        })
    }

    /// Does what must precede the first message.
    pub async fn connect(&self) -> Result<(), Failure> {
        if let Self::Sse(sse) = self { sse.connect().await } else { Ok(()) }
    }

    /// Waits while the server is behind with reading. Fails if it is known to turn a request away.
    pub async fn ready(&self) -> Result<(), Failure> {
        match self {
            Self::Stdio(stdio) => stdio.outbox.room().await,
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
            Self::Sse(sse) => sse.close(),
            Self::Streamable(_) => {}
        }
    }
}
