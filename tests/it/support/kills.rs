//! Kills a command between each two of its steps.

use std::process::{Command, Stdio};

/// The system calls by which a file is written, replaced or removed.
const CALLS: [&str; 7] = ["write", "fsync", "rename", "renameat", "renameat2", "unlink", "fchmod"];

/// Runs the command again and again, and has `strace` kill it just before the first of each kind of call, then the
/// second, and so on, until it gets through. `reset` runs before each try, and `check` after it.
///
/// Without `strace`, or where tracing is forbidden, it is killed after ever longer times instead.
pub fn kill_at_each_step(command: impl Fn() -> Command, reset: impl Fn(), check: impl Fn()) {
    let can_trace = Command::new("strace").arg("true").output().is_ok_and(|output| output.status.success());
    let mut kills = 0;
    for call in CALLS {
        for count in 1.. {
            reset();
            let has_finished =
                if can_trace { run_until_call(&command(), call, count) } else { run_for(command(), count) };
            check();
            if has_finished {
                break;
            }
            kills += 1;
            assert!(count < 1000, "the command never succeeds");
        }
    }
    assert!(kills > 0);
}

fn run_until_call(command: &Command, call: &str, count: u64) -> bool {
    let mut traced = Command::new("strace");
    // With `?`, a call that this machine does not have is no error.
    traced.args(["-f", "-o", "/dev/null", "-e", &format!("inject=?{call}:signal=KILL:when={count}")]);
    traced.arg(command.get_program()).args(command.get_args()).current_dir(command.get_current_dir().unwrap());
    traced.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    traced.stdin(Stdio::null()).output().unwrap().status.success()
}

fn run_for(mut command: Command, count: u64) -> bool {
    let mut child = command.spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_micros(count * count * 50));
    child.kill().unwrap();
    child.wait().unwrap().success()
}
