//! A transport's way to a client, for the messages that are not the response to a request.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_wire::{Outbox, encode};

pub trait Channel: Send + Sync + 'static {
    /// Queues a message, unless the client is behind with reading. Returns whether it did.
    fn offer(&self, encode: &dyn Fn(&mut Vec<u8>)) -> bool;

    /// Whether it is known to take nothing more.
    fn has_ended(&self) -> bool {
        false
    }

    /// Waits until the client has caught up. Returns `false` if it never will.
    fn caught_up(&self) -> BoxFuture<'_, bool>;
}

impl dyn Channel {
    /// Sends a message that must not be lost. Returns `false` if the client has gone.
    pub async fn deliver(&self, encode: impl Fn(&mut Vec<u8>)) -> bool {
        while !self.offer(&encode) {
            if !self.caught_up().await {
                return false;
            }
        }
        true
    }

    /// Delivers a notification. Empty `params` are left out.
    pub async fn notify(&self, method: &str, params: &str) -> bool {
        let pieces = if params.is_empty() { &[][..] } else { &[params] };
        self.deliver(|out| encode::notification(out, method, pieces)).await
    }
}

impl Channel for Outbox {
    fn offer(&self, encode: &dyn Fn(&mut Vec<u8>)) -> bool {
        let has_room = !self.is_full();
        if has_room {
            self.push(encode);
        }
        has_room
    }

    fn caught_up(&self) -> BoxFuture<'_, bool> {
        self.room().map(|()| true).boxed()
    }
}

/// The channel of a request whose response is all that its client can get.
pub struct NoChannel;

impl Channel for NoChannel {
    fn offer(&self, _: &dyn Fn(&mut Vec<u8>)) -> bool {
        false
    }

    fn caught_up(&self) -> BoxFuture<'_, bool> {
        std::future::ready(false).boxed()
    }
}
