//! Publishes one of a server's lists other than its tools. It is fetched when a client needs it, and to be stored.

use std::sync::Arc;
use std::time::Duration;

use host_abi::Row;
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use super::freshness::Validity;
use crate::backoff::Backoff;
use crate::entries::{Entries, Kind};
use crate::failure::Failure;
use crate::negotiated::NegotiatedSession;
use crate::paging::Fetched;
use crate::session::Session;
use crate::stored::{Item, KnownList};

/// How long clients get the old list after a fetch has failed, unless the server announces a change.
const PAUSE_AFTER_FAILURE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// How long a legacy list counts as fresh. Many servers declare `listChanged` only because their SDK does, and compute
/// their lists anew for each request.
const LEGACY_TIME_TO_LIVE: Duration = Duration::from_secs(30);
/// A list that is larger or slower than this is not stored, because that would cost more than it saves at each start.
const MAX_KNOWN_BYTES: usize = 1 << 20;
const PREFETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a list is fetched.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Client,
    /// To have it while the server does not run. Nobody has asked for it, so a failure is no cause for a warning.
    Prefetch,
}

pub struct Listing {
    pub kind: &'static Kind,
    row: Row,
    /// Whether a copy is kept, to be stored and to answer clients while the server does not run.
    keeps_a_copy: bool,
    state: Mutex<State>,
}

struct State {
    /// Whether a client has ever asked for the list, and so may hold a copy.
    is_in_use: bool,
    /// The fetch that is under way. It is set when that has ended.
    running: Option<Arc<SetOnce<()>>>,
    last: Option<LastFetch>,
    pauses: Backoff,
    published_digest: Option<u64>,
    known: Option<KnownList>,
    /// The session that has given `known`. `None` for a stored list.
    known_from: Option<Arc<NegotiatedSession>>,
}

impl State {
    fn is_known_from(&self, session: &Arc<NegotiatedSession>) -> bool {
        self.known_from.as_ref().is_some_and(|source| Arc::ptr_eq(source, session))
    }
}

/// The last fetch, whether it has succeeded or not.
struct LastFetch {
    session: Arc<NegotiatedSession>,
    validity: Validity,
    /// Whether only another fetch can show a change, because the server announces none.
    is_unwatched: bool,
    is_prefetched: bool,
    has_timed_out: bool,
    /// The end of the pause that the server has asked for.
    not_before: Duration,
}

impl Listing {
    pub fn new(kind: &'static Kind, row: &Row, keeps_a_copy: bool) -> Arc<Self> {
        let state = State {
            is_in_use: false,
            running: None,
            last: None,
            pauses: PAUSE_AFTER_FAILURE,
            published_digest: None,
            known: None,
            known_from: None,
        };
        Arc::new(Self { kind, row: row.clone(), keeps_a_copy, state: Mutex::new(state) })
    }

    /// Publishes a stored list.
    pub fn restore(&self, list: KnownList) {
        self.row.publish_entries(self.kind.name, list.items().iter().map(Item::definition).collect());
        self.state.lock().known = Some(list);
    }

    /// The list as it was last fetched, or as it was stored.
    pub fn known(&self) -> Option<KnownList> {
        self.state.lock().known.clone()
    }

    pub fn is_known(&self) -> bool {
        self.state.lock().known.is_some()
    }

    /// Whether the known list is still the stored one.
    pub fn is_stored(&self) -> bool {
        let state = self.state.lock();
        state.known.is_some() && state.known_from.is_none()
    }

    /// The list, if it was fetched in this session.
    pub fn known_from(&self, session: &Session) -> Option<KnownList> {
        let state = self.state.lock();
        state.is_known_from(&session.negotiated()).then(|| state.known.clone())?
    }

    pub fn note_use(&self) {
        self.state.lock().is_in_use = true;
    }

    pub fn is_in_use(&self) -> bool {
        self.state.lock().is_in_use
    }

    /// Returns when the published entries are current, or cannot be made so for now.
    pub async fn refresh(self: &Arc<Self>, session: &Arc<Session>) {
        let now = session.runtime.now();
        // A list that was fetched right at the start may lack what the server has loaded since without saying so.
        let is_stale = |last: &LastFetch| last.is_prefetched || last.is_unwatched || last.validity.is_stale(now);
        self.fetch_if(is_stale, session, Purpose::Client).await;
        // That fetch may have begun before the notice that this client has caused. A second one has not.
        self.fetch_if(|last| last.validity.has_notice(), session, Purpose::Client).await;
    }

    /// Returns when the known list is current, or there is none.
    pub async fn prefetch(self: &Arc<Self>, session: &Arc<Session>) {
        let now = session.runtime.now();
        self.fetch_if(|last| last.is_unwatched || last.validity.is_stale(now), session, Purpose::Prefetch).await;
    }

    /// Waits for the fetch that is under way, or else for a new one if the last is stale or of an earlier session.
    async fn fetch_if(
        self: &Arc<Self>,
        is_stale: impl Fn(&LastFetch) -> bool,
        session: &Arc<Session>,
        purpose: Purpose,
    ) {
        let needs_repeating = |last: &LastFetch| {
            !Arc::ptr_eq(&last.session, &session.negotiated())
                || (is_stale(last) && last.not_before <= session.runtime.now())
        };
        let running = {
            let mut state = self.state.lock();
            if state.running.is_none() && state.last.as_ref().is_none_or(needs_repeating) {
                state.running = Some(Arc::default());
                // A task of its own goes on if the client gives up, so that a slow list is there the next time.
                session.runtime.spawn(Arc::clone(self).fetch(Arc::clone(session), purpose)).detach();
            }
            // A server that ignores the request would otherwise hold up each list of all servers.
            let is_worth_waiting = !state.last.as_ref().is_some_and(|last| last.has_timed_out);
            state.running.clone().filter(|_| is_worth_waiting)
        };
        if let Some(running) = running {
            running.wait().await;
        }
    }

    async fn fetch(self: Arc<Self>, session: Arc<Session>, purpose: Purpose) {
        let negotiated = session.negotiated();
        let mut notices = (self.kind.notices)(&session.inbox).subscribe();
        let (limit, max_bytes) = match purpose {
            Purpose::Client => (session.settings.startup_timeout, usize::MAX),
            Purpose::Prefetch => (session.settings.startup_timeout.min(PREFETCH_TIMEOUT), MAX_KNOWN_BYTES),
        };
        let fetch = self.kind.list.fetch_consistent(&mut notices, || self.kind.fetch(&session, max_bytes));
        let fetched = session.runtime.timeout(limit, fetch).await.unwrap_or(Err(Failure::startup_timeout(limit)));
        let follows_a_failure = fetched.is_ok() && self.state.lock().pauses.attempts() > 0;
        // The end of the connection says nothing about the list.
        let keeps_outcome = self.keeps_a_copy && (fetched.is_ok() || !session.inbox.is_closed());
        let was_outdated = keeps_outcome && self.keep_copy(fetched.as_ref().ok(), &negotiated);
        let last = match fetched {
            Ok(fetched) => Some(self.publish(fetched, purpose, &session, negotiated, notices)),
            Err(failure) if purpose == Purpose::Prefetch => {
                let name = &session.settings.server_name;
                tracing::debug!("{name}: its {}s are not stored: {failure}", self.kind.list.noun);
                None
            }
            Err(failure) => Some(self.pause(&failure, &session, negotiated, notices)),
        };
        let running = {
            let mut state = self.state.lock();
            state.last = last;
            state.running.take()
        };
        if let Some(running) = running {
            let _ = running.set(());
        }
        if follows_a_failure || was_outdated {
            // Other clients have been given the old list meanwhile.
            self.row.notify(self.kind.announcement, "{}");
        }
    }

    /// Replaces the known list. Returns whether clients may have been given another one while the server did not run.
    fn keep_copy(&self, fetched: Option<&Fetched<Entries>>, session: &Arc<NegotiatedSession>) -> bool {
        let list = fetched.and_then(copy_of);
        let mut state = self.state.lock();
        let was_outdated = state.known.is_some() && !state.is_known_from(session) && state.known != list;
        state.known = list;
        state.known_from = Some(Arc::clone(session));
        was_outdated
    }

    fn publish(
        &self,
        Fetched { items, summary }: Fetched<Entries>,
        purpose: Purpose,
        session: &Session,
        negotiated: Arc<NegotiatedSession>,
        notices: watch::Receiver<()>,
    ) -> LastFetch {
        let Kind { name, list, name_key, offer, .. } = self.kind;
        self.row.publish_entries(name, items.definitions);
        let mut state = self.state.lock();
        state.pauses.reset();
        if state.published_digest.replace(summary.digest) != Some(summary.digest) && items.left_out > 0 {
            tracing::warn!(
                "{}: its {} list has definitions whose `{name_key}` is missing or repeated; left out: {}",
                session.settings.server_name,
                list.noun,
                items.left_out
            );
        }
        let time_to_live = summary.time_to_live.unwrap_or(LEGACY_TIME_TO_LIVE);
        LastFetch {
            validity: Validity::new(notices, Some(time_to_live), session.runtime.now()),
            is_unwatched: !offer(&negotiated.offers).announces_changes,
            has_timed_out: false,
            is_prefetched: purpose == Purpose::Prefetch,
            session: negotiated,
            not_before: Duration::ZERO,
        }
    }

    fn pause(
        &self,
        failure: &Failure,
        session: &Session,
        negotiated: Arc<NegotiatedSession>,
        mut notices: watch::Receiver<()>,
    ) -> LastFetch {
        tracing::warn!("{}: cannot list its {}s: {failure}", session.settings.server_name, self.kind.list.noun);
        // Only a later notice is a reason to try again early.
        notices.mark_unchanged();
        let now = session.runtime.now();
        LastFetch {
            validity: Validity::new(notices, Some(self.state.lock().pauses.next_delay()), now),
            is_unwatched: false,
            is_prefetched: false,
            has_timed_out: matches!(failure, Failure::Timeout { .. }),
            session: negotiated,
            not_before: now + failure.retry_after().unwrap_or_default(),
        }
    }
}

/// `None` if the list is too large to keep.
fn copy_of(Fetched { items, summary }: &Fetched<Entries>) -> Option<KnownList> {
    if summary.pages == 0 {
        return Some(KnownList::Absent);
    }
    let bytes: usize = items.definitions.iter().map(|definition| definition.fields.len()).sum();
    let copies = items.definitions.iter().map(|definition| Item::new(definition, ""));
    (bytes <= MAX_KNOWN_BYTES).then(|| KnownList::Items(copies.collect()))
}
