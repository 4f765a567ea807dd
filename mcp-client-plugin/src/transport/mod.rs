//! The ways to a server. Each sends what it is given, and puts what comes back into the connection's inbox.

mod bearer;
mod cookies;
mod endpoint;
mod reply;
mod sender;
mod sse;
mod stderr;
mod stdio;
mod streamable;

use std::sync::Arc;

use host_abi::Runtime;

use self::endpoint::Endpoint;
use self::sse::Sse;
use self::stdio::Stdio;
pub use self::streamable::Streamable;
use crate::config::{Settings, Target};
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::NegotiatedSession;
use crate::oauth::Keeper;

/// A message to send, and what HTTP needs to know of it.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    /// For a request of ours.
    pub id: Option<u64>,
    /// Empty for a response.
    pub method: &'static str,
    pub subject: Option<&'a str>,
    pub mirrored: &'a [(&'a str, String)],
    pub encode: &'a (dyn Fn(&mut Vec<u8>) + Sync),
}

impl Outgoing<'_> {
    fn has_effects(&self) -> bool {
        self.method == mcp_wire::protocol::method::CALL_TOOL
    }

    fn body(&self) -> Vec<u8> {
        let mut body = Vec::new();
        (self.encode)(&mut body);
        body
    }
}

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
        let (inbox, limit) = (Arc::clone(inbox), settings.max_message_bytes);
        Ok(match &settings.target {
            Target::Stdio(program) => {
                let started = Stdio::start(program, runtime, inbox, limit);
                Self::Stdio(
                    started.map_err(|error| Failure::Lost(format!("cannot start `{}`: {error}", program.command)))?,
                )
            }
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
    pub async fn send(&self, terms: &NegotiatedSession, outgoing: Outgoing<'_>) -> Result<(), Failure> {
        // Boxed, so that the state of an HTTP exchange does not enlarge every call's future.
        match self {
            Self::Stdio(stdio) => {
                stdio.outbox.push(outgoing.encode);
                Ok(())
            }
            Self::Streamable(http) => Box::pin(http.send(terms, outgoing)).await,
            Self::Sse(sse) => Box::pin(sse.send(terms, outgoing)).await,
        }
    }

    /// Whether messages come by a way that belongs to no request.
    pub fn has_own_stream(&self) -> bool {
        if let Self::Streamable(http) = self { http.has_own_stream() } else { true }
    }

    pub fn pid(&self) -> Option<u32> {
        if let Self::Stdio(stdio) = self { Some(stdio.pid()) } else { None }
    }

    pub fn recent_output(&self) -> String {
        if let Self::Stdio(stdio) = self { stdio.recent_output() } else { String::new() }
    }

    pub async fn end_session(&self, terms: &NegotiatedSession) {
        if let Self::Streamable(http) = self {
            http.end_session(terms).await;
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
