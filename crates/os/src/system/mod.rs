//! What differs between systems. Each file offers the same names, and `portable` works on any Unix.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
// Each system uses only a part of it.
#[allow(dead_code)]
pub mod portable;

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(target_os = "macos")]
pub use self::macos::*;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub use self::portable::*;
