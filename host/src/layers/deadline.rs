use std::time::Instant;

use crate::dispatch::Response;
use crate::error::RequestError;
use crate::layer::{Layer, Next};
use crate::request::Request;

/// Cancels a request at the deadline in its context.
pub(super) struct Deadline;

impl Layer for Deadline {
    fn applies_to(&self, request: &Request) -> bool {
        request.context.deadline.is_some()
    }

    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        Box::pin(async move {
            let Some(deadline) = request.context.deadline.filter(|deadline| *deadline > Instant::now()) else {
                return Err(RequestError::Refused("not sent: the request's deadline has passed".into()));
            };
            let outcome = tokio::time::timeout_at(deadline.into(), next.run(request)).await;
            outcome.unwrap_or_else(|_| Err(RequestError::TimedOut("no answer by the request's deadline".into())))
        })
    }
}
