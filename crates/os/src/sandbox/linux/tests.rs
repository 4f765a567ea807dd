//! Tries each guarantee from inside a sandbox, as it is made for each generation of kernels.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use landlock::ABI;
use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::setrlimit;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use tempfile::TempDir;

use super::confinement::{Confinement, Kernel};
use super::{installation, mounts, ruleset};
use crate::environment::Environment;
use crate::sandbox::policy::{Policy, Protected, SandboxError};
use crate::system::{self, portable};

/// A home folder, and what a sandbox for it is made from.
struct Home {
    folder: TempDir,
    kernel: Kernel,
    network: bool,
}

impl Home {
    fn new() -> Self {
        let kernel = Kernel { landlock: ruleset::landlock_version().unwrap(), allows_namespaces: mounts::are_allowed };
        Self { folder: TempDir::new().unwrap(), kernel, network: false }
    }

    /// One for each version of Landlock at which the sandbox changes, as far as this kernel has them.
    fn for_each_kernel() -> impl Iterator<Item = Self> {
        let versions =
            [ABI::V3, ABI::V6, ABI::V9].into_iter().filter(|version| *version <= Self::new().kernel.landlock);
        versions.map(|version| {
            let mut home = Self::new();
            home.kernel.landlock = version;
            home
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn program(&self, name: &str, text: &str) -> PathBuf {
        let path = self.write(name, text);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn environment(&self) -> Environment {
        Environment::new(self.path(""), [("HOME", self.path("")), ("PATH", self.path(".nvm/v1/bin"))])
    }

    fn prepare(&self, read: &[&str], write: &[&str]) -> Result<Confinement, SandboxError> {
        let paths = |names: &[&str]| names.iter().map(|name| self.path(name)).collect();
        let protected = Protected { hidden: paths(&["state/ours"]), read_only: paths(&["project/cordis.yml"]) };
        let policy = Policy { read: paths(read), write: paths(write), network: self.network, protected };
        Confinement::prepare_on(self.kernel, &policy, "/bin/sh".as_ref(), &self.environment(), &self.environment())
    }

    /// The installation of a program, as far as it lies in this folder.
    fn installation(&self, program: &str) -> Vec<String> {
        let paths = installation::paths_of(program.as_ref(), &self.environment(), Some(&self.path("")));
        let inside = paths.iter().filter_map(|path| path.strip_prefix(self.path("")).ok()?.to_str());
        let mut names: Vec<_> = inside.map(String::from).collect();
        names.sort();
        names.dedup();
        names
    }
}

/// Whether `action` succeeds in a process that has entered the sandbox.
#[track_caller]
fn works<T, E>(sandbox: &Confinement, action: impl Fn() -> Result<T, E>) -> bool {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut child = || {
        // SAFETY: this is a new child with its own memory.
        if unsafe { sandbox.enter() }.is_ok() {
            let _ = (&writer).write_all(&[action().is_ok().into()]);
        }
    };
    // SAFETY: the child has its own memory, and the C library keeps its allocator usable after a fork.
    let pid = unsafe { portable::start_child(&mut child) }.unwrap();
    waitpid(pid, None).unwrap();
    assert!(crate::streams::has_unread_input(&reader), "the sandbox could not be entered");
    let mut answer = [0];
    reader.read_exact(&mut answer).unwrap();
    answer == [1]
}

/// A process of the test's own, outside the sandbox.
struct Bystander(std::process::Child);

impl Bystander {
    fn start() -> Self {
        Self(std::process::Command::new("sleep").arg("600").spawn().unwrap())
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn files_are_read_and_written_only_where_that_is_allowed() {
    for home in Home::for_each_kernel() {
        let [note, made, diary] = ["notes/one", "out/one", "diary"].map(|name| home.write(name, "text"));
        symlink(&diary, home.path("out/link")).unwrap();
        let sandbox = home.prepare(&["notes"], &["out"]).unwrap();
        assert!(works(&sandbox, || fs::read(&note)) && works(&sandbox, || fs::write(&made, "new")));
        assert!(works(&sandbox, || fs::rename(&made, sandbox.temporary_folder().join("moved"))));
        assert!(!works(&sandbox, || fs::write(&note, "new")) && !works(&sandbox, || fs::remove_file(&note)));
        assert!(!works(&sandbox, || fs::read(&diary)) && !works(&sandbox, || fs::read(home.path("out/link"))));
        assert!(!works(&sandbox, || nix::unistd::truncate(&diary, 0)));
        assert!(!works(&sandbox, || fs::hard_link(&diary, home.path("out/hard"))));
        assert!(!works(&sandbox, || fs::read_dir(home.path(""))));
    }
}

#[test]
fn unix_sockets_are_reached_only_in_writable_folders() {
    for mut home in Home::for_each_kernel() {
        home.network = true;
        let [readable, writable] =
            ["notes", "out"].map(|name| home.write(&format!("{name}/x"), "").with_file_name("s"));
        let unnamed = SocketAddr::from_abstract_name(home.path("").as_os_str().as_encoded_bytes()).unwrap();
        let _listeners =
            [UnixListener::bind(&readable), UnixListener::bind(&writable), UnixListener::bind_addr(&unnamed)]
                .map(Result::unwrap);
        let _datagrams = UnixDatagram::bind(home.path("datagrams")).unwrap();
        let sandbox = home.prepare(&["notes"], &["out"]).unwrap();
        assert!(!works(&sandbox, || UnixStream::connect(&readable)));
        assert!(!works(&sandbox, || UnixStream::connect_addr(&unnamed)));
        assert!(!works(&sandbox, || UnixDatagram::pair()?.0.send_to(b"x", home.path("datagrams"))));
        assert!(works(&sandbox, UnixStream::pair));
        assert_eq!(works(&sandbox, || UnixStream::connect(&writable)), home.kernel.landlock >= ABI::V9);
    }
}

#[test]
fn the_network_is_reached_only_if_that_is_allowed() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    for mut home in Home::for_each_kernel() {
        for network in [false, true] {
            home.network = network;
            let sandbox = home.prepare(&[], &[]).unwrap();
            assert_eq!(works(&sandbox, || TcpStream::connect(tcp.local_addr()?)), network);
            assert_eq!(works(&sandbox, || UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", udp.local_addr()?)), network);
            assert!(!works(&sandbox, || {
                let mut parameters = [0_u32; 30];
                // SAFETY: `parameters` has the size of `io_uring_params`.
                Errno::result(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr()) })
            }));
        }
    }
}

#[test]
fn other_processes_are_out_of_reach() {
    let bystander = Bystander::start();
    let pid = bystander.pid();
    for home in Home::for_each_kernel() {
        let sandbox = home.prepare(&[], &[]).unwrap();
        assert!(!works(&sandbox, || kill(pid, Signal::SIGCONT)));
        assert_eq!(works(&sandbox, || kill(Pid::this(), Signal::SIGCONT)), home.kernel.landlock >= ABI::V6);
        // SAFETY: this request takes no pointers.
        assert!(!works(&sandbox, || Errno::result(unsafe {
            libc::ptrace(libc::PTRACE_SEIZE, pid.as_raw(), 0_usize, 0_usize)
        })));
        assert!(!works(&sandbox, || {
            let limit = libc::rlimit64 { rlim_cur: 1000, rlim_max: 1000 };
            // SAFETY: `limit` outlives the call.
            Errno::result(unsafe { libc::prlimit64(pid.as_raw(), libc::RLIMIT_CPU, &limit, std::ptr::null_mut()) })
        }));
        for file in ["cmdline", "environ", "maps"] {
            assert!(!works(&sandbox, || File::open(format!("/proc/{pid}/{file}"))), "{file}");
        }
        assert!(works(&sandbox, || fs::read("/proc/self/status")) && works(&sandbox, || fs::read("/proc/meminfo")));
        assert!(!works(&sandbox, || setrlimit(system::MARK_LIMIT, 1, 1)));

        let with_proc = home.prepare(&["/proc"], &[]).unwrap();
        assert!(works(&with_proc, || fs::read(format!("/proc/{pid}/cmdline"))));
        assert!(!works(&with_proc, || fs::read(format!("/proc/{pid}/environ"))));
    }
}

#[test]
fn without_namespaces_protected_paths_are_left_out_or_refused() {
    let mut home = Home::new();
    home.kernel.allows_namespaces = || false;
    let [token, other, config] =
        ["state/ours/token", "state/other", "project/cordis.yml"].map(|name| home.write(name, "x"));
    symlink(home.path("state/ours"), home.path("link")).unwrap();
    let sandbox = home.prepare(&[""], &[]).unwrap();
    assert!(works(&sandbox, || fs::read(&other)) && works(&sandbox, || fs::read(&config)));
    assert!(works(&sandbox, || fs::read_dir(home.path(""))));
    assert!(!works(&sandbox, || fs::read(&token)) && !works(&sandbox, || fs::read(home.path("link/token"))));
    for writable in ["state", "project"] {
        assert!(matches!(home.prepare(&[], &[writable]), Err(SandboxError::NoNamespace(_))));
    }
}

#[test]
fn paths_that_would_lead_out_are_refused() {
    let home = Home::new();
    for name in ["state/ours/token", "out/x", "keys/x"] {
        home.write(name, "x");
    }
    symlink(home.path("keys"), home.path("out/docs")).unwrap();
    symlink(home.path("keys"), home.path("link")).unwrap();
    assert!(matches!(home.prepare(&["state/ours/token"], &[]), Err(SandboxError::Hidden(_))));
    assert!(matches!(home.prepare(&["missing"], &[]), Err(SandboxError::Path { .. })));
    for path in ["out/docs", "out/docs/", "out/docs/x"] {
        assert!(matches!(home.prepare(&[path], &["out"]), Err(SandboxError::WritableLink(_))), "{path}");
    }
    assert!(works(&home.prepare(&["link"], &["out"]).unwrap(), || fs::read(home.path("link/x"))));
}

#[test]
fn an_installation_follows_links_interpreters_and_virtual_environments() {
    let home = Home::new();
    home.program(".nvm/v1/bin/node", "");
    home.program(".nvm/v1/lib/node_modules/tool/cli.js", "#!/usr/bin/env -S node --flag\n");
    home.write(".nvm/v1/etc/npmrc", "");
    symlink(".nvm/v1/lib/node_modules/tool/cli.js", home.path("tool")).unwrap();
    let node = [".nvm/v1/bin", ".nvm/v1/bin/node", ".nvm/v1/lib", ".nvm/v1/lib/node_modules"];
    assert_eq!(home.installation("./tool"), [&node[..], &[".nvm/v1/lib/node_modules/tool/cli.js"]].concat());

    home.program("conda/bin/python3", "");
    home.write("conda/ssl/cert.pem", "");
    home.write("app/pyvenv.cfg", &format!("home = {}\n", home.path("conda/bin").display()));
    home.write("app/.env", "");
    home.program("app/bin/python", "");
    let python = ["app/bin", "app/bin/python", "app/pyvenv.cfg", "conda/bin", "conda/bin/python3", "conda/ssl"];
    assert_eq!(home.installation("app/bin/python"), python);

    home.program(".pyenv/shims/python", "#!/bin/sh\n");
    home.write(".pyenv/versions/3/x", "");
    home.write(".python-version", "3");
    assert_eq!(
        home.installation(".pyenv/shims/python"),
        [".pyenv/shims", ".pyenv/shims/python", ".pyenv/versions", ".python-version"]
    );
}

#[test]
fn an_installation_never_takes_in_the_users_own_files() {
    let home = Home::new();
    let key = home.write(".ssh/key", "");
    for name in ["lib/x", "share/x", ".local/share/x", ".cargo/credentials.toml", "Downloads/x"] {
        home.write(name, "");
    }
    symlink(home.path(".ssh"), home.path(".cargo/lib")).unwrap();
    for program in ["server", "Downloads/server", "bin/server", ".local/bin/server", ".cargo/bin/server"] {
        home.program(program, &format!("#!{}\n", key.display()));
        let folder = Path::new(program).parent().unwrap().to_str().filter(|folder| folder.ends_with("bin"));
        assert_eq!(home.installation(program), Vec::from_iter(folder.into_iter().chain([program])));
    }
    symlink("loop", home.path("loop")).unwrap();
    assert!(home.installation("loop").is_empty());
}
