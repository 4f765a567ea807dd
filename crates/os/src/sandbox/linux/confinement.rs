//! Prepares a sandbox in the host, and enters it in the child.
#![allow(unsafe_code)]

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use landlock::ABI;
use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::unistd::Pid;

use super::grants::Grants;
use super::mounts::{self, Mounts};
use super::ruleset::{self, Ruleset};
use super::system_calls::Filter;
use super::temporary::TemporaryFolder;
use crate::environment::Environment;
use crate::sandbox::policy::{Policy, SandboxError};
use crate::system;

/// A sandbox that is ready for one program. Dropping it removes its temporary folder.
pub struct Confinement {
    grants: Grants,
    mounts: Option<Mounts>,
    ruleset: Ruleset,
    filter: Filter,
    mark: u64,
    temporary: TemporaryFolder,
}

/// What the running kernel offers.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub landlock: ABI,
    pub allows_namespaces: fn() -> bool,
}

impl Confinement {
    /// Prepares a sandbox for `executable`, which is to run with the folder and the variables of `child`.
    pub fn prepare(
        policy: &Policy,
        executable: &Path,
        child: &Environment,
        host: &Environment,
    ) -> Result<Self, SandboxError> {
        let kernel = Kernel { landlock: ruleset::landlock_version()?, allows_namespaces: mounts::are_allowed };
        Self::prepare_on(kernel, policy, executable, child, host)
    }

    pub(super) fn prepare_on(
        kernel: Kernel,
        policy: &Policy,
        executable: &Path,
        child: &Environment,
        host: &Environment,
    ) -> Result<Self, SandboxError> {
        let temporary = TemporaryFolder::create(host)?;
        let mut grants = Grants::of(policy, kernel.allows_namespaces)?;
        grants.add_implied(executable, child, host)?;
        grants.write.push(temporary.path().into());
        Ok(Self {
            mounts: Mounts::plan(&grants.to_cover, &grants.write)?,
            ruleset: Ruleset::build(&grants, kernel.landlock)?,
            filter: Filter::build(policy.network, kernel.landlock)?,
            // It is random, so that no other host picks the same. The shift keeps it below the value for "no limit".
            mark: RandomState::new().hash_one(temporary.path()) >> 1,
            grants,
            temporary,
        })
    }

    /// The program's private temporary folder.
    pub fn temporary_folder(&self) -> &Path {
        self.temporary.path()
    }

    /// Whether the program may read this file.
    pub fn allows_reading(&self, file: &Path) -> bool {
        let mut allowed = self.grants.read.iter().chain(&self.grants.write);
        file.canonicalize().is_ok_and(|file| allowed.any(|path| file.starts_with(path)))
    }

    /// The value of [`system::MARK_LIMIT`] in all processes of this sandbox.
    pub(crate) fn mark(&self) -> u64 {
        self.mark
    }

    /// Whether [`enter`](Self::enter) changes a setting that processes share if they share their memory.
    pub(crate) fn needs_own_memory(&self) -> bool {
        self.mounts.is_some()
    }

    /// Confines this process for good. It makes only async-signal-safe calls.
    ///
    /// # Safety
    /// To be called in a new child only, which has a copy of the memory if it [needs one](Self::needs_own_memory).
    pub(crate) unsafe fn enter(&self) -> nix::Result<()> {
        if let Some(mounts) = &self.mounts {
            mounts.apply()?;
        }
        nix::sys::resource::setrlimit(system::MARK_LIMIT, self.mark, self.mark)?;
        close_other_descriptors_on_exec()?;
        drop_capabilities()?;
        prctl::set_no_new_privs()?;
        self.ruleset.enforce()?;
        self.filter.enforce()
    }

    /// To be called once the child has entered.
    pub(crate) fn entered_by(&mut self, child: Pid) {
        self.ruleset.keep_rule_for_own_process(child);
    }
}

/// A descriptor that a program which embeds us has left open would reach its file or socket past all rules.
fn close_other_descriptors_on_exec() -> nix::Result<()> {
    // SAFETY: the call takes no pointers.
    let outcome = unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Errno::result(outcome).map(drop)
}

/// Root's capabilities would lead around the sandbox. Only the one to ignore a file's mode stays, so that root can
/// still use the paths that the policy names.
fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_DAC_OVERRIDE: u32 = 1 << 1;
    // The version, and zero for this process.
    let mut header = [VERSION_3, 0];
    // The effective, permitted and inheritable sets, first of the low 32 capabilities and then of the high ones.
    let mut sets = [[0_u32; 3]; 2];
    // SAFETY: both arrays have the layout that this version of the calls expects.
    unsafe {
        Errno::result(libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()))?;
        let [effective, permitted, _] = sets[0];
        let kept = [[effective & CAP_DAC_OVERRIDE, permitted & CAP_DAC_OVERRIDE, 0], [0; 3]];
        Errno::result(libc::syscall(libc::SYS_capset, header.as_mut_ptr(), kept.as_ptr())).map(drop)
    }
}
