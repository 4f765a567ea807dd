//! The folder and the variables that the host has given to a row.

use cordis_os::Environment;
use host_abi::Runtime;
use parking_lot::Mutex;

/// All rows of a host have the same environment, so they share one copy.
static LATEST: Mutex<Option<Environment>> = Mutex::new(None);

pub fn of(runtime: &Runtime) -> Environment {
    let mut latest = LATEST.lock();
    latest.take_if(|known| known.folder() != runtime.folder() || !known.variables().eq(runtime.variables()));
    latest.get_or_insert_with(|| Environment::new(runtime.folder(), runtime.variables())).clone()
}
