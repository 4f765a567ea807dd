//! The sessions of handshake-era clients.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::client::Client;
use crate::in_flight::InFlight;
use crate::random::random_token;

/// Past this, an old session makes room for each new one.
const MAX_SESSIONS: usize = 10_000;

pub struct Sessions {
    open: Mutex<HashMap<String, Arc<Session>>>,
    idle_limit: Duration,
}

pub struct Session {
    pub client: Arc<Client>,
    pub in_flight: InFlight,
    last_used: Mutex<Instant>,
    /// Ends its GET stream. A notification goes to one stream only, so each new one replaces the last.
    stream: Mutex<CancellationToken>,
}

impl Session {
    fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }

    /// The token that ends the session's new GET stream.
    pub fn replace_stream(&self, stopping: &CancellationToken) -> CancellationToken {
        let mut stream = self.stream.lock();
        std::mem::replace(&mut *stream, stopping.child_token()).cancel();
        stream.clone()
    }

    /// A session whose stream is open, or whose request is running, is in use.
    fn idle_time(self: &Arc<Self>) -> Duration {
        if Arc::strong_count(self) > 1 { Duration::ZERO } else { self.last_used.lock().elapsed() }
    }

    fn end(&self) {
        self.stream.lock().cancel();
        self.in_flight.cancel_all();
        self.client.leave();
    }
}

/// Keeps a session from expiring. Its idle time starts when this is dropped.
pub struct InUse(Arc<Session>);

impl std::ops::Deref for InUse {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.touch();
    }
}

impl Sessions {
    pub fn new(idle_limit: Duration) -> Self {
        Self { open: Mutex::default(), idle_limit }
    }

    /// Expired sessions are cleared away here, so that an idle gateway needs no timer.
    pub fn open(&self, client: Client) -> std::io::Result<(String, InUse)> {
        let id = random_token()?;
        let mut open = self.open.lock();
        if open.len().is_power_of_two() || open.len() >= MAX_SESSIONS {
            for (_, expired) in open.extract_if(|_, session| session.idle_time() >= self.idle_limit) {
                expired.end();
            }
        }
        if open.len() >= MAX_SESSIONS {
            make_room(&mut open);
        }
        let session = Arc::new(Session {
            client: Arc::new(client),
            in_flight: InFlight::new(),
            last_used: Mutex::new(Instant::now()),
            stream: Mutex::default(),
        });
        open.insert(id.clone(), Arc::clone(&session));
        Ok((id, InUse(session)))
    }

    pub fn find(&self, id: &str) -> Option<InUse> {
        self.open.lock().get(id).filter(|session| session.idle_time() < self.idle_limit).cloned().map(InUse)
    }

    pub fn close(&self, id: &str) {
        if let Some(session) = self.open.lock().remove(id) {
            session.end();
        }
    }

    /// Closes the sessions whose token has been removed.
    pub fn close_revoked(&self) {
        for (_, session) in self.open.lock().extract_if(|_, session| session.client.view.is_revoked()) {
            session.end();
        }
    }
}

/// Ends the longest idle session of the token that has the most, so that one token cannot push out another's.
fn make_room(open: &mut HashMap<String, Arc<Session>>) {
    let token_of = |session: &Session| session.client.view.guard.token().map(Arc::as_ptr);
    let mut counts = HashMap::<_, usize>::default();
    for session in open.values() {
        *counts.entry(token_of(session)).or_default() += 1;
    }
    let chosen = open.iter().max_by_key(|(_, session)| (counts[&token_of(session)], session.idle_time()));
    if let Some(session) = chosen.map(|(id, _)| id.clone()).and_then(|id| open.remove(&id)) {
        session.end();
    }
}
