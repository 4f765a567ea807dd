//! The layer that records calls.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cordis_host::{Host, Layer, Next, Observer, Output, Request, RequestError, Response, Target};
use futures_util::FutureExt;
use mcp_wire::protocol::method;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::call::{EndedCall, Ending, StartedCall};
use super::entry::Outcome;
use super::metrics::{self, CallCounts, IsShown};
use super::open::{Key, OpenCalls, TaskNews};
use super::writer;
use crate::queue::BatchQueue;

/// A [`Layer`] that notes each tool call: who called what, how long it took and how it ended. It never stores arguments
/// or results. Add it before all other layers, so that it also sees the calls that they refuse. Clones share it.
///
/// ```no_run
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// use std::time::{Duration, Instant};
///
/// let record = cordis_record::CallRecord::new("/var/lib/my-program".as_ref());
/// let host = cordis_host::Builder::new().config("cordis.yml").layer(record.clone()).start()?;
/// record.observe(&host);
/// // ...
/// host.shutdown().await;
/// record.finish(Instant::now() + Duration::from_secs(1));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct CallRecord(Arc<Shared>);

struct Shared {
    /// `None` if nothing is stored.
    queue: Option<BatchQueue<EndedCall>>,
    lost: Arc<AtomicU64>,
    counts: OnceLock<Mutex<CallCounts>>,
    open: Mutex<OpenCalls>,
    is_replica: AtomicBool,
}

impl CallRecord {
    /// Keeps the record in the folder `calls` of this folder. Nothing is created before the first call.
    pub fn new(state_folder: &Path) -> Self {
        let lost = Arc::default();
        Self::with_queue(Some(writer::queue(state_folder, Arc::clone(&lost))), lost)
    }

    /// Stores nothing, and so serves only for [`metrics`](Self::metrics).
    pub fn unstored() -> Self {
        Self::with_queue(None, Arc::default())
    }

    fn with_queue(queue: Option<BatchQueue<EndedCall>>, lost: Arc<AtomicU64>) -> Self {
        Self(Arc::new(Shared {
            queue,
            lost,
            counts: OnceLock::new(),
            open: Mutex::default(),
            is_replica: false.into(),
        }))
    }

    /// Lets the record hear when a task ends without its client asking.
    pub fn observe(&self, host: &Host) {
        host.observe(Arc::downgrade(&(Arc::clone(&self.0) as Arc<dyn Observer>)));
    }

    /// For one of several replicas, any of which may get a call's next request. Then a call that asks for input is
    /// recorded by the replica that runs its last round, and a task by the replica that creates it, at once.
    pub fn act_as_replica(&self) {
        self.0.is_replica.store(true, Ordering::Relaxed);
    }

    /// Counts the calls from now on. The function that is returned gives those counts and the states of the host's
    /// rows, in Prometheus's text format. It is given a function that tells whether the page may name a row, or a row's
    /// tool.
    pub fn metrics(&self, host: &Host) -> impl Fn(&IsShown<'_>) -> String + Send + Sync + use<> {
        let (shared, host) = (Arc::clone(&self.0), host.clone());
        shared.counts.get_or_init(Mutex::default);
        move |is_shown| {
            let counts = shared.counts.get_or_init(Mutex::default).lock().clone();
            metrics::render(&counts, shared.lost.load(Ordering::Relaxed), &host.status(), is_shown)
        }
    }

    /// Call this before the program exits. It records the calls that still wait for their clients, and blocks until all
    /// are written, or until `deadline`.
    pub fn finish(&self, deadline: Instant) {
        let abandoned = self.0.open.lock().give_up_all();
        for call in abandoned {
            self.0.record(call);
        }
        if let Some(unwritten @ 1..) = self.0.queue.as_ref().map(|queue| queue.flush(deadline)) {
            tracing::warn!("calls are missing from the record: the disk is too slow for the last {unwritten}");
        }
    }
}

impl Layer for CallRecord {
    fn applies_to(&self, request: &Request) -> bool {
        request.tool().is_some() || request.method.starts_with("tasks/")
    }

    fn handle<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Response<'a> {
        let name = match &request.target {
            Target::Tool(name) => name,
            _ => return Box::pin(self.0.pass_request_about_task(request, next)),
        };
        // A name that no row has belongs to no server, and nothing will run.
        let Some(tool) = next.tool(name) else { return Box::pin(next.run(request)) };
        let mut call = StartedCall::now(tool, &request.context);
        if let Some(params) = &request.meta {
            call = self.0.continued_by(&call, params).unwrap_or(call);
        }
        let running = RunningCall { record: &self.0, call: Some(call) };
        Box::pin(next.run(request).inspect(move |answer| running.end(answer)))
    }
}

/// Records its call as cancelled if it is dropped before the answer.
struct RunningCall<'a> {
    record: &'a Arc<Shared>,
    call: Option<StartedCall>,
}

impl RunningCall<'_> {
    fn end(mut self, answer: &Result<Output, RequestError>) {
        let Some(call) = self.call.take() else { return };
        match answer {
            Ok(output) if !output.is_final() => self.record.keep_open(call, output.json()),
            Ok(output) => self.record.record(call.end(Ending::with_result(output.json(), output.is_error()))),
            Err(error) => self.record.record(call.end(Ending::with_error(error))),
        }
    }
}

impl Drop for RunningCall<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.call.take() {
            self.record.record(call.end(Ending::without_result(Outcome::Cancelled)));
        }
    }
}

impl Shared {
    fn record(&self, call: EndedCall) {
        if let Some(counts) = self.counts.get() {
            counts.lock().add(&call);
        }
        if let Some(queue) = &self.queue {
            queue.push(call);
        }
    }

    /// The open call of which `call` is the next round, if it is one.
    fn continued_by(&self, call: &StartedCall, params: &str) -> Option<StartedCall> {
        let mut open = self.open.lock();
        if open.is_empty() { None } else { open.resume(Key::of_next_round(&call.tool, params)?, call) }
    }

    fn keep_open(self: &Arc<Self>, call: StartedCall, result: &str) {
        let is_replica = self.is_replica.load(Ordering::Relaxed);
        let ended = match Key::of_interim_result(&call.tool, result) {
            Some((key, lifetime)) if !is_replica => {
                let expiry = lifetime.map(|lifetime| self.give_up_after(key, lifetime));
                self.open.lock().add(key, call, expiry)
            }
            Some((Key::Input(_), _)) => None,
            Some((Key::Task(_), _)) | None => Some(call.end(Ending::with_result(result, false))),
        };
        if let Some(call) = ended {
            self.record(call);
        }
    }

    fn give_up_after(self: &Arc<Self>, key: Key, lifetime: Duration) -> AbortOnDropHandle<()> {
        let shared = Arc::downgrade(self);
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(lifetime).await;
            let Some(shared) = shared.upgrade() else { return };
            let abandoned = shared.open.lock().give_up(key);
            if let Some(call) = abandoned {
                shared.record(call);
            }
        }))
    }

    async fn pass_request_about_task(&self, request: Box<Request>, next: Next<'_>) -> Result<Output, RequestError> {
        let key = if let Target::Row(row) = &request.target { Key::of_task(row, &request.params) } else { None };
        let method = request.method.clone();
        let answer = next.run(request).await;
        if let Some(key) = key {
            self.update_task(key, TaskNews::of_answer(&method, &answer));
        }
        answer
    }

    fn update_task(&self, key: Key, news: TaskNews) {
        let ended = self.open.lock().update_task(key, news);
        if let Some(call) = ended {
            self.record(call);
        }
    }
}

impl Observer for Shared {
    fn notice(&self, row: &str, method: &str, params: &str) {
        if matches!(method, method::TASK_STATUS | method::TASK_CHANGED)
            && let Some(key) = Key::of_task(row, params)
        {
            self.update_task(key, TaskNews::of_state(params));
        }
    }
}
