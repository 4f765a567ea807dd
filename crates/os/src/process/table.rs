//! Finds the processes that belong to a child, and how much memory they hold.

use std::collections::BTreeSet;
use std::io;

use nix::sys::signal::killpg;
use nix::unistd::{Pid, getsid};

use crate::shortage::is_resource_shortage;
use crate::system;

/// A child and its descendants.
#[derive(Clone, Copy)]
pub struct Session {
    pub leader: Pid,
    /// In a sandbox, the mark by which the descendants that have left the session are found too.
    pub mark: Option<u64>,
}

/// A running process of a session.
pub struct Member {
    pub pid: Pid,
    pub session: Pid,
}

/// The running processes of all these sessions, found in one pass over those of the machine. Fails only for a shortage.
pub fn members_of(sessions: &[Session]) -> io::Result<Vec<Member>> {
    let all = match system::process_ids() {
        Ok(all) => all,
        Err(error) if is_resource_shortage(&error) => return Err(error),
        Err(_) => return Ok(first_groups_of(sessions)),
    };
    let any_is_marked = sessions.iter().any(|session| session.mark.is_some());
    let mut members = Vec::new();
    for pid in all {
        let Ok(leader) = getsid(Some(pid)) else { continue };
        let mark = if any_is_marked { system::mark_of(pid) } else { None };
        let is_its_own = |session: &&Session| session.leader == leader || (mark.is_some() && session.mark == mark);
        if let Some(session) = sessions.iter().find(is_its_own)
            && !system::has_exited(pid)
        {
            members.push(Member { pid, session: session.leader });
        }
    }
    Ok(members)
}

/// Where processes cannot be listed, each session's first process group stands for all of it, under the leader's id.
pub fn first_groups_of(sessions: &[Session]) -> Vec<Member> {
    let occupied = sessions.iter().map(|session| session.leader).filter(|leader| killpg(*leader, None).is_ok());
    occupied.map(|leader| Member { pid: leader, session: leader }).collect()
}

/// The machine's processes at one moment. It is empty on a system that cannot list them.
pub struct ProcessTable(Vec<Process>);

struct Process {
    pid: Pid,
    parent: Pid,
    session: Pid,
}

impl ProcessTable {
    /// Looks at every process of the machine.
    pub fn read() -> Self {
        let describe = |pid| Some(Process { pid, parent: system::parent_of(pid)?, session: getsid(Some(pid)).ok()? });
        Self(system::process_ids().unwrap_or_default().into_iter().filter_map(describe).collect())
    }

    /// The bytes that `root`, the processes of its session and all their descendants hold. A page that several
    /// processes share does not count for each of them. `None` if that cannot be found out.
    pub fn memory_of_tree(&self, root: u32) -> Option<u64> {
        let root = Pid::from_raw(root.cast_signed());
        // The session also has those whose parent has exited.
        let in_session = self.0.iter().filter(|process| process.pid == root || process.session == root);
        let mut pending: Vec<_> = in_session.map(|process| process.pid).collect();
        let mut tree = BTreeSet::new();
        while let Some(pid) = pending.pop() {
            if tree.insert(pid) {
                pending.extend(self.0.iter().filter(|process| process.parent == pid).map(|process| process.pid));
            }
        }
        tree.into_iter().filter_map(system::memory_of).reduce(|sum, bytes| sum + bytes)
    }
}
