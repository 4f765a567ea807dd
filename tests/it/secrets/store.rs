//! `secret set`, `list` and `remove`, and the file behind them.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::{SECRET, STORE, login, needy, set, stored};
use crate::chat::pty::Terminal;
use crate::support::{Done, Scene, kill_at_each_step};

#[test]
fn values_and_commands_are_kept_private_and_never_listed() {
    let scene = Scene::new();
    scene.run(&["secret", "list"]).exits(0).says("No secret");
    scene.run_with_input(&["-vv", "secret", "set", "SHOP"], SECRET).exits(0).hides(SECRET);
    scene.run(&["secret", "set", "VAULT", "--command", &format!("echo {SECRET}")]).exits(0).hides(SECRET);
    scene.run(&["secret", "list"]).exits(0).says("SHOP").says("VAULT").hides(SECRET);
    let listed = scene.run(&["secret", "list", "--json"]).json();
    assert_eq!(listed, json!([{"name": "SHOP", "kind": "value"}, {"name": "VAULT", "kind": "command"}]));
    let file = scene.path(STORE);
    let modes = [&file, file.parent().unwrap()].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    scene.run(&["secret", "remove", "VAULT"]).exits(0);
    scene.run(&["secret", "remove", "VAULT"]).exits(2).says("VAULT");
    assert_eq!(stored(&scene), json!({"SHOP": {"value": SECRET}}));
}

#[test]
fn only_the_last_line_ending_and_a_byte_order_mark_are_dropped() {
    let scene = Scene::new();
    for (input, value) in [("a\n", "a"), ("\u{feff}a\r\n", "a"), (" a \n\n", " a \n"), ("a\nb", "a\nb")] {
        set(&scene, "SHOP", input);
        assert_eq!(stored(&scene)["SHOP"]["value"], value);
    }
}

#[test]
fn the_line_ending_does_not_count_towards_the_size_limit() {
    let scene = Scene::new();
    let largest = "x".repeat(64 << 10);
    set(&scene, "SHOP", &format!("{largest}\r\n"));
    assert_eq!(stored(&scene)["SHOP"]["value"], largest);
    scene.run_with_input(&["secret", "set", "SHOP"], &format!("{largest}x\n")).exits(2).says("64 KiB");
}

#[test]
fn mistakes_are_named_without_the_value_and_store_nothing() {
    let scene = Scene::new();
    let check = |args: &[&str], input: &str, cause| {
        scene.run_with_input(&[&["secret", "set"], args].concat(), input).exits(2).says(cause).hides("planted");
    };
    check(&["SHOP"], "\n", "empty");
    check(&["SHOP"], "planted\0", "UTF-8");
    check(&["SHOP"], &"planted".repeat(10_000), "64 KiB");
    check(&["SHOP", "planted"], "", "history");
    check(&["SHOP=planted"], "", "history");
    check(&["sk-planted"], "a", "name");
    check(&["SHOP", "--command", " "], "", "empty");
    assert!(!scene.path(STORE).exists());
}

#[test]
fn the_terminal_does_not_show_the_value_and_is_left_as_it_was() {
    let scene = Scene::new();
    let ask = || Terminal::new(&scene, &["secret", "set", "SHOP"]);
    let mut terminal = ask();
    terminal.answer("not shown", "planted\n");
    assert!(!terminal.shows("Stored").contains("planted"));
    terminal.exits(0);

    let mut terminal = ask();
    terminal.answer("not shown", "first line\nsecond line");
    terminal.shows("several lines");
    terminal.exits(2);

    let mut terminal = ask();
    terminal.answer("not shown", "half");
    kill(Pid::from_raw(terminal.child.id().cast_signed()), Signal::SIGINT).unwrap();
    terminal.exits(130);
    assert_eq!(stored(&scene), json!({"SHOP": {"value": "planted"}}));
}

#[test]
fn writers_at_once_lose_nothing() {
    let scene = Scene::new();
    let names = ["A", "B", "C", "D", "E", "F", "G", "H"];
    let writers = names.map(|name| scene.command(&["secret", "set", name, "--command", "true"]).spawn().unwrap());
    for writer in writers {
        Done::from(writer.wait_with_output().unwrap()).exits(0);
    }
    assert!(stored(&scene).as_object().unwrap().keys().eq(names));
}

#[test]
fn a_kill_at_any_step_leaves_the_old_or_the_new_value() {
    let scene = Scene::new();
    set(&scene, "OTHER", "kept");
    let reset = || set(&scene, "SHOP", "old");
    let check = || {
        let secrets = stored(&scene);
        assert!(secrets["SHOP"]["value"] == "old" || secrets["SHOP"]["command"] == "new", "{secrets}");
        assert_eq!(secrets["OTHER"]["value"], "kept");
    };
    kill_at_each_step(|| scene.command(&["secret", "set", "SHOP", "--command", "new"]), reset, check);
    assert_eq!(scene.path(STORE).parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_full_disk_is_told_and_keeps_the_old_value() {
    let scene = Scene::new();
    set(&scene, "SHOP", "old");
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" secret set SHOP";
    let mut child = scene.program("sh".as_ref(), &["-c", script, env!("CARGO_BIN_EXE_cordis-mcp")]).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&[b'a'; 20_000]).unwrap();
    Done::from(child.wait_with_output().unwrap()).exits(2).says("File too large");
    assert_eq!(stored(&scene), json!({"SHOP": {"value": "old"}}));
}

#[test]
fn version_1_is_read_and_a_store_that_cannot_be_used_is_never_overwritten() {
    let scene = Scene::new();
    scene.configure([needy(&scene, json!({})), scene.row("other", &[], json!({}))]);
    set(&scene, "SHOP", "old");
    scene.write(STORE, r#"{"version": 1, "secrets": {"SHOP": {"value": "one"}, "V": {"command": "true"}}}"#);
    assert_eq!(login(&scene), "one");

    let damaged = r#"{"version": 1, "secrets": {"SHOP": "planted"}}"#;
    for (text, cause) in [(damaged, "damaged at line 1"), (r#"{"version": 2}"#, "newer cordis-mcp")] {
        scene.write(STORE, text);
        scene.run_with_input(&["secret", "set", "NEW"], "a").exits(2).says(cause).hides("planted");
        scene.run(&["tools"]).says(cause).says("mcp__other__echo").hides("mcp__s__").hides("planted");
        assert_eq!(fs::read_to_string(scene.path(STORE)).unwrap(), text);
    }
    fs::set_permissions(scene.path(STORE).parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
    scene.run(&["secret", "list"]).exits(2).says("chmod 700");
}
