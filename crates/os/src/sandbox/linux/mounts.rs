//! Covers protected paths with mounts that only the sandbox sees.
//!
//! Mounting takes a user namespace, in which the user keeps their ids. Landlock then forbids any change to the mounts.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::stat::Mode;
use nix::sys::wait::waitpid;
use nix::unistd::{getegid, geteuid, write};

use crate::system::portable;

/// The mounts of one sandbox, prepared beforehand because the child must not allocate.
pub struct Mounts {
    user_map: String,
    group_map: String,
    hidden_folders: Vec<CString>,
    read_only_files: Vec<CString>,
    /// The writable folders above those. A mount point cannot be renamed, so the program cannot move a protected path
    /// away and put its own in that place.
    fixed_folders: Vec<CString>,
}

/// Whether this user can mount in a namespace. Ubuntu and most containers forbid it by default.
pub fn are_allowed() -> bool {
    // A refusal is not remembered, since its cause may be a passing shortage.
    static HAS_WORKED: AtomicBool = AtomicBool::new(false);
    let are_allowed = HAS_WORKED.load(Ordering::Relaxed) || try_in_a_child().unwrap_or(false);
    HAS_WORKED.store(are_allowed, Ordering::Relaxed);
    are_allowed
}

fn try_in_a_child() -> io::Result<bool> {
    let mounts = Mounts { hidden_folders: vec![c"/".into()], ..Mounts::none() };
    // The answer comes through a pipe, since a program that embeds us may discard its children's exit status.
    let (reader, writer) = io::pipe()?;
    let mut report_success = || {
        if mounts.apply().is_ok() {
            let _ = write(&writer, b"y");
        }
    };
    // SAFETY: the child has its own memory, and makes only system calls.
    let child = unsafe { portable::start_child(&mut report_success) }?;
    while waitpid(child, None) == Err(Errno::EINTR) {}
    Ok(crate::streams::has_unread_input(reader))
}

impl Mounts {
    /// Hides the folders in `to_cover` and makes its files read-only. `None` if it is empty.
    pub fn plan(to_cover: &[PathBuf], writable: &[PathBuf]) -> io::Result<Option<Self>> {
        let c_string = |path: &Path| CString::new(path.as_os_str().as_bytes());
        let mut mounts = Self::none();
        let mut fixed = BTreeSet::new();
        for path in to_cover {
            let list = if path.is_dir() { &mut mounts.hidden_folders } else { &mut mounts.read_only_files };
            list.push(c_string(path)?);
            let can_be_renamed = |folder: &Path| writable.iter().any(|top| folder != top && folder.starts_with(top));
            for folder in path.ancestors().skip(1).filter(|folder| can_be_renamed(folder)) {
                if fixed.insert(folder.as_os_str().as_bytes()) {
                    mounts.fixed_folders.push(c_string(folder)?);
                }
            }
        }
        Ok((!to_cover.is_empty()).then_some(mounts))
    }

    fn none() -> Self {
        Self {
            user_map: format!("{0} {0} 1", geteuid()),
            group_map: format!("{0} {0} 1", getegid()),
            hidden_folders: Vec::new(),
            read_only_files: Vec::new(),
            fixed_folders: Vec::new(),
        }
    }

    /// Moves this process into new namespaces, and mounts there. It makes only system calls.
    pub fn apply(&self) -> nix::Result<()> {
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        self.map_own_ids()?;
        for folder in &self.hidden_folders {
            mount(c"tmpfs", folder, libc::MS_RDONLY, c"mode=0")?;
        }
        for file in &self.read_only_files {
            mount(file, file, libc::MS_BIND, c"")?;
            make_read_only(file)?;
        }
        // These come last and take the mounts above with them, so the old and the new way to a path are both covered.
        for folder in &self.fixed_folders {
            mount(folder, folder, libc::MS_BIND | libc::MS_REC, c"")?;
        }
        Ok(())
    }

    fn map_own_ids(&self) -> nix::Result<()> {
        // The host hides its memory from its user, and the files of such a process belong to root.
        prctl::set_dumpable(true)?;
        let files = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.user_map),
            (c"/proc/self/gid_map", &self.group_map),
        ];
        for (file, text) in files {
            write(open(file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes())?;
        }
        prctl::set_dumpable(false)
    }
}

/// Mounts a tmpfs, or with `MS_BIND` the path `source`.
fn mount(source: &CStr, target: &CStr, flags: libc::c_ulong, options: &CStr) -> nix::Result<()> {
    // SAFETY: all pointers are to C strings that outlive the call.
    let outcome =
        unsafe { libc::mount(source.as_ptr(), target.as_ptr(), c"tmpfs".as_ptr(), flags, options.as_ptr().cast()) };
    Errno::result(outcome).map(drop)
}

/// Unlike a remount, this leaves the mount's other flags alone, which a user namespace may not change.
fn make_read_only(mount_point: &CStr) -> nix::Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&change);
    // SAFETY: the path is a C string, and `change` has the size given. Both outlive the call.
    let outcome = unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, mount_point.as_ptr(), 0, &raw const change, size)
    };
    Errno::result(outcome).map(drop)
}
