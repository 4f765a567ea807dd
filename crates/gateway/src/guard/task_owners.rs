//! Which named token has created which task.
//!
//! A modern task has no session to belong to, and its server sees only the gateway, so the server cannot tell.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::token::Token;

/// Past this, the oldest task is forgotten, and its token can no longer reach it.
const MAX_TASKS: usize = 100_000;

/// A digest of the row and the id, so that each takes the same memory.
type TaskKey = [u8; 32];

#[derive(Default)]
pub struct TaskOwners(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The digest of each task's token.
    owners: HashMap<TaskKey, [u8; 32]>,
    oldest_first: VecDeque<TaskKey>,
}

fn key_of(row: &str, id: &str) -> TaskKey {
    Sha256::new().chain_update(row).chain_update([0]).chain_update(id).finalize().into()
}

impl TaskOwners {
    /// Notes a new task, in place of any that had its id before the server restarted.
    pub fn note(&self, row: &str, id: &str, creator: Option<&Token>) {
        let key = key_of(row, id);
        let mut table = self.0.lock();
        let Some(creator) = creator else {
            table.owners.remove(&key);
            return;
        };
        if table.owners.insert(key, creator.digest).is_none() {
            table.oldest_first.push_back(key);
        }
        if table.oldest_first.len() > MAX_TASKS
            && let Some(oldest) = table.oldest_first.pop_front()
        {
            table.owners.remove(&oldest);
        }
    }

    /// A named token reaches only the tasks that it has created, and any other client only the rest.
    pub fn belongs_to(&self, row: &str, id: &str, token: Option<&Token>) -> bool {
        self.0.lock().owners.get(&key_of(row, id)) == token.map(|token| &token.digest)
    }
}
