//! What differs between systems. Each file offers the same names, and `portable` works on any Unix.

#[cfg(target_os = "linux")]
mod linux;
// Linux uses only the part that it falls back on.
#[cfg_attr(target_os = "linux", allow(dead_code))]
pub mod portable;

#[cfg(target_os = "linux")]
pub use self::linux::*;
#[cfg(not(target_os = "linux"))]
pub use self::portable::*;
