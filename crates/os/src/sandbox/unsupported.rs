//! Stands in for the sandbox on a system that has none.
#![allow(unsafe_code)]

use std::path::Path;

use nix::unistd::Pid;

use super::policy::{Policy, SandboxError};
use crate::environment::Environment;

/// A sandbox that is ready for one program. None can be made on this system.
pub enum Confinement {}

impl Confinement {
    /// Always fails.
    pub fn prepare(_: &Policy, _: &Path, _: &Environment, _: &Environment) -> Result<Self, SandboxError> {
        Err(SandboxError::UnsupportedSystem)
    }

    /// The program's private temporary folder.
    pub fn temporary_folder(&self) -> &Path {
        match *self {}
    }

    /// Whether the program may read this file.
    pub fn allows_reading(&self, _: &Path) -> bool {
        match *self {}
    }

    pub(crate) fn mark(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn needs_own_memory(&self) -> bool {
        match *self {}
    }

    pub(crate) unsafe fn enter(&self) -> nix::Result<()> {
        match *self {}
    }

    pub(crate) fn entered_by(&mut self, _: Pid) {
        match *self {}
    }
}
