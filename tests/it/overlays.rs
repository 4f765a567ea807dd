//! The shipped memory overlays, with the fixture in place of each server.

use std::fs;

use cordis_mcp::config::{Value, parse};

use crate::support::{Scene, SharedScene, fixture, root};

/// File, row id, server name, command.
const OVERLAYS: [[&str; 4]; 3] = [
    ["memorix", "memory-memorix", "memorix", "memorix"],
    ["mcp-reference-memory", "memory-mcp-reference", "reference_memory", "mcp-server-memory"],
    ["engram", "memory-engram", "engram", "engram"],
];

fn overlay(file: &str) -> String {
    root().join(format!("examples/mcp-memory/{file}.cordis.yml")).to_str().unwrap().into()
}

/// A scene in which each overlay's command runs the fixture.
fn with_stand_ins() -> SharedScene {
    let mut scene = SharedScene::new();
    fs::create_dir(scene.path("bin")).unwrap();
    for [.., command] in OVERLAYS {
        std::os::unix::fs::symlink(fixture(), scene.path("bin").join(command)).unwrap();
    }
    let bin = scene.path("bin");
    scene.set_env("PATH", bin.display());
    scene
}

#[test]
fn each_inserts_one_row_without_a_secret_and_is_off_by_default() {
    let shipped = fs::read_to_string(root().join("cordis.yml")).unwrap();
    for [file, id, server, command] in OVERLAYS {
        let dump = Scene::new().run(&["--patch", &overlay(file), "config"]).exits(0).hides("redacted");
        let Value::List(rows) = parse(&dump.out, "dump".as_ref()).unwrap().value else { panic!("{dump:?}") };
        let [row] = &rows[..] else { panic!("{dump:?}") };
        let field = |name| row.get("config").unwrap().get(name).unwrap().text().unwrap();
        assert_eq!(
            (row.get("id").unwrap().text().unwrap(), field("serverName"), field("command")),
            (id, server, command)
        );
        assert!(!shipped.contains(file) && !shipped.contains(server));
    }
}

#[test]
fn each_boots_through_the_real_loader() {
    let scene = with_stand_ins();
    for [file, _, server, _] in OVERLAYS {
        let text = fs::read_to_string(overlay(file)).unwrap().replace("[serve]", "[]").replace("[mcp]", "[]");
        scene.write("overlay.yml", text);
        let names = scene.run(&["--patch", "overlay.yml", "tools", "--json"]).exits(0).names();
        assert_eq!(names, ["add", "count", "echo"].map(|tool| format!("mcp__{server}__{tool}")));
    }
}

#[test]
fn the_reference_store_is_the_ambient_one_or_else_in_the_home_folder() {
    let mut scene = with_stand_ins();
    scene.write(
        "overlay.yml",
        fs::read_to_string(overlay("mcp-reference-memory")).unwrap() + "        args: [scripted]\n",
    );
    let store = |scene: &Scene| {
        scene.run(&["--patch", "overlay.yml", "call", "mcp__reference_memory__env"]).json()["MEMORY_FILE_PATH"].clone()
    };
    assert_eq!(store(&scene), scene.path(".dsh-mcp-reference-memory.jsonl").to_str().unwrap());
    scene.set_env("MEMORY_FILE_PATH", "/elsewhere/memory.jsonl");
    assert_eq!(store(&scene), "/elsewhere/memory.jsonl");
    // Each store has a shared server of its own.
    assert_eq!(scene.run(&["stop"]).exits(0).out, "stopped reference_memory\n".repeat(2));
}
