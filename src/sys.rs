//! What the command changes about its own process.

pub use cordis_os::sockets::ignore_new_handshakes;
pub use cordis_os::streams::NonBlocking as Unblocked;
use cordis_os::this_process;

/// Five for each of a few thousand servers; and low enough for children that close every possible descriptor.
const WANTED_DESCRIPTORS: u64 = 16_384;

/// To be called first, while the process has one thread.
#[allow(unsafe_code)]
pub fn prepare_process() {
    this_process::raise_descriptor_limit(WANTED_DESCRIPTORS);
    // SAFETY: no other thread exists yet, and no variable has been read.
    unsafe {
        this_process::hide_inherited_descriptors();
        this_process::hide_environment();
    }
}

/// Sets a variable for the plugins and the servers. To be called before any other thread reads variables.
#[allow(unsafe_code)]
pub fn export(name: &str, value: &str) {
    // SAFETY: no thread exists yet but the one that may be reaping orphans, which reads no variable.
    unsafe { std::env::set_var(name, value) };
}
