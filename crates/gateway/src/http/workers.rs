//! Spreads connections over threads, once there are enough of them.
//!
//! Each thread has a single-threaded runtime, and a connection stays on its thread. So a few clients are served without
//! any change of thread, and the calls of many still reach a server in one write.

use std::io;
use std::num::NonZero;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::oneshot;

/// A further thread is started only when each has this many connections. For fewer, waking it costs more than it saves.
const CONNECTIONS_PER_THREAD: usize = 16;
/// All servers are read by the first thread, which cannot keep more than this many busy.
const MAX_THREADS: usize = 8;

pub struct Workers {
    /// The first is the one that accepts the connections, and that runs the rows.
    threads: Vec<Worker>,
    /// Found out when it is first needed.
    max_threads: Option<usize>,
}

struct Worker {
    runtime: Handle,
    /// Each of its connections holds a clone.
    connections: Arc<()>,
    /// The thread ends when this is dropped.
    _running: Option<oneshot::Sender<()>>,
}

impl Worker {
    fn start() -> io::Result<Self> {
        let (running, dropped) = oneshot::channel();
        let (started, outcome) = std::sync::mpsc::channel();
        // The runtime is made on its thread, because one that is not needed after all must not be dropped on ours.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(dropped);
            }
            Err(error) => drop(started.send(Err(error))),
        };
        std::thread::Builder::new().name("http".into()).spawn(run)?;
        let runtime = outcome.recv().map_err(io::Error::other)??;
        Ok(Self { runtime, connections: Arc::default(), _running: Some(running) })
    }

    fn connections(&self) -> usize {
        Arc::strong_count(&self.connections) - 1
    }
}

fn max_threads() -> usize {
    // A program's runtime with several threads spreads the connections by itself.
    if Handle::current().runtime_flavor() != RuntimeFlavor::CurrentThread {
        return 1;
    }
    std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS)
}

impl Workers {
    pub fn new() -> Self {
        let own = Worker { runtime: Handle::current(), connections: Arc::default(), _running: None };
        Self { threads: vec![own], max_threads: None }
    }

    /// Runs `serve` for a new connection.
    pub fn spawn(
        &mut self,
        stream: TcpStream,
        serve: impl FnOnce(TcpStream) -> BoxFuture<'static, ()> + Send + 'static,
    ) {
        let position = self.choose();
        let Worker { runtime, connections, .. } = &self.threads[position];
        let counted = Arc::clone(connections);
        // A socket is tied to the reactor of one runtime, so it is taken from ours and given to the thread's.
        let Ok(stream) = stream.into_std() else { return };
        runtime.spawn(async move {
            let _counted = counted;
            if let Ok(stream) = TcpStream::from_std(stream) {
                serve(stream).await;
            }
        });
    }

    fn choose(&mut self) -> usize {
        if let Some(position) = self.threads.iter().position(|thread| thread.connections() < CONNECTIONS_PER_THREAD) {
            return position;
        }
        if self.threads.len() < *self.max_threads.get_or_insert_with(max_threads) {
            match Worker::start() {
                Ok(worker) => self.threads.push(worker),
                Err(error) => tracing::debug!("cannot start another thread for connections: {error}"),
            }
        }
        (0..self.threads.len()).min_by_key(|position| self.threads[*position].connections()).unwrap_or_default()
    }
}
