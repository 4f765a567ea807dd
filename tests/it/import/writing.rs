//! The config is whole at every instant, and keeps all that was in it.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{ids_in, mode, read, set_mode};
use crate::support::{Done, Scene};

const ADD: [&str; 4] = ["add", "new", "--", "x"];
const OLD: &str = "{id: old, name: 'cordis:group'}";
const NEW: &str =
    "- id: new\n  name: mcp-client\n  config:\n    serverName: new\n    transport: stdio\n    command: x\n";

#[track_caller]
fn after_adding(before: &str) -> String {
    let scene = Scene::new();
    let config = scene.write("cordis.yml", before);
    scene.run(&ADD).exits(0);
    read(&config)
}

#[test]
fn block_files_keep_their_comments_indentation_and_line_endings() {
    let check = |before: &str, expected: String| assert_eq!(after_adding(before), expected);
    check("", NEW.into());
    check("# only this", format!("# only this\n{NEW}"));
    check("# a\n[]\n", format!("# a\n\n{NEW}"));
    check("---\n", format!("---\n{NEW}"));
    check(&format!("- {OLD} # é"), format!("- {OLD} # é\n{NEW}"));
    check(&format!("---\n- {OLD}\n...\n# end\n"), format!("---\n- {OLD}\n{NEW}...\n# end\n"));
    check(&format!("\u{feff}- {OLD}\r\n"), format!("\u{feff}- {OLD}\n{NEW}").replace('\n', "\r\n"));
    let indented: String = NEW.lines().map(|line| format!("   {line}\n")).collect();
    check(&format!("   - {OLD}\n"), format!("   - {OLD}\n{indented}"));
}

#[test]
fn flow_files_keep_their_comments() {
    for before in [format!("[{OLD}] # ]"), format!("[\n  {OLD}, # é ]\n]\n"), format!("[{OLD} # a, b\n]")] {
        let after = after_adding(&before);
        assert_eq!(ids_in(&after), ["old", "new"]);
        assert!(after.contains(before[before.find('#').unwrap()..].lines().next().unwrap()), "{after}");
    }
}

#[test]
fn a_json_file_stays_json_even_with_an_expression() {
    for before in [None, Some("[]"), Some("[\n\t{\"name\": \"cordis:group\"}\n]\n")] {
        let scene = Scene::new();
        before.map(|text| scene.write("c.json", text));
        scene.run(&["-c", "c.json", "add", "a", "--", "x", "\u{1b}\"🙂"]).exits(0);
        scene.run(&["-c", "c.json", "add", "b", "-e", "HOME", "--", "x"]).exits(0);
        let rows: Vec<Value> = serde_json::from_str(&read(&scene.path("c.json"))).unwrap();
        assert_eq!(rows[rows.len() - 2]["config"]["args"][0], "\u{1b}\"🙂");
        scene.run(&["-c", "c.json", "config"]).exits(0).says("process.env.HOME");
    }
}

#[test]
fn utf_16_stays_utf_16() {
    let scene = Scene::new();
    let encoded =
        |text: &str| format!("\u{feff}# é\n{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(scene.path("cordis.yml"), encoded("")).unwrap();
    scene.run(&ADD).exits(0);
    assert_eq!(fs::read(scene.path("cordis.yml")).unwrap(), encoded(NEW));
}

#[test]
fn links_and_the_mode_stay() {
    let scene = Scene::new();
    symlink("dotfiles/link.yml", scene.path("cordis.yml")).unwrap();
    fs::create_dir(scene.path("dotfiles")).unwrap();
    symlink("real.yml", scene.path("dotfiles/link.yml")).unwrap();
    let real = scene.path("dotfiles/real.yml");
    scene.run(&ADD).exits(0);
    set_mode(&real, 0o664);
    scene.run(&["add", "second", "--", "x"]).exits(0);
    assert!(scene.path("cordis.yml").is_symlink() && scene.path("dotfiles/link.yml").is_symlink());
    assert_eq!((ids_in(&read(&real)), mode(&real)), (vec!["new".into(), "second".into()], 0o664));
}

#[test]
fn a_broken_or_read_only_config_is_left_alone() {
    for (text, mode, cause) in
        [("- [", 0o600, "YAML"), ("a: b", 0o600, "list"), ("~", 0o600, "by hand"), ("", 0o444, "read-only")]
    {
        let scene = Scene::new();
        let config = scene.write("cordis.yml", text);
        set_mode(&config, mode);
        scene.run(&ADD).exits(2).says("nothing was added").says(cause);
        assert_eq!(read(&config), text);
    }
}

#[test]
fn writers_at_once_lose_nothing() {
    let scene = Scene::new();
    let config = scene.write("cordis.yml", "");
    let names = ["a", "b", "c", "d", "e", "f", "a", "a"];
    let writers = names.map(|name| scene.command(&["add", name, "--", "x"]).spawn().unwrap());
    let added =
        writers.into_iter().filter_map(|writer| writer.wait_with_output().unwrap().status.success().then_some(()));
    assert_eq!(added.count(), 6);
    let mut ids = ids_in(&read(&config));
    ids.sort();
    assert_eq!(ids, names[..6]);
}

/// Adds a row with a secret to a config that is larger than the process may write. The system then kills it in the
/// middle of the write, or, if the signal is ignored, fails the write as a full disk does.
fn cut_short(prelude: &str) -> (Scene, std::process::Output) {
    let scene = Scene::new();
    let text = format!("- {OLD}\n{}", "# a comment\n".repeat(2000));
    let config = scene.write("cordis.yml", &text);
    set_mode(&config, 0o644);
    let script = format!("{prelude} ulimit -c 0; ulimit -f 8; exec \"$0\" add new -e API_KEY=planted -- x");
    let output = scene.program("sh".as_ref(), &["-c", &script, env!("CARGO_BIN_EXE_cordis-mcp")]).output().unwrap();
    assert_eq!(read(&config), text);
    (scene, output)
}

#[test]
fn a_kill_in_mid_write_leaves_the_config_and_stops_no_later_writer() {
    use std::os::unix::process::ExitStatusExt;

    let (scene, output) = cut_short("");
    assert_eq!(output.status.signal(), Some(Signal::SIGXFSZ as i32));
    let draft = scene.path(".cordis.yml.new");
    assert!(read(&draft).starts_with("- {id: old") && mode(&draft) == 0o600);
    scene.run(&ADD).exits(0);
    assert_eq!(ids_in(&read(&scene.path("cordis.yml"))), ["old", "new"]);
    assert!(!draft.exists());
}

#[test]
fn a_full_disk_is_told_and_leaves_nothing_behind() {
    let (scene, output) = cut_short("trap '' XFSZ;");
    Done::from(output).exits(2).says("nothing was added").says("File too large").hides("planted");
    assert!(!scene.path(".cordis.yml.new").exists());
    assert_eq!(crate::secrets::stored(&scene), serde_json::json!({}));
}
