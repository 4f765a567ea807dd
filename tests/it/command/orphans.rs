//! No process outlives its host, however that ends, and none is left as a zombie.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

use super::single;
use crate::host::kit::{Live, eventually, is_running, process_state};
use crate::support::{Running, Scene, fixture, until};

/// Each writes its pid to `$1` once it is set up.
const IGNORES_SIGTERM: &str = r#"trap '' TERM; echo $$ >"$1"; exec sleep 600"#;
const SAVES_ON_SIGTERM: &str = r#"trap ': >"$1.saved"; exit' TERM; echo $$ >"$1"; sleep 600 & wait"#;

/// Has the server start a script as its grandchild, and returns that one's pid.
fn descendant(scene: &Scene, name: &str, launcher: &str, script: &str, group: bool) -> u32 {
    scene.write(&format!("{name}.sh"), script);
    let arguments = json!({"script": format!("{launcher} sh {name}.sh {name} >/dev/null 2>&1 &"), "group": group});
    scene.run(&["call", "--attach", "mcp__s__spawn", &arguments.to_string()]).exits(0);
    until("it runs", || fs::read_to_string(scene.path(name)).ok()?.strip_suffix('\n')?.parse().ok())
}

/// The processes that `parent` has started.
pub fn children_of(parent: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task")).unwrap();
    let lists = tasks.filter_map(|task| fs::read_to_string(task.unwrap().path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

fn leaves_nothing_but_a_daemon(end: impl FnOnce(&mut Running)) {
    let scene = Scene::new();
    let args = json!(["-c", r#""$0" scripted --fault stubborn; exit"#, fixture()]);
    scene.configure([scene.row("s", &[], json!({"command": "sh", "args": args}))]);
    let mut host = Running::serve(&scene, &[]);
    let mut must_end = vec![
        scene.run(&["call", "--attach", "mcp__s__pid"]).exits(0).out.trim().parse().unwrap(),
        descendant(&scene, "stubborn", "", IGNORES_SIGTERM, false),
        descendant(&scene, "stubborn-in-a-group", "", IGNORES_SIGTERM, true),
    ];
    must_end.extend(children_of(host.id()));
    let daemon = descendant(&scene, "daemon", "setsid", IGNORES_SIGTERM, false);

    end(&mut host);
    eventually("all are gone", || !must_end.iter().any(|pid| is_running(*pid)));
    assert!(is_running(daemon));
    kill(Pid::from_raw(daemon.cast_signed()), Signal::SIGKILL).unwrap();
}

#[test]
fn after_the_end_of_input() {
    leaves_nothing_but_a_daemon(|host| {
        host.stdin.take();
        assert_eq!(host.exit_code(), Some(0));
    });
}

#[test]
fn after_sigterm() {
    leaves_nothing_but_a_daemon(|host| {
        host.signal(Signal::SIGTERM);
        assert_eq!(host.exit_code(), Some(0));
    });
}

#[test]
fn after_sigkill() {
    leaves_nothing_but_a_daemon(|host| host.signal(Signal::SIGKILL));
}

#[test]
fn after_sigkill_for_the_whole_process_group_of_the_host() {
    let scene = single(&["--fault", "stubborn"], json!({}));
    let call = Running::spawn(scene.command(&["call", "mcp__s__sleep", "ms:=600000"]).process_group(0));
    until("the call arrives", || scene.journal("s", "tools/call").pop());
    let children = children_of(call.id());
    killpg(Pid::from_raw(call.id().cast_signed()), Signal::SIGKILL).unwrap();
    eventually("all are gone", || !children.iter().any(|pid| is_running(*pid)));
    assert!(children.len() == 2 && scene.journal("s", "end").is_empty());
}

#[test]
fn end_of_input_and_sigterm_come_first_even_if_the_host_is_killed() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scene = single(&["--fault", "slow-to-close"], json!({}));
        let host = Running::serve(&scene, &[]);
        let pids =
            [("near", false), ("far", true)].map(|(name, group)| descendant(&scene, name, "", SAVES_ON_SIGTERM, group));
        host.signal(signal);
        eventually("all are gone", || !pids.into_iter().any(is_running));
        assert!(scene.path("near.saved").exists() && scene.path("far.saved").exists(), "{signal}");
        assert_eq!(scene.journal("s", "end").len(), 1);
    }
}

#[test]
fn many_servers_end_together_however_the_host_ends() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scene = Scene::new();
        // None of them reads its input or answers, so each has to be signalled.
        let silent = |index| scene.row(&format!("s{index}"), &[], json!({"command": "sleep", "args": ["600"]}));
        scene.configure((0..100).map(silent));
        let host = Running::spawn(&mut scene.command(&["serve", "-c", "cordis.yml"]));
        let children = until("all run", || Some(children_of(host.id())).filter(|children| children.len() == 101));
        host.signal(signal);
        eventually("all are gone", || !children.iter().any(|pid| is_running(*pid)));
    }
}

/// Starts `serve` so that it inherits orphans, and checks that it reaps them and still learns how its server exits.
fn reaps_orphans(start: impl FnOnce(&Scene) -> (Running, u32)) {
    let scene = Scene::new();
    let script = r#"(sleep 0.1 &); (sleep 600 &); "$0" scripted; exit"#;
    let config = json!({"command": "sh", "args": ["-c", script, fixture()], "reconnect": {"enabled": false}});
    scene.configure([scene.row("s", &[], config)]);
    let (mut running, host) = start(&scene);
    eventually("it answers", || scene.run(&["call", "--attach", "mcp__s__pid"]).code == Some(0));
    // The watchdog, the server and the orphan that still sleeps.
    eventually("the first orphan is reaped", || children_of(host).len() == 3);
    scene.run(&["call", "--attach", "mcp__s__exit"]).exits(1).says("status 3");
    eventually("no zombie is left", || children_of(host).is_empty());

    kill(Pid::from_raw(host.cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(running.exit_code(), Some(0));
}

#[test]
fn the_first_process_of_a_container_reaps_orphans() {
    reaps_orphans(|scene| {
        let namespaces = ["--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"];
        let serve = [env!("CARGO_BIN_EXE_cordis-mcp"), "serve", "-c", "cordis.yml"];
        // Root needs no user namespace, and some containers refuse one.
        let namespaces = if nix::unistd::geteuid().is_root() { &namespaces[1..] } else { &namespaces[..] };
        let unshare = Running::spawn(&mut scene.program("unshare".as_ref(), &[namespaces, &serve].concat()));
        let host = until("it has forked", || children_of(unshare.id()).pop());
        (unshare, host)
    });
}

#[test]
#[allow(unsafe_code)]
fn a_subreaper_reaps_orphans() {
    reaps_orphans(|scene| {
        let mut serve = scene.command(&["serve", "-c", "cordis.yml"]);
        // SAFETY: the closure makes one system call, and allocates nothing.
        unsafe { serve.pre_exec(|| Ok(nix::sys::prctl::set_child_subreaper(true)?)) };
        let host = Running::spawn(&mut serve);
        let pid = host.id();
        (host, pid)
    });
}

#[test]
fn the_library_leaves_the_programs_own_children_alone() {
    let mut own = Command::new("sh").args(["-c", "exit 7"]).spawn().unwrap();
    eventually("it has exited", || process_state(own.id()) == Some('Z'));
    let scene = Scene::new();
    Live::single(&scene, &[], json!({})).crash("s");
    assert_eq!(own.wait().unwrap().code(), Some(7));
}
