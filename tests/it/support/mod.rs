//! What the tests share.

mod built;
mod kills;
pub mod rows;
mod running;
mod scene;
mod shared;

use std::time::{Duration, Instant};

pub use self::built::{artifact, cargo, fixture, root};
pub use self::kills::kill_at_each_step;
pub use self::running::{Running, logged};
pub use self::scene::{Done, Scene};
pub use self::shared::SharedScene;

/// Only a test that fails waits this long, so it is generous enough for a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` finds something.
#[track_caller]
pub fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
