//! Reads a request's body, within the limit on a message and within the gateway's budget.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::response::{Refusal, over_budget, within_budget};
use crate::budget::{Budget, LARGE_REQUEST, LargeShare};
use crate::intake::{MAX_MESSAGE_BYTES, Rejection};

const STALL_TIMEOUT: Duration = Duration::from_secs(20);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);
/// How many large bodies may wait for their share. Each holds what has been read of it so far.
pub const MAX_WAITING_UPLOADS: usize = 256;

/// `uploads` counts the bodies that wait.
pub async fn read(body: Body, budget: &Budget, uploads: &Semaphore) -> Result<(Vec<u8>, LargeShare), Refusal> {
    let announced = body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
    let mut chunks = body.into_data_stream();
    let read = read_chunks(&mut chunks, announced, budget, uploads).await;
    if read.as_ref().is_err_and(|Refusal(status, _)| *status != StatusCode::REQUEST_TIMEOUT) {
        discard(chunks);
    }
    read
}

async fn read_chunks(
    chunks: &mut BodyDataStream,
    announced: Option<usize>,
    budget: &Budget,
    uploads: &Semaphore,
) -> Result<(Vec<u8>, LargeShare), Refusal> {
    let too_large = || Refusal(StatusCode::PAYLOAD_TOO_LARGE, Rejection::too_large(None));
    let stalled = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body has stalled");
    let expected = announced.unwrap_or(MAX_MESSAGE_BYTES);
    if expected > MAX_MESSAGE_BYTES {
        return Err(too_large());
    }
    let (mut bytes, mut share) = (Vec::new(), None);
    while let Some(chunk) = timeout(STALL_TIMEOUT, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk.map_err(|_| Rejection::invalid("the body broke off"))?;
        let length = bytes.len() + chunk.len();
        if length > MAX_MESSAGE_BYTES {
            return Err(too_large());
        }
        // A body gets its share only once it has proved to be large, so announcing much and sending little takes none.
        if length > LARGE_REQUEST && share.is_none() {
            let _waiting = uploads.try_acquire().map_err(|_| over_budget())?;
            share = within_budget(budget.share_for_message(expected)).await?;
            bytes.reserve_exact(announced.unwrap_or(length).saturating_sub(bytes.len()));
        }
        bytes.extend_from_slice(&chunk);
    }
    if announced.is_none() && share.take().is_some() {
        // The share was that of the largest message, and now the real size is known.
        share = within_budget(budget.share_for_message(bytes.len())).await?;
    }
    Ok((bytes, share))
}

/// Most clients read no response until they have sent everything. Closing on them would hide why they were refused.
pub fn discard(chunks: BodyDataStream) {
    let rest = chunks.take_while(|chunk| std::future::ready(chunk.is_ok())).count();
    tokio::spawn(timeout(DISCARD_TIMEOUT, rest));
}
