//! Reads a request's body, within the limit on a message and within the gateway's budget.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use http_body_util::{BodyDataStream, BodyExt};
use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::port::MAX_READ;
use super::response::{Refusal, over_budget, within_budget};
use crate::budget::{Budget, LARGE_REQUEST, MessageShare};
use crate::intake::{MAX_MESSAGE_BYTES, Rejection};

const STALL_TIMEOUT: Duration = Duration::from_secs(20);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// How many large bodies may wait for their share. Each holds what has been read of it so far, and together they leave
/// a third of the share for arriving bodies to others.
pub const MAX_WAITING_UPLOADS: usize = 256;
/// A body of up to this size counts as part of its connection. So a small call or a cancellation is always read.
const SMALL_BODY: usize = 4 << 10;

/// `uploads` counts the bodies that wait.
pub async fn read(body: Incoming, budget: &Budget, uploads: &Semaphore) -> Result<(Vec<u8>, MessageShare), Refusal> {
    let announced = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let mut chunks = body.into_data_stream();
    let read = read_chunks(&mut chunks, announced, budget, uploads).await;
    if read.as_ref().is_err_and(|Refusal(status, _)| *status != StatusCode::REQUEST_TIMEOUT) {
        discard(chunks);
    }
    read
}

async fn read_chunks(
    chunks: &mut BodyDataStream<Incoming>,
    announced: Option<usize>,
    budget: &Budget,
    uploads: &Semaphore,
) -> Result<(Vec<u8>, MessageShare), Refusal> {
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, Rejection::too_large(None));
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body has stalled");
    let expected = announced.unwrap_or(MAX_MESSAGE_BYTES);
    if expected > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    let mut share = MessageShare::None;
    while announced != Some(bytes.len()) {
        // Most bodies have come with their headers, and need no timer.
        let next = match chunks.next().now_or_never() {
            Some(next) => next,
            None => Box::pin(timeout(STALL_TIMEOUT, chunks.next())).await.map_err(stalled)?,
        };
        let Some(chunk) = next else { break };
        let chunk = chunk.map_err(|_| Rejection::invalid("the body broke off"))?;
        let length = bytes.len() + chunk.len();
        if length > MAX_MESSAGE_BYTES {
            return Err(too_large());
        }
        // A body gets each share only once it has proved to need it, so announcing much and sending little takes none.
        if length > SMALL_BODY && matches!(share, MessageShare::None) {
            share = within_budget(budget.share_for_arriving(expected.min(LARGE_REQUEST + MAX_READ))).await?;
            bytes.reserve_exact(announced.unwrap_or(length).min(LARGE_REQUEST).saturating_sub(bytes.len()));
        }
        if length > LARGE_REQUEST && !matches!(share, MessageShare::Large(_)) {
            let _waiting = uploads.try_acquire().map_err(|_| over_budget())?;
            share = within_budget(budget.share_for_message(expected)).await?;
            bytes.reserve_exact(announced.unwrap_or(length).saturating_sub(bytes.len()));
        }
        bytes.extend_from_slice(&chunk);
    }
    if announced.is_none()
        && let MessageShare::Large(large) = &mut share
    {
        // The share was that of the largest message, and now the real size is known.
        Budget::shrink(large, bytes.len());
    }
    Ok((bytes, share))
}

/// Most clients read no response until they have sent everything. Closing on them would hide why they were refused.
pub fn discard(chunks: BodyDataStream<Incoming>) {
    let rest = chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count();
    tokio::spawn(timeout(DISCARD_TIMEOUT, rest));
}
