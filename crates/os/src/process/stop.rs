//! Stops sessions: waits for them to end, and signals those that take too long.
//!
//! Finding a session's processes means looking at every process of the machine. So one thread works in rounds, and
//! each round looks once for all the sessions that are stopping. Being a thread, it goes on after the host's runtime
//! has ended.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgid};
use parking_lot::Mutex;

use super::leader::Leader;
use super::table::{Session, members_of};
use super::watchdog;

/// How long processes get to disappear after SIGKILL. Those that even it does not end are then left.
const WAIT_AFTER_KILL: Duration = Duration::from_secs(1);
/// The longest wait between rounds. A leader's exit ends the wait at once, but nothing tells of a descendant's.
const ROUND_INTERVAL_MS: u8 = 20;
/// The thread rests this many times as long as a round took. Sessions that end one by one are then handled in batches,
/// instead of costing a round each.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(100);

static QUEUE: Mutex<Queue> = Mutex::new(Queue { arrivals: Vec::new(), has_worker: false });

struct Queue {
    arrivals: Vec<Stopping>,
    has_worker: bool,
}

struct Stopping {
    leader: Arc<Leader>,
    /// Readable once the leader has exited; `None` once it has been reaped.
    exited: Option<OwnedFd>,
    terminate_at: Instant,
    kill_at: Instant,
    got_sigterm: bool,
}

/// Stops the leader's session in the background, and then sets [`Leader::session_ended`].
pub fn begin(leader: Arc<Leader>, exited: OwnedFd, timeout: Duration) {
    let now = Instant::now();
    let terminate_at = now + timeout * 3 / 10;
    let kill_at = now + timeout * 7 / 10;
    let mut queue = QUEUE.lock();
    queue.arrivals.push(Stopping { leader, exited: Some(exited), terminate_at, kill_at, got_sigterm: false });
    let had_worker = std::mem::replace(&mut queue.has_worker, true);
    drop(queue);
    if !had_worker && std::thread::Builder::new().name("mcp-stop".into()).spawn(work).is_err() {
        // Blocking the caller is better than killing a server that may have data to save.
        work();
    }
}

fn work() {
    let mut sessions = Vec::new();
    loop {
        let mut queue = QUEUE.lock();
        sessions.append(&mut queue.arrivals);
        if sessions.is_empty() {
            queue.has_worker = false;
            return;
        }
        drop(queue);

        wait_for_an_exit(&sessions);
        let began = Instant::now();
        run_round(&mut sessions, began);
        std::thread::sleep(LONGEST_REST.min(began.elapsed() * REST_FACTOR));
    }
}

fn wait_for_an_exit(sessions: &[Stopping]) {
    let descriptors = sessions.iter().filter_map(|session| session.exited.as_ref());
    let mut watched: Vec<_> = descriptors.map(|exited| PollFd::new(exited.as_fd(), PollFlags::POLLIN)).collect();
    if poll(&mut watched, ROUND_INTERVAL_MS).is_err() {
        std::thread::sleep(Duration::from_millis(ROUND_INTERVAL_MS.into()));
    }
}

/// Sends the signals that are due, and removes the sessions that have ended.
fn run_round(sessions: &mut Vec<Stopping>, now: Instant) {
    let mut signals = BTreeMap::new();
    let mut to_search = Vec::new();
    for session in sessions.iter_mut() {
        let id = session.leader.pid;
        if session.leader.try_reap().is_some() {
            session.exited = None;
        }
        if let Some(signal) = session.take_due_signal(now) {
            // The first process group is signalled in one step, so that none of it escapes by forking.
            let _ = killpg(id, signal);
            signals.insert(id, signal);
        }
        if session.exited.is_none() || signals.contains_key(&id) {
            to_search.push(session.leader.session());
        }
    }
    let empty = signal_other_groups(&to_search, &signals);
    sessions.retain(|session| {
        let has_ended = session.exited.is_none() && empty.contains(&session.leader.pid);
        let is_done = has_ended || now >= session.kill_at + WAIT_AFTER_KILL;
        if is_done {
            // This removes the temporary folder.
            *session.leader.sandbox.lock() = None;
            watchdog::release(session.leader.pid);
            let _ = session.leader.session_ended.set(());
        }
        !is_done
    });
}

/// Signals the processes that are not in their session's first group. Returns the sessions that are known to be empty.
fn signal_other_groups(sessions: &[Session], signals: &BTreeMap<Pid, Signal>) -> BTreeSet<Pid> {
    let mut empty = BTreeSet::new();
    if sessions.is_empty() {
        return empty;
    }
    let Ok(members) = members_of(sessions) else { return empty };
    empty.extend(sessions.iter().map(|session| session.leader));
    for member in members {
        empty.remove(&member.session);
        if let Some(signal) = signals.get(&member.session)
            && getpgid(Some(member.pid)).is_ok_and(|group| group != member.session)
        {
            let _ = kill(member.pid, *signal);
        }
    }
    empty
}

impl Stopping {
    /// SIGTERM is sent once. SIGKILL is sent in each round, in case a process has forked in between.
    fn take_due_signal(&mut self, now: Instant) -> Option<Signal> {
        if now >= self.terminate_at && !self.got_sigterm {
            self.got_sigterm = true;
            Some(Signal::SIGTERM)
        } else if now >= self.kill_at {
            Some(Signal::SIGKILL)
        } else {
            None
        }
    }
}
