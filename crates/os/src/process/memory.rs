//! How much memory a process and its descendants hold.

use std::collections::BTreeSet;
use std::fs;

/// The machine's processes at one moment. It is empty on a system without Linux's `/proc`.
pub struct ProcessTable(Vec<Process>);

struct Process {
    pid: u32,
    parent: u32,
    session: u32,
}

impl ProcessTable {
    /// Looks at every process of the machine.
    pub fn read() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        Self(entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect())
    }

    /// The bytes that `root`, the processes of its session and all their descendants hold. A page that several
    /// processes share is divided between them. `None` if that cannot be found out.
    pub fn memory_of_tree(&self, root: u32) -> Option<u64> {
        // The session also has those whose parent has exited.
        let in_session = self.0.iter().filter(|process| process.pid == root || process.session == root);
        let mut pending: Vec<_> = in_session.map(|process| process.pid).collect();
        let mut tree = BTreeSet::new();
        while let Some(pid) = pending.pop() {
            if tree.insert(pid) {
                pending.extend(self.0.iter().filter(|process| process.parent == pid).map(|process| process.pid));
            }
        }
        tree.into_iter().filter_map(memory_of).reduce(|sum, bytes| sum + bytes)
    }
}

impl Process {
    fn read(pid: u32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // After the program's name, which may hold any character, come the state, the parent, the group and the session.
        let fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let number = |index| fields.split_whitespace().nth(index)?.parse().ok();
        Some(Self { pid, parent: number(1)?, session: number(3)? })
    }
}

/// A process that hides its memory, as parts of a browser do, shows only how much of it is resident.
fn memory_of(pid: u32) -> Option<u64> {
    let kibibytes = |file: &str, label: &str| {
        let text = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned();
        text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok())
    };
    Some(kibibytes("smaps_rollup", "Pss:").or_else(|| kibibytes("status", "VmRSS:"))? * 1024)
}
