//! Runs the sandbox on a thread of its own, which can be abandoned. Some of QuickJS's built-in functions, such as
//! `reverse` on a huge sparse array, never look at the deadline.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cordis_os::Environment;
use parking_lot::Mutex;

use super::error::ExpressionError;
use super::sandbox::{Job, Sandbox};

/// How long past its deadline the thread is waited for.
const GRACE: Duration = Duration::from_secs(1);

/// The abandoned threads, each with its expression, so that reloads do not start that one again while it still runs.
static ABANDONED: Mutex<Vec<(String, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Its thread ends when this is dropped.
pub(super) struct Engine {
    jobs: Sender<Job>,
    reports: Receiver<Result<String, ExpressionError>>,
    thread: JoinHandle<()>,
}

impl Engine {
    /// Returns once the sandbox is set up, so that this takes none of the first expression's time.
    pub(super) fn start(environment: Environment) -> Result<Self, ExpressionError> {
        let (jobs, job_receiver) = channel();
        let (report_sender, reports) = channel();
        let (ready_sender, ready) = channel();
        let serve = move || match Sandbox::new(environment) {
            Ok(sandbox) => {
                let _ = ready_sender.send(Ok(()));
                for job in job_receiver {
                    let _ = report_sender.send(sandbox.run(job));
                }
            }
            Err(error) => _ = ready_sender.send(Err(error.to_string())),
        };
        let thread = thread::Builder::new().name("expressions".into()).spawn(serve).map_err(no_engine)?;
        ready.recv().map_err(no_engine)?.map_err(no_engine)?;
        Ok(Self { jobs, reports, thread })
    }

    /// The sandbox's report. An engine that has failed is not handed back.
    pub(super) fn run(self, job: Job) -> Result<(Self, String), ExpressionError> {
        let source = job.source.clone();
        let time_limit = job.time_limit;
        if ABANDONED.lock().iter().any(|(abandoned, thread)| *abandoned == source && !thread.is_finished()) {
            return Err(ExpressionError::OutOfTime(time_limit));
        }
        let _ = self.jobs.send(job);
        match self.reports.recv_timeout(time_limit + GRACE) {
            Ok(report) => Ok((self, report?)),
            Err(RecvTimeoutError::Disconnected) => Err(ExpressionError::NoResult),
            Err(RecvTimeoutError::Timeout) => {
                ABANDONED.lock().push((source, self.thread));
                Err(ExpressionError::OutOfTime(time_limit))
            }
        }
    }
}

fn no_engine(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> ExpressionError {
    ExpressionError::NoEngine(cause.into())
}
