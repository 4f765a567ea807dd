//! Confines a program and all that it starts to some files, and keeps it from the network and from other processes.
//!
//! A [`Policy`] says what is allowed. [`Confinement::prepare`] turns it into what the system enforces, or fails: no
//! part of a policy is ever left out.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod linux;
mod policy;
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod unsupported;

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use self::linux::Confinement;
pub use self::policy::{Policy, Protected, SandboxError};
#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub use self::unsupported::Confinement;
