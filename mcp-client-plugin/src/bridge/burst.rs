//! Reuses buffers while large messages keep coming, and returns their memory to the system when they stop.

use std::sync::Arc;
use std::time::Duration;

use host_abi::Runtime;
use mcp_wire::spare::{LARGE, Reuse};
use parking_lot::Mutex;

use crate::process;

/// A burst ends with the first interval of this length that has no large message.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default, Clone, Copy, PartialEq)]
enum Activity {
    /// There is no burst, and no task that waits for its end.
    #[default]
    Idle,
    /// A large message has come in the current interval.
    Active,
    /// None has come in the current interval so far.
    Quiet,
}

#[derive(Default)]
pub struct Burst(Arc<Mutex<Activity>>);

impl Burst {
    pub fn note(&self, message_bytes: usize, runtime: &Runtime) {
        if message_bytes < LARGE {
            return;
        }
        let before = std::mem::replace(&mut *self.0.lock(), Activity::Active);
        if before == Activity::Idle {
            runtime.spawn(free_memory_when_quiet(Arc::clone(&self.0), runtime.clone(), Reuse::begin())).detach();
        }
    }
}

async fn free_memory_when_quiet(activity: Arc<Mutex<Activity>>, runtime: Runtime, reuse: Reuse) {
    while start_next_interval(&activity) != Activity::Idle {
        runtime.sleep(CHECK_INTERVAL).await;
    }
    drop(reuse);
    process::return_free_memory();
}

fn start_next_interval(activity: &Mutex<Activity>) -> Activity {
    let mut activity = activity.lock();
    *activity = match *activity {
        Activity::Active => Activity::Quiet,
        Activity::Quiet | Activity::Idle => Activity::Idle,
    };
    *activity
}
