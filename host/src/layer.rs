//! The trait for a step that every request passes on its way to a row.

use std::sync::Arc;

use crate::catalog::Entry;
use crate::dispatch::{Dispatcher, Response};
use crate::error::RequestError;
use crate::output::Output;
use crate::request::Request;

/// One concern on the path of requests. It may refuse a request, change it, or watch its outcome. Add one with
/// [`Builder::layer`](crate::Builder::layer).
pub trait Layer: Send + Sync + 'static {
    /// Answers the request, usually by passing it to `next`. The request is boxed to keep futures small.
    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a>;

    /// A request for which this is false skips the layer at no cost.
    fn applies_to(&self, _request: &Request) -> bool {
        true
    }
}

/// The rest of the path: the remaining layers, and then the row.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    pub(crate) layers: &'a [Arc<dyn Layer>],
    pub(crate) dispatcher: &'a Dispatcher,
}

impl Next<'_> {
    /// The tool that a call of this name would reach now.
    pub fn tool(&self, name: &str) -> Option<Entry> {
        self.dispatcher.rows.services.registry.tool(name)
    }

    /// Passes the request on. Dropping the future cancels it.
    pub async fn run(self, request: Box<Request>) -> Result<Output, RequestError> {
        match self.layers.iter().position(|layer| layer.applies_to(&request)) {
            Some(index) => self.layers[index].handle(request, Next { layers: &self.layers[index + 1..], ..self }).await,
            None => self.dispatcher.dispatch(request).await,
        }
    }
}
