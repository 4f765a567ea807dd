//! The folder and the variables that the host has given to a row.

use cordis_os::Environment;
use host_abi::Runtime;

pub fn of(runtime: &Runtime) -> Environment {
    Environment::new(runtime.folder(), runtime.variables())
}
