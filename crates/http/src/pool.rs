//! The connections to one origin that wait for another request.

use std::future::poll_fn;
use std::ops::{Deref, DerefMut};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use crate::connect::Route;
use crate::connection::Connection;
use crate::error::Error;

/// Below the 5 s after which Node and uvicorn close an idle connection: a request that meets such a close cannot be
/// told from one that was delivered, so it could not be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Pool {
    pub(crate) route: Route,
    runtime: Handle,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Each with the time at which it expires, the earliest first.
    connections: Vec<(Instant, Box<Connection>)>,
    /// Whether the task that closes expired connections is running.
    is_watched: bool,
}

impl Pool {
    pub(crate) fn new(route: Route, runtime: Handle) -> Arc<Self> {
        Arc::new(Self { route, runtime, idle: Mutex::default() })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.idle.lock().connections.is_empty()
    }

    /// The connection that was used last, unless it has expired.
    pub(crate) fn reuse(self: &Arc<Self>) -> Option<Lease> {
        let (_, connection) = self.idle.lock().connections.pop_if(|(expiry, _)| *expiry > Instant::now())?;
        Some(Lease { connection: Some(connection), pool: Arc::clone(self) })
    }

    pub(crate) async fn connect(self: &Arc<Self>) -> Result<Lease, Error> {
        let mut connecting = pin!(self.route.connect());
        let stream = poll_fn(|context| {
            let _runtime = self.runtime.enter();
            connecting.as_mut().poll(context)
        });
        let stream = stream.await.map_err(Error::of_connecting)?;
        let connection = Connection::new(stream).await.map_err(Error::Transfer)?;
        Ok(Lease { connection: Some(connection), pool: Arc::clone(self) })
    }

    fn keep(self: &Arc<Self>, connection: Box<Connection>) {
        let mut idle = self.idle.lock();
        idle.connections.push((Instant::now() + IDLE_TIMEOUT, connection));
        let was_watched = std::mem::replace(&mut idle.is_watched, true);
        drop(idle);
        if !was_watched {
            self.runtime.spawn(close_as_they_expire(Arc::downgrade(self)));
        }
    }

    /// Returns when the next connection expires, if one is left.
    fn close_expired(&self) -> Option<Instant> {
        let mut idle = self.idle.lock();
        let now = Instant::now();
        idle.connections.retain(|(expiry, _)| *expiry > now);
        idle.is_watched = !idle.connections.is_empty();
        idle.connections.first().map(|(expiry, _)| *expiry)
    }
}

async fn close_as_they_expire(pool: Weak<Pool>) {
    while let Some(next) = pool.upgrade().and_then(|pool| pool.close_expired()) {
        sleep_until(next).await;
    }
}

/// A connection that is in use. When this is dropped, the connection goes back to its pool if its response has ended,
/// and is closed otherwise.
pub(crate) struct Lease {
    /// Present until this is dropped.
    connection: Option<Box<Connection>>,
    pool: Arc<Pool>,
}

impl Lease {
    pub(crate) fn runtime(&self) -> &Handle {
        &self.pool.runtime
    }
}

impl Deref for Lease {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("present until dropped")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("present until dropped")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.drive();
        if let Some(connection) = self.connection.take().filter(|connection| connection.sender.is_ready()) {
            self.pool.keep(connection);
        }
    }
}
