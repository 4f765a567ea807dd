//! Publishes one of a server's lists other than its tools. It is fetched only when a client needs it.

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

/// How long clients get the old list after a fetch has failed, unless the server announces a change.
const PAUSE_AFTER_FAILURE: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// How long a legacy list counts as fresh. Many servers declare `listChanged` only because their SDK does, and compute
/// their lists anew for each request.
const LEGACY_TIME_TO_LIVE: Duration = Duration::from_secs(30);

pub struct Listing {
    pub kind: &'static Kind,
    row: Row,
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
}

/// The last fetch, whether it has succeeded or not.
struct LastFetch {
    session: Arc<NegotiatedSession>,
    validity: Validity,
    /// Whether only another fetch can show a change, because the server announces none.
    is_unwatched: bool,
    has_timed_out: bool,
    /// The end of the pause that the server has asked for.
    not_before: Duration,
}

impl Listing {
    pub fn new(kind: &'static Kind, row: &Row) -> Arc<Self> {
        let state =
            State { is_in_use: false, running: None, last: None, pauses: PAUSE_AFTER_FAILURE, published_digest: None };
        Arc::new(Self { kind, row: row.clone(), state: Mutex::new(state) })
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
        self.fetch_if(|last| last.is_unwatched || last.validity.is_stale(now), session).await;
        // That fetch may have begun before the notice that this client has caused. A second one has not.
        self.fetch_if(|last| last.validity.has_notice(), session).await;
    }

    /// Waits for the fetch that is under way, or else for a new one if the last is stale or of an earlier session.
    async fn fetch_if(self: &Arc<Self>, is_stale: impl Fn(&LastFetch) -> bool, session: &Arc<Session>) {
        let needs_repeating = |last: &LastFetch| {
            !Arc::ptr_eq(&last.session, &session.negotiated())
                || (is_stale(last) && last.not_before <= session.runtime.now())
        };
        let running = {
            let mut state = self.state.lock();
            if state.running.is_none() && state.last.as_ref().is_none_or(needs_repeating) {
                state.running = Some(Arc::default());
                // A task of its own goes on if the client gives up, so that a slow list is there the next time.
                session.runtime.spawn(Arc::clone(self).fetch(Arc::clone(session))).detach();
            }
            // A server that ignores the request would otherwise hold up each list of all servers.
            let is_worth_waiting = !state.last.as_ref().is_some_and(|last| last.has_timed_out);
            state.running.clone().filter(|_| is_worth_waiting)
        };
        if let Some(running) = running {
            running.wait().await;
        }
    }

    async fn fetch(self: Arc<Self>, session: Arc<Session>) {
        let negotiated = session.negotiated();
        let mut notices = (self.kind.notices)(&session.inbox).subscribe();
        let limit = session.settings.startup_timeout;
        let fetch = self.kind.list.fetch_consistent(&mut notices, || self.kind.fetch(&session));
        let fetched = session.runtime.timeout(limit, fetch).await.unwrap_or(Err(Failure::startup_timeout(limit)));
        let follows_a_failure = fetched.is_ok() && self.state.lock().pauses.attempts() > 0;
        let last = match fetched {
            Ok(fetched) => self.publish(fetched, &session, negotiated, notices),
            Err(failure) => self.pause(&failure, &session, negotiated, notices),
        };
        let running = {
            let mut state = self.state.lock();
            state.last = Some(last);
            state.running.take()
        };
        if let Some(running) = running {
            let _ = running.set(());
        }
        if follows_a_failure {
            // Other clients have been given the old list meanwhile.
            self.row.notify(self.kind.announcement, "{}");
        }
    }

    fn publish(
        &self,
        Fetched { items, summary }: Fetched<Entries>,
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
            has_timed_out: matches!(failure, Failure::Timeout { .. }),
            session: negotiated,
            not_before: now + failure.retry_after().unwrap_or_default(),
        }
    }
}
