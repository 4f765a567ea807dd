//! The transport that a connection uses, and for a row with `sseFallback` the one that it may change to.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use host_abi::Runtime;
use mcp_wire::RpcError;

use crate::failure::Failure;
use crate::transport::Link;

/// An old server names its endpoint at once. A newer one may keep the same stream open and send nothing.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(10);

/// Dereferences to the transport in use. That changes only during the first handshake, before any caller's request.
pub struct Links {
    first: Link,
    fallback: Option<Box<Link>>,
    has_fallen_back: AtomicBool,
}

impl Links {
    pub fn new(first: Link, fallback: Option<Link>) -> Self {
        Self { first, fallback: fallback.map(Box::new), has_fallen_back: AtomicBool::new(false) }
    }

    /// Changes to the fallback if the handshake's `refusal` calls for it and the server has it. Otherwise the refusal
    /// remains the cause, unless the fallback has shown that a login is needed.
    pub async fn fall_back(&self, refusal: Failure, runtime: &Runtime) -> Result<(), Failure> {
        let Some(fallback) = self.fallback.as_ref().filter(|_| may_be_of_old_server(&refusal)) else {
            return Err(refusal);
        };
        match runtime.timeout(ENDPOINT_TIMEOUT, fallback.connect()).await {
            Ok(Ok(())) => {
                self.has_fallen_back.store(true, Ordering::Release);
                Ok(())
            }
            Ok(Err(failure)) if explains_more(&failure) => Err(failure),
            _ => Err(refusal),
        }
    }

    /// Closes both, as the fallback may have an open stream although it is not in use.
    pub async fn close(&self) {
        self.first.close().await;
        if let Some(fallback) = &self.fallback {
            fallback.close().await;
        }
    }
}

impl Deref for Links {
    type Target = Link;

    fn deref(&self) -> &Link {
        match &self.fallback {
            Some(fallback) if self.has_fallen_back.load(Ordering::Acquire) => fallback,
            _ => &self.first,
        }
    }
}

/// Whether the server has turned the POST itself away, as opposed to the message in it or the credentials.
fn may_be_of_old_server(failure: &Failure) -> bool {
    let modern_errors = [RpcError::HEADER_MISMATCH, RpcError::MISSING_CAPABILITY, RpcError::UNSUPPORTED_VERSION];
    let has_read_it = failure.answer().is_some() || modern_errors.iter().any(|code| failure.has_code(*code));
    matches!(failure, Failure::OldTransport)
        || (matches!(failure.status(), Some(400 | 404..=406 | 415)) && !has_read_it)
}

fn explains_more(failure: &Failure) -> bool {
    matches!(failure, Failure::LoginNeeded(_) | Failure::Local(_)) || matches!(failure.status(), Some(401 | 403 | 429))
}
