//! The Landlock rules: files, Unix sockets, signals and tracing.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use nix::unistd::Pid;

use super::grants::Grants;
use crate::sandbox::policy::SandboxError;
use crate::shortage::is_resource_shortage;

/// The newest version whose rights we have decided on.
const NEWEST_VERSION: i32 = 9;
/// Before this one, Landlock lets a program truncate any file.
const OLDEST_VERSION: i32 = 3;

const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];
/// The parts of `/proc` that describe the machine. The rest shows the arguments of all processes, secrets included.
const PROC_PATHS: [&str; 7] =
    ["/proc/cpuinfo", "/proc/loadavg", "/proc/meminfo", "/proc/stat", "/proc/sys", "/proc/uptime", "/proc/version"];

pub struct Ruleset {
    rules: OwnedFd,
    /// A rule holds for one inode, and `/proc` makes new inodes for the paths that nobody has open.
    kept_open: Vec<OwnedFd>,
}

/// The version of Landlock to use on this kernel.
pub fn landlock_version() -> Result<ABI, SandboxError> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no attributes.
    let answer = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) };
    match Errno::result(answer).map_err(|errno| SandboxError::NoLandlock(errno.into()))? as i32 {
        version @ ..OLDEST_VERSION => Err(SandboxError::OldLandlock(version)),
        version => Ok(version.min(NEWEST_VERSION).into()),
    }
}

impl Ruleset {
    pub fn build(grants: &Grants, version: ABI) -> io::Result<Self> {
        let read = AccessFs::from_read(version);
        // A device file would lead to the whole disk.
        let write = AccessFs::from_all(version) & !(AccessFs::MakeBlock | AccessFs::MakeChar);

        let mut rules = create(version).map_err(system_error)?;
        for (paths, access) in [(&grants.read, read), (&grants.write, write), (&grants.list, AccessFs::ReadDir.into())]
        {
            for path in paths {
                allow(&mut rules, path, access)?;
            }
        }
        for device in DEVICES {
            allow(&mut rules, device.as_ref(), write)?;
        }
        let mut kept_open = Vec::new();
        for path in PROC_PATHS {
            kept_open.extend(allow(&mut rules, path.as_ref(), read)?);
        }
        let rules = Option::<OwnedFd>::from(rules).ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { rules, kept_open })
    }

    /// Binds this process to the rules, and lets it read its own folder in `/proc`. It makes only system calls, which
    /// the `landlock` crate does not promise.
    pub fn enforce(&self) -> nix::Result<()> {
        const PATH_BENEATH: u32 = 1;
        #[repr(C, packed)]
        struct Rule {
            access: u64,
            folder: i32,
        }
        let rules = self.rules.as_raw_fd();
        if let Ok(own) = open(c"/proc/self", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
            let rule = Rule { access: (AccessFs::ReadFile | AccessFs::ReadDir).bits(), folder: own.as_raw_fd() };
            // SAFETY: `rule` has the layout of this kind of rule, and outlives the call.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_landlock_add_rule, rules, PATH_BENEATH, &raw const rule, 0)
            })?;
        }
        // SAFETY: the call takes no pointers.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) }).map(drop)
    }

    /// Keeps the rule in force that [`enforce`](Self::enforce) has added in this child.
    pub fn keep_rule_for_own_process(&mut self, child: Pid) {
        self.kept_open.extend(open_path(format!("/proc/{child}").as_ref()));
    }
}

/// Rules that allow nothing yet.
fn create(version: ABI) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = landlock::Ruleset::default().handle_access(AccessFs::from_all(version))?;
    if version >= ABI::V6 {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket | Scope::Signal)?;
    }
    ruleset.create()
}

/// Returns the open path. One that cannot be opened is left out, which allows less.
fn allow(rules: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> io::Result<Option<OwnedFd>> {
    let opened = match open_path(path) {
        Ok(opened) => opened,
        Err(error) if is_resource_shortage(&error) => return Err(error),
        Err(_) => return Ok(None),
    };
    // For a file, the crate drops the rights that only a folder has, and the rule may be left with none.
    if access != AccessFs::ReadDir || path.is_dir() {
        rules.add_rule(PathBeneath::new(&opened, access)).map_err(system_error)?;
    }
    Ok(Some(opened))
}

fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?)
}

fn system_error(error: RulesetError) -> io::Error {
    io::Error::from_raw_os_error(*landlock::Errno::from(error))
}
