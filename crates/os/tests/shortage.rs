//! Spawning while descriptors are short. This is the only test of its process, because it lowers the process's limit.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::time::Duration;

use cordis_os::process::{Child, Command};
use cordis_os::{Environment, is_resource_shortage};
use nix::sys::resource::{Resource, setrlimit};

fn children() -> usize {
    fs::read_to_string("/proc/thread-self/children").unwrap().split_whitespace().count()
}

fn open_descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

#[test]
fn a_spawn_either_is_guarded_or_fails_as_a_shortage_and_leaves_nothing() {
    let command = Command {
        executable: "/bin/sh".into(),
        arguments: ["sh", "-c", "read _"].map(Into::into).into(),
        variables: Default::default(),
        folder: None,
    };
    let host = Environment::new("/", [("PATH", "/bin")]);
    setrlimit(Resource::RLIMIT_NOFILE, 64, 64).unwrap();
    let open_before = open_descriptors();

    // One more descriptor is free each time, so each step of a spawn fails in turn.
    for free in 0..32 {
        let mut taken: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        taken.truncate(taken.len() - free);
        let outcome = Child::spawn(&command, &host, Duration::from_secs(5));
        drop(taken);
        match outcome {
            Err(error) => {
                assert!(is_resource_shortage(&error), "{error}");
                assert_eq!((children(), open_descriptors()), (0, open_before));
            }
            Ok(spawned) => {
                assert!(free > 0 && spawned.watchdog_error.is_none());
                assert_eq!(children(), 2, "the child and the watchdog");
                return;
            }
        }
    }
    panic!("no spawn succeeded");
}
