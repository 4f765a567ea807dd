//! Runs QuickJS, which has no access to files or the network, within limits. It gets a thread of its own, because some
//! of its built-in functions, such as `reverse` on a huge sparse array, never look at the deadline.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rquickjs::{Context, Function, Runtime};
use serde_json::json;

const MEMORY_LIMIT: usize = 32 << 20;
const STACK_LIMIT: usize = 256 << 10;
/// How long past its deadline the thread is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// The threads that were given up, each with its expression, so that reloads do not start that one again and again.
static STUCK: Mutex<Vec<(String, JoinHandle<()>)>> = Mutex::new(Vec::new());

#[derive(Debug, thiserror::Error)]
pub(crate) enum EngineError {
    #[error("cannot start the JavaScript engine: {0}")]
    Start(String),
    #[error("the expression was stopped after {0:?}")]
    OutOfTime(Duration),
    #[error("the expression needs more than {} MiB, or gives text that is not Unicode", MEMORY_LIMIT >> 20)]
    NoResult,
}

struct Job {
    source: String,
    as_condition: bool,
    limit: Duration,
}

/// Its thread ends when this is dropped.
pub(crate) struct Engine {
    jobs: Sender<Job>,
    reports: Receiver<Result<String, EngineError>>,
    thread: JoinHandle<()>,
}

impl Engine {
    pub(crate) fn start() -> Result<Self, EngineError> {
        let ((jobs, inbox), (outbox, reports)) = (channel(), channel());
        let serve = move || match Sandbox::new() {
            Ok(sandbox) => {
                // Says that it is ready, so that the time to set up is not taken from the first expression.
                let ready = [Ok(String::new())].into_iter();
                let _ =
                    ready.chain(inbox.iter().map(|job| sandbox.run(job))).try_for_each(|report| outbox.send(report));
            }
            Err(error) => _ = outbox.send(Err(EngineError::Start(error.to_string()))),
        };
        let thread = thread::Builder::new().name("expressions".into()).spawn(serve);
        let thread = thread.map_err(|error| EngineError::Start(error.to_string()))?;
        reports.recv().map_err(|error| EngineError::Start(error.to_string()))??;
        Ok(Self { jobs, reports, thread })
    }

    /// The report of `sandbox.js`, as JSON. An engine that has failed is not handed back.
    pub(crate) fn run(self, source: &str, as_condition: bool, limit: Duration) -> Result<(Self, String), EngineError> {
        if STUCK.lock().iter().any(|(stuck, thread)| stuck == source && !thread.is_finished()) {
            return Err(EngineError::OutOfTime(limit));
        }
        let _ = self.jobs.send(Job { source: source.into(), as_condition, limit });
        match self.reports.recv_timeout(limit + GRACE) {
            Ok(report) => Ok((self, report?)),
            Err(RecvTimeoutError::Disconnected) => Err(EngineError::NoResult),
            Err(RecvTimeoutError::Timeout) => {
                STUCK.lock().push((source.into(), self.thread));
                Err(EngineError::OutOfTime(limit))
            }
        }
    }
}

struct Sandbox {
    context: Context,
    deadline: Rc<Cell<Option<Instant>>>,
}

impl Sandbox {
    fn new() -> rquickjs::Result<Self> {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(MEMORY_LIMIT);
        runtime.set_max_stack_size(STACK_LIMIT);
        let deadline = Rc::new(Cell::new(None));
        let watched = Rc::clone(&deadline);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.get().is_some_and(|end| Instant::now() > end))));
        let lossy = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        let env: HashMap<_, _> = std::env::vars_os().map(|(name, value)| (lossy(&name), lossy(&value))).collect();
        let facts = json!({
            "env": env,
            "cwd": lossy(std::env::current_dir().unwrap_or_default().as_os_str()),
            "home": lossy(std::env::home_dir().unwrap_or_default().as_os_str()),
            "tmp": lossy(std::env::temp_dir().as_os_str()),
            "platform": std::env::consts::OS.replace("macos", "darwin"),
            "arch": std::env::consts::ARCH.replace("x86_64", "x64").replace("aarch64", "arm64"),
        });
        let context = Context::full(&runtime)?;
        context.with(|context| {
            let evaluate: Function =
                context.eval::<Function, _>(include_str!("sandbox.js"))?.call((facts.to_string(),))?;
            context.globals().prop("__evaluate", evaluate)
        })?;
        Ok(Self { context, deadline })
    }

    fn run(&self, Job { source, as_condition, limit }: Job) -> Result<String, EngineError> {
        let deadline = Instant::now() + limit;
        self.deadline.set(Some(deadline));
        let report = self
            .context
            .with(|context| context.globals().get::<_, Function>("__evaluate")?.call((source, as_condition)));
        report
            .map_err(|_| if Instant::now() > deadline { EngineError::OutOfTime(limit) } else { EngineError::NoResult })
    }
}
