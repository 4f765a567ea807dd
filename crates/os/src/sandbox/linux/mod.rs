//! The sandbox on Linux.
//!
//! | Guarantee | Given by | On an older kernel |
//! |---|---|---|
//! | Files, and no tracing of other processes | Landlock 3 (`ruleset`) | The sandbox cannot be made |
//! | No signal to other processes | Landlock 6 | seccomp refuses all signals |
//! | No Unix socket outside `write` | Landlock 6 for abstract ones, 9 for paths | seccomp refuses all but pairs |
//! | No network, keyrings or System V IPC | seccomp (`system_calls`) | |
//! | Protected paths inside allowed folders | Mounts in a user namespace (`mounts`) | See `grants` |
//! | No process is left behind | A mark that all of them carry (`system::MARK_LIMIT`) | |

mod confinement;
mod grants;
mod installation;
mod mounts;
mod ruleset;
mod system_calls;
mod temporary;
#[cfg(test)]
mod tests;

pub use self::confinement::Confinement;
