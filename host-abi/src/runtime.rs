use std::ffi::OsStr;
use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use async_ffi::FfiFuture;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use pin_project_lite::pin_project;
use tokio::sync::oneshot;

use crate::{HttpError, HttpRequest, HttpResponse, Pipe, Refusal, guard, raw};

/// The [option](Runtime::option) with the path of the executable that runs background hosts. Without it, no row shares
/// its work with other hosts.
pub const BACKGROUND_EXECUTABLE_OPTION: &str = "backgroundExecutable";

/// The [option](Runtime::option) with the files from which the host takes its rows without asking for trust, as they
/// were at its start. Each absolute path ends in a zero byte.
pub const CONFIG_FILES_OPTION: &str = "configFiles";

/// The host's executor, clock, reactor and clients, lent to one row.
#[derive(Clone)]
pub struct Runtime(raw::RuntimeRef);

impl Runtime {
    pub(crate) fn new(raw: raw::RuntimeRef) -> Self {
        Self(raw)
    }

    /// Runs `future` as a task of its own until it ends, the [`Task`] is dropped or the row is disposed of. A panic in
    /// it fails the row.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) -> Task {
        let (handle, registration) = AbortHandle::new_pair();
        self.0.spawn(guard::promise(Abortable::new(future, registration).map(|_| Ok(()))));
        Task(Some(handle))
    }

    /// Runs work that must not be cut short, such as storing a token that exists nowhere else. The task outlives its
    /// row, and a host that shuts down waits up to 35 s for it.
    pub fn spawn_protected(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn_protected(guard::promise(future.map(Ok)));
    }

    /// The folder from which the row's relative paths count. Use it instead of the process's own.
    pub fn folder(&self) -> &Path {
        OsStr::from_bytes(self.0.folder().as_slice()).as_ref()
    }

    /// The row's environment variables. Use them instead of the process's own.
    pub fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        let pairs = self.0.variables().into_iter();
        pairs.map(|pair| (OsStr::from_bytes(pair.0.as_slice()), OsStr::from_bytes(pair.1.as_slice())))
    }

    /// The value that the program has given to all plugins under this name, with `Builder::plugin_option`.
    pub fn option(&self, name: &str) -> Option<&OsStr> {
        self.0.option(name.into()).into_option().map(|value| OsStr::from_bytes(value.as_slice()))
    }

    /// Resolves once `duration` has passed from this call. If the host was paused near the end, it lasts up to 2 s
    /// longer, so that what has arrived meanwhile is read first. A sleep of zero yields to other tasks and to I/O.
    pub fn sleep(&self, duration: Duration) -> impl Future<Output = ()> + Send + Unpin + use<> {
        self.0.sleep(duration.into())
    }

    /// The host's monotonic clock, counted from an arbitrary moment.
    pub fn now(&self) -> Duration {
        self.0.now().into()
    }

    /// Runs `future`, and drops it if it has not finished after `limit`.
    pub fn timeout<T>(
        &self,
        limit: Duration,
        future: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Elapsed>> {
        Timeout { future, runtime: self, limit, timer: None }
    }

    /// Puts a pipe, a socket or any other descriptor that can be polled on the host's reactor, in non-blocking mode.
    #[allow(unsafe_code)]
    pub fn pipe(&self, descriptor: impl Into<OwnedFd>) -> io::Result<Pipe> {
        let descriptor = descriptor.into().into_raw_fd();
        // SAFETY: the descriptor was owned a line above, and that ownership passes to the host.
        let adopted = unsafe { self.0.adopt(descriptor) };
        Refusal::check(adopted).map(Pipe::new).map_err(io::Error::other)
    }

    /// Compiles a JSON Schema. References to other documents are not followed, and fail it.
    pub fn compile_schema(&self, schema: &str) -> Result<Schema, Refusal> {
        Refusal::check(self.0.compile_schema(schema.into())).map(Schema)
    }

    /// Sends one request, with the system's trust store and proxy settings, on a kept-alive connection if there is one.
    /// Redirects are returned, not followed.
    pub fn http(
        &self,
        request: &HttpRequest<'_>,
    ) -> impl Future<Output = Result<HttpResponse, HttpError>> + Send + use<> {
        request.send(&self.0)
    }
}

pin_project! {
    /// An `async fn` would hold `future` twice: as its argument, and pinned.
    struct Timeout<'a, F> {
        #[pin]
        future: F,
        runtime: &'a Runtime,
        limit: Duration,
        // It is started when the future first has to wait.
        timer: Option<FfiFuture<()>>,
    }
}

impl<F: Future> Future for Timeout<'_, F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(value) = this.future.poll(context) {
            return Poll::Ready(Ok(value));
        }
        let timer = this.timer.get_or_insert_with(|| this.runtime.0.sleep((*this.limit).into()));
        timer.poll_unpin(context).map(|()| Err(Elapsed))
    }
}

/// A spawned task, which ends when this is dropped.
#[must_use = "dropping a task ends it"]
pub struct Task(Option<AbortHandle>);

impl Task {
    /// Lets the task run on until it ends or its row is disposed of.
    pub fn detach(mut self) {
        self.0 = None;
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(handle) = &self.0 {
            handle.abort();
        }
    }
}

/// A [`Runtime::timeout`] ran out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
pub struct Elapsed;

/// A compiled JSON Schema.
pub struct Schema(raw::SchemaRef);

impl Schema {
    /// Checks a JSON text. The refusal names the path of the first mismatch.
    pub fn check(&self, json: &str) -> Result<(), Refusal> {
        Refusal::check(self.0.check(json.into()))
    }
}

/// Starts blocking `work` on a thread of its own. It runs to its end even if the future is dropped.
///
/// # Panics
/// If no thread can be started; and where the future is awaited, if `work` panicked.
pub fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> + Send {
    let (sender, receiver) = oneshot::channel();
    std::thread::spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(work)))));
    receiver.map(|sent| sent.expect("the thread always answers").unwrap_or_else(|panic| resume_unwind(panic)))
}
