//! The body of a response.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body as _, Incoming};
use tokio::task::coop;

use crate::decoder::Decoder;
use crate::error::Error;
use crate::pool::Lease;

/// How long a released body gets to end before its connection is closed instead.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// How many more chunks a released body may have before its connection is closed instead.
const RELEASE_CHUNKS: usize = 64;

/// A body that is still to be read. Dropping it before its end closes its connection.
pub struct Body {
    /// `None` once all has come.
    transfer: Option<Transfer>,
    decoder: Option<Box<Decoder>>,
}

struct Transfer {
    incoming: Incoming,
    connection: Lease,
}

impl Transfer {
    fn poll_chunk(&mut self, context: &Context<'_>) -> Poll<hyper::Result<Option<Bytes>>> {
        if self.incoming.is_end_stream() {
            return Poll::Ready(Ok(None));
        }
        let frame = ready!(self.connection.poll(context, |context| Pin::new(&mut self.incoming).poll_frame(context)));
        // The only other kind of frame holds the trailers, which come last.
        Poll::Ready(Ok(frame.transpose()?.and_then(|frame| frame.into_data().ok())))
    }
}

impl Body {
    pub(crate) fn new(incoming: Incoming, connection: Lease, decoder: Option<Box<Decoder>>) -> Self {
        if incoming.is_end_stream() {
            return Self { transfer: None, decoder: None };
        }
        Self { transfer: Some(Transfer { incoming, connection }), decoder }
    }

    /// The next piece of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        poll_fn(|context| self.poll_chunk(context)).await
    }

    /// Polls for what [`chunk`](Self::chunk) returns.
    pub fn poll_chunk(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        loop {
            // A server that sends without pause must not keep other tasks from running.
            ready!(coop::poll_proceed(context)).made_progress();
            if let Some(decoder) = &mut self.decoder
                && let Some(decoded) = decoder.next_chunk().map_err(Error::Decode)?
            {
                return Poll::Ready(Ok(Some(decoded)));
            }
            let Some(transfer) = &mut self.transfer else { return Poll::Ready(Ok(None)) };
            match (ready!(transfer.poll_chunk(context)).map_err(Error::Transfer)?, &mut self.decoder) {
                (Some(chunk), None) => return Poll::Ready(Ok(Some(chunk))),
                (Some(chunk), Some(decoder)) => decoder.feed(chunk),
                (None, decoder) => {
                    self.transfer = None;
                    let finished = decoder.as_mut().map_or(Ok(()), |decoder| decoder.finish());
                    return Poll::Ready(finished.map(|()| None).map_err(Error::Decode));
                }
            }
        }
    }

    /// Gives up a body that is about to end, in a way that keeps its connection alive.
    pub fn release(&mut self) {
        self.decoder = None;
        let Some(mut transfer) = self.transfer.take() else { return };
        let runtime = transfer.connection.runtime().clone();
        let mut chunks_left = RELEASE_CHUNKS;
        let mut discard = move |context: &mut Context<'_>| {
            while chunks_left > 0
                && let Ok(Some(_)) = ready!(transfer.poll_chunk(context))
            {
                chunks_left -= 1;
            }
            Poll::Ready(())
        };
        if discard(&mut Context::from_waker(Waker::noop())).is_pending() {
            runtime.spawn(async move { tokio::time::timeout(RELEASE_TIMEOUT, poll_fn(discard)).await });
        }
    }
}
