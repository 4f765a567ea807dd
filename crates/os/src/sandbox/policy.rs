//! What a sandbox allows, and why one cannot be made.

use std::io;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::environment::Environment;
use crate::folders;

/// What a program may use besides the system's folders, its own installation and a private temporary folder. All
/// paths are absolute.
pub struct Policy {
    /// The files and folders that it may read and run.
    pub read: Vec<PathBuf>,
    /// Those that it may also change, and whose sockets it may use.
    pub write: Vec<PathBuf>,
    /// Whether it may use the network.
    pub network: bool,
    /// The exceptions from `read` and `write`.
    pub protected: Protected,
}

/// What a sandbox keeps from its program, even inside a folder that it allows.
#[derive(Default)]
pub struct Protected {
    /// Folders that it can neither read nor change.
    pub hidden: Vec<PathBuf>,
    /// Files that it cannot change.
    pub read_only: Vec<PathBuf>,
}

impl Protected {
    /// Hides all of our own folders. That includes their default places, which hosts with other variables use.
    pub fn own_folders(environment: &Environment) -> Self {
        let mut defaults = Environment::new("/", environment.home().map(|home| ("HOME", home)));
        let usual_runtime_folder = format!("/run/user/{}", geteuid());
        if Path::new(&usual_runtime_folder).is_dir() {
            defaults = defaults.with("XDG_RUNTIME_DIR", usual_runtime_folder);
        }
        let mut hidden = vec![folders::in_tmp(), crate::slots::default_folder()];
        for of in [environment, &defaults] {
            let own = [of.config_folder(), of.state_folder(), of.cache_folder(), of.runtime_folder()];
            hidden.extend(own.into_iter().flatten());
        }
        Self { hidden, read_only: Vec::new() }
    }
}

/// Why a program cannot be confined. It is displayed as the rest of a sentence about the program.
#[derive(Debug, thiserror::Error)]
pub enum SandboxError {
    /// The system is not Linux on x86-64 or ARM64.
    #[error("its sandbox needs Linux on x86-64 or ARM64, so this system cannot enforce it")]
    UnsupportedSystem,
    /// The kernel has no Landlock, has it turned off, or a container refuses it.
    #[error("its sandbox needs Linux 6.2 or later with Landlock turned on (`landlock` in the boot option `lsm`): {0}")]
    NoLandlock(#[source] io::Error),
    /// The kernel's Landlock, of this version, cannot keep a program from emptying any file.
    #[error("its sandbox needs Landlock version 3 (Linux 6.2) or later, and this kernel has version {0}")]
    OldLandlock(i32),
    /// A path of the policy cannot be opened.
    #[error("its sandbox names {}, which cannot be opened: {source}; create it, or take it out", path.display())]
    Path {
        /// The path as it was given.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// A path of the policy lies in a hidden folder.
    #[error("its sandbox names {}, but no sandbox can reach the folders of cordis-mcp; move it", .0.display())]
    Hidden(PathBuf),
    /// A path of the policy leads through a symbolic link that the program could have made in an earlier run.
    #[error("its sandbox names {}, which follows a link that the server can change; name the real path", .0.display())]
    WritableLink(PathBuf),
    /// A writable folder holds this protected path, and the system allows no user namespace in which to cover it.
    #[error(
        "its sandbox would let it change {}, which only a user namespace can prevent, and this system allows none; \
         name narrower folders in `write`",
        .0.display()
    )]
    NoNamespace(PathBuf),
    /// The watchdog, which ends the sandbox's processes if the host is killed, cannot be run.
    #[error("its sandbox needs /bin/sh, which cannot be started: {0}")]
    NoWatchdog(#[source] io::Error),
    /// The system has refused a step.
    #[error("its sandbox cannot be set up: {0}")]
    Setup(#[from] io::Error),
}
