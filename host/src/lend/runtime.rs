use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, RDuration, ROption, RSlice, RStr, RString, RVec, Tuple2};
use async_ffi::FfiFuture;
use cordis_os::Environment;
use host_abi::raw;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::{http, pipe, schema, timer};

/// What all rows of a host share.
pub(crate) struct Lender {
    pub(crate) handle: Handle,
    pub(crate) environment: Environment,
    options: BTreeMap<String, OsString>,
    /// The tasks that outlive their rows.
    pub(crate) protected: TaskTracker,
    started: Instant,
    http: cordis_http::Client,
}

impl Lender {
    /// Panics outside a tokio runtime with timers: better here than inside a plugin's call.
    pub(crate) fn new(environment: Environment, options: BTreeMap<String, OsString>) -> Self {
        drop(tokio::time::sleep_until(Instant::now()));
        Self {
            handle: Handle::current(),
            http: cordis_http::Client::new(environment.clone()),
            environment,
            options,
            protected: TaskTracker::new(),
            started: Instant::now(),
        }
    }

    /// A runtime whose tasks belong to `tasks`.
    pub(crate) fn lend(self: &Arc<Self>, tasks: &Arc<Tasks>) -> raw::RuntimeRef {
        raw::RuntimeRef::from_ptr(RArc::new(Lent { lender: Arc::clone(self), tasks: Arc::clone(tasks) }), TD_Opaque)
    }
}

/// The tasks that a plugin has spawned for one row.
pub(crate) struct Tasks {
    /// `None` once they have been ended.
    running: Mutex<Option<JoinSet<()>>>,
    failure: Arc<SetOnce<RString>>,
}

impl Tasks {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { running: Mutex::new(Some(JoinSet::new())), failure: Arc::default() })
    }

    /// Resolves when a task has panicked.
    pub(crate) async fn failure(&self) -> RString {
        self.failure.wait().await.clone()
    }

    /// Ends all tasks, and refuses new ones. The result resolves once they have been dropped.
    pub(crate) fn end(&self) -> impl Future<Output = ()> + use<> {
        let running = self.running.lock().take();
        async {
            if let Some(mut running) = running {
                running.shutdown().await;
            }
        }
    }
}

#[derive(Clone)]
struct Lent {
    lender: Arc<Lender>,
    tasks: Arc<Tasks>,
}

impl raw::RuntimeApi for Lent {
    fn spawn(&self, task: raw::Promise<()>) {
        // Held back until the lock is free: a runtime that is shutting down drops a task at once, and a plugin's
        // destructor may spawn another.
        let task = Arc::new(Mutex::new(Some(task)));
        let (slot, failure) = (Arc::clone(&task), Arc::clone(&self.tasks.failure));
        let reported = async move {
            let Some(task) = slot.lock().take() else { return };
            if let Err(cause) = task.await.into_result() {
                let _ = failure.set(cause);
            }
        };
        if let Some(running) = self.tasks.running.lock().as_mut() {
            while running.try_join_next().is_some() {}
            running.spawn_on(reported, &self.lender.handle);
        }
    }

    fn sleep(&self, duration: RDuration) -> FfiFuture<()> {
        FfiFuture::new(timer::sleep(self.lender.handle.clone(), duration.into()))
    }

    fn now(&self) -> RDuration {
        self.lender.started.elapsed().into()
    }

    #[allow(unsafe_code)]
    unsafe fn adopt(&self, descriptor: i32) -> raw::Outcome<raw::PipeRef> {
        // SAFETY: the caller hands over an open descriptor that nothing else uses.
        let descriptor = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let _context = self.lender.handle.enter();
        pipe::adopt(descriptor).map_err(|error| error.to_string().into()).into()
    }

    fn compile_schema(&self, schema: RStr<'_>) -> raw::Outcome<raw::SchemaRef> {
        schema::compile(&schema).map_err(Into::into).into()
    }

    fn http(
        &self,
        method: RStr<'_>,
        url: RStr<'_>,
        headers: RSlice<'_, raw::Labelled<'_>>,
        body: RSlice<'_, u8>,
    ) -> raw::Promise<raw::ResponseRef> {
        http::send(&self.lender.http, &method, &url, &headers, &body)
    }

    fn folder(&self) -> RSlice<'_, u8> {
        self.lender.environment.folder().as_os_str().as_encoded_bytes().into()
    }

    fn variables(&self) -> RVec<Tuple2<RSlice<'_, u8>, RSlice<'_, u8>>> {
        let variables = self.lender.environment.variables();
        variables.map(|(name, value)| Tuple2(name.as_encoded_bytes().into(), value.as_encoded_bytes().into())).collect()
    }

    fn spawn_protected(&self, task: raw::Promise<()>) {
        self.lender.protected.spawn_on(task, &self.lender.handle);
    }

    fn option(&self, name: RStr<'_>) -> ROption<RSlice<'_, u8>> {
        self.lender.options.get(name.as_str()).map(|value| value.as_encoded_bytes().into()).into()
    }
}
