//! The ways in which files are saved.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use cordis_mcp::Environment;
use serde_json::{Value, json};

use super::kit::{Live, eventually, mentions};
use crate::support::{Running, Scene, logged};

fn listing(scene: &Scene, name: &str) -> Value {
    json!([scene.row(name, &[], json!({}))])
}

fn watching(config: impl AsRef<Path>) -> Live {
    Live::settled(cordis_mcp::builder().config(config.as_ref()).watch())
}

/// Saves several times, as a watch may work once and then be lost.
fn follows(scene: &Scene, live: &Live, save: impl Fn(&str, Value)) {
    for name in ["a", "b", "c"] {
        save(name, listing(scene, name));
        live.until_listed(&format!("mcp__{name}__pid"));
    }
}

fn relink(target: &str, link: &Path) {
    symlink(target, link.with_extension("new")).unwrap();
    fs::rename(link.with_extension("new"), link).unwrap();
}

#[test]
fn by_truncation() {
    let scene = Scene::new();
    follows(&scene, &watching(scene.configure([])), |_, rows| drop(scene.write("cordis.yml", rows)));
}

#[test]
fn by_rename() {
    let scene = Scene::new();
    let config = scene.configure([]);
    follows(&scene, &watching(&config), |_, rows| fs::rename(scene.write("draft", rows), &config).unwrap());
}

#[test]
fn by_moving_the_old_file_away_first() {
    let scene = Scene::new();
    let config = scene.configure([]);
    follows(&scene, &watching(&config), |_, rows| {
        fs::rename(&config, scene.path("cordis.yml~")).unwrap();
        scene.write("cordis.yml", rows);
    });
}

#[test]
fn behind_a_symbolic_link() {
    let scene = Scene::new();
    let real = scene.write("dotfiles/real.yml", "");
    symlink("dotfiles/real.yml", scene.path("cordis.yml")).unwrap();
    let save = |_: &str, rows| fs::rename(scene.write("dotfiles/draft", rows), &real).unwrap();
    follows(&scene, &watching(scene.path("cordis.yml")), save);
}

#[test]
fn through_a_hard_link() {
    let scene = Scene::new();
    fs::hard_link(scene.write("elsewhere/same.yml", ""), scene.path("cordis.yml")).unwrap();
    follows(&scene, &watching(scene.path("cordis.yml")), |_, rows| drop(scene.write("elsewhere/same.yml", rows)));
}

#[test]
fn by_pointing_a_linked_folder_elsewhere() {
    let scene = Scene::new();
    scene.write("first/cordis.yml", "");
    relink("first", &scene.path("data"));
    relink("data/cordis.yml", &scene.path("cordis.yml"));
    follows(&scene, &watching(scene.path("cordis.yml")), |name, rows| {
        scene.write(&format!("{name}/cordis.yml"), rows);
        relink(name, &scene.path("data"));
    });
}

#[test]
fn by_replacing_the_folder() {
    for replaced in ["etc", "etc/mcp"] {
        let scene = Scene::new();
        follows(&scene, &watching(scene.write("etc/mcp/cordis.yml", "")), |name, rows| {
            fs::rename(scene.path(replaced), scene.path(name)).unwrap();
            scene.write("etc/mcp/cordis.yml", rows);
        });
    }
}

#[test]
fn a_config_whose_folders_do_not_exist_yet() {
    let scene = Scene::new();
    let live = Live::settled(cordis_mcp::builder().config_if_present(scene.path("x/y/cordis.yml")).watch());
    follows(&scene, &live, |_, rows| drop(scene.write("x/y/cordis.yml", rows)));
}

#[test]
fn a_patch_over_a_config_that_is_a_device() {
    let scene = Scene::new();
    let live = Live::settled(cordis_mcp::builder().config("/dev/null").patch(scene.write("extra.yml", "")).watch());
    follows(&scene, &live, |_, rows| drop(scene.write("extra.yml", json!([{"insert": rows}]))));
}

#[test]
fn an_include_that_an_edit_adds_before_it_exists() {
    let scene = Scene::new();
    let kept = scene.row("kept", &[], json!({}));
    let live = watching(scene.configure([kept.clone()]));
    let pid = live.pid("kept");
    scene.write("draft", json!([kept, {"name": "cordis:include", "config": {"path": "more/rows.yml"}}]));
    fs::rename(scene.path("draft"), scene.path("cordis.yml")).unwrap();
    eventually("the edit has been read", || !live.is_outdated());
    follows(&scene, &live, |_, rows| drop(scene.write("more/rows.yml", rows)));
    assert_eq!(live.pid("kept"), pid);
}

#[test]
fn a_config_that_is_broken_or_deleted_and_then_mended() {
    let scene = Scene::new();
    let config = scene.write("cordis.yml", listing(&scene, "kept"));
    let live = watching(&config);
    let pid = live.pid("kept");
    fs::rename(scene.write("draft", "- [unclosed"), &config).unwrap();
    eventually("the edit has been read", || !live.is_outdated());
    fs::remove_file(&config).unwrap();
    eventually("the loss has been seen", || !live.is_outdated());
    assert_eq!(live.pid("kept"), pid);
    follows(&scene, &live, |_, rows| drop(scene.write("cordis.yml", rows)));
}

/// A config with the row `own`, an include that has `included` or else `initial`, and an overlay that disables `off`.
fn layered(scene: &Scene) -> Live {
    let row = |name| scene.row(name, &[], json!({}));
    let include = json!({"name": "cordis:include", "config": {"path": "more.yml", "initial": [row("initial")]}});
    scene.write("more.yml", listing(scene, "included"));
    let overlay = scene.write("overlay.yml", json!([{"id": "row-off", "disabled": true}]));
    Live::settled(
        cordis_mcp::builder().config(scene.configure([row("own"), row("off"), include])).patch(overlay).watch(),
    )
}

#[test]
fn a_file_that_is_empty_or_gone_for_a_moment_changes_nothing() {
    let scene = Scene::new();
    let live = layered(&scene);
    let pids = || [live.pid("own"), live.pid("included")];
    let before = pids();
    for name in ["cordis.yml", "overlay.yml", "more.yml"] {
        let text = fs::read_to_string(scene.path(name)).unwrap();
        fs::remove_file(scene.path(name)).unwrap();
        mentions(live.wait(live.reload()).unwrap_err().to_string(), name);
        scene.write(name, "");
        eventually("the watcher has refused it", || {
            live.refused_edit().is_some_and(|fault| fault.at.file.ends_with(name) && fault.message.contains("empty"))
        });
        mentions(live.wait(live.reload()).unwrap_err().to_string(), "write []");
        scene.write(name, text);
        eventually("it is accepted again", || live.refused_edit().is_none());
    }
    assert_eq!(pids(), before);
    assert!(scene.journal("off", "start").is_empty() && scene.journal("initial", "start").is_empty());
    scene.write("overlay.yml", "[]");
    live.until_listed("mcp__off__pid");
}

#[test]
fn an_include_that_stays_away_gives_way_to_its_initial_rows() {
    let scene = Scene::new();
    let live = layered(&scene);
    fs::remove_file(scene.path("more.yml")).unwrap();
    live.until_listed("mcp__initial__pid");
    eventually("the file's row is gone", || !live.has_tool("mcp__included__pid"));
}

#[test]
fn a_file_that_was_empty_from_the_start_holds_up_no_edit() {
    let scene = Scene::new();
    let live =
        Live::settled(cordis_mcp::builder().config(scene.configure([])).patch(scene.write("none.yml", "")).watch());
    follows(&scene, &live, |_, rows| drop(scene.write("cordis.yml", rows)));
}

#[test]
fn relative_paths_count_from_the_given_folder_and_are_shown_as_named() {
    let scene = Scene::new();
    let environment = Environment::new(scene.path("work"), [("NAME", "given")]);
    scene.write("work/cordis.yml", "- {name: 'cordis:include', config: {path: !!js process.env.NAME + '.yml'}}");
    scene.write("work/given.yml", "[]");
    let live = Live::settled(cordis_mcp::builder().environment(environment).config("cordis.yml").watch());
    follows(&scene, &live, |_, rows| drop(scene.write("work/given.yml", rows)));
    scene.write("work/given.yml", "a: map");
    assert_eq!(&*live.wait(live.reload()).unwrap_err().at.file, Path::new("given.yml"));
}

#[test]
fn an_edit_that_met_a_lack_of_descriptors_is_applied_afterwards() {
    let scene = Scene::new();
    scene.write("cordis.yml", listing(&scene, "a"));
    // Idle clients use up the descriptors.
    let limited = ["-c", r#"ulimit -n 64; exec "$0" "$@""#, env!("CARGO_BIN_EXE_cordis-mcp")];
    let serve = ["serve", "-c", "cordis.yml", "--http", "127.0.0.1:0"];
    let log = fs::File::create(scene.path("serve.log")).unwrap();
    let _host = Running::spawn(scene.program("sh".as_ref(), &[&limited[..], &serve].concat()).stderr(log));
    let line = logged(&scene, "http://");
    let address = line.split("http://").nth(1).unwrap().split('/').next().unwrap();
    eventually("the first row runs", || !scene.journal("a", "start").is_empty());
    let clients: Vec<_> = (0..80).map(|_| TcpStream::connect(address).unwrap()).collect();
    scene.write("cordis.yml", listing(&scene, "b"));
    logged(&scene, "trying again");
    drop(clients);
    eventually("the edit is applied", || !scene.journal("b", "start").is_empty());
    scene.write("cordis.yml", listing(&scene, "c"));
    eventually("the next edit is too", || !scene.journal("c", "start").is_empty());
}

#[test]
fn an_edit_that_met_a_lack_of_threads_is_applied_afterwards() {
    let scene = Scene::new();
    scene.write("cordis.yml", listing(&scene, "a"));
    let host = Running::serve(&scene, &[]);
    scene.run(&["call", "--attach", "mcp__a__pid"]).exits(0);
    let limit_memory = |limit: &str| {
        let arguments = [format!("--pid={}", host.id()), format!("--data={limit}:")];
        assert!(Command::new("prlimit").args(arguments).status().unwrap().success());
    };
    let status = fs::read_to_string(format!("/proc/{}/status", host.id())).unwrap();
    let used_kib: u64 =
        status.split_whitespace().skip_while(|word| *word != "VmData:").nth(1).unwrap().parse().unwrap();

    // This leaves room for small allocations, but not for the stack of a thread. The expression needs one more.
    limit_memory(&((used_kib + 1500) * 1024).to_string());
    scene.write("cordis.yml", listing(&scene, "b").to_string().replace(r#""stdio""#, r#" !!js "'stdio'""#));
    logged(&scene, "trying again");
    limit_memory("unlimited");
    eventually("the edit is applied", || !scene.journal("b", "start").is_empty());
}
