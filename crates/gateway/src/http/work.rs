//! A request that is being answered, and what becomes of it when its client disconnects.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;

/// Gives no answer if its request was cancelled. It runs on the task of its connection, which saves a task for each call.
pub struct Work<T: Send + 'static> {
    /// `None` once it has ended.
    future: Option<Pin<Box<dyn Future<Output = Option<T>> + Send>>>,
    outlives_connection: bool,
}

impl<T: Send + 'static> Work<T> {
    /// Work that is cancelled if the client disconnects.
    pub fn new(future: impl Future<Output = Option<T>> + Send + 'static) -> Self {
        Self { future: Some(Box::pin(future)), outlives_connection: false }
    }

    /// Work that moves to a task of its own if the client disconnects.
    pub fn outliving_connection(future: impl Future<Output = Option<T>> + Send + 'static) -> Self {
        Self { future: Some(Box::pin(future)), outlives_connection: true }
    }
}

impl<T: Send + 'static> Future for Work<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(future) = &mut self.future else { return Poll::Ready(None) };
        let answer = ready!(future.as_mut().poll(context));
        self.future = None;
        Poll::Ready(answer)
    }
}

impl<T: Send + 'static> Drop for Work<T> {
    fn drop(&mut self) {
        if self.outlives_connection
            && !std::thread::panicking()
            && let Some(future) = self.future.take()
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(future);
        }
    }
}
