//! What trust covers, and what a command runs with and without it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use cordis_mcp::Environment;
use serde_json::json;

use super::{SHOP_CONFIG, USER_CONFIG, include, owned_row, row, run_in, servers, store, trust, user_and_shop};
use crate::host::kit::library;
use crate::support::rows::ids_in;

#[test]
fn trust_adds_the_projects_rows_in_all_its_folders_and_nowhere_else() {
    let scene = user_and_shop();
    assert_eq!(servers(&scene), ["mine"]);
    run_in(&scene, "shop", &["config"]).exits(0).says("theirs").hides("mine");
    run_in(&scene, "shop/src", &["trust"]).exits(0).says("theirs");
    assert_eq!(servers(&scene), ["mine", "theirs"]);
    run_in(&scene, "shop", &["config"]).exits(0).says("theirs").says("mine");
    run_in(&scene, "shop", &["config", "-c", "cordis.yml"]).exits(0).hides("mine");
    scene.run(&["config"]).exits(0).hides("theirs");
    // A submodule is a project of its own.
    scene.write("shop/vendor/.git", "gitdir: ../.git/modules/vendor");
    run_in(&scene, "shop/vendor", &["config"]).exits(0).hides("theirs");

    scene.run(&["trust", "--revoke", "shop"]).exits(0).says("no longer");
    assert_eq!(servers(&scene), ["mine"]);
    scene.run(&["trust", "--revoke", "shop"]).exits(0).says("was not trusted");
}

#[test]
fn a_project_row_replaces_by_name_and_not_by_id() {
    let scene = user_and_shop();
    let mut waiting = row(&scene, "mine");
    waiting["inject"] = json!(["row-db"]);
    scene.write(USER_CONFIG, json!([waiting, owned_row(&scene, "db", "user"), row(&scene, "off")]));
    let mut rows = json!([owned_row(&scene, "db", "project"), row(&scene, "theirs"), row(&scene, "off")]);
    rows[0]["id"] = "database".into();
    rows[1]["id"] = "row-mine".into();
    rows[2]["disabled"] = true.into();
    scene.write(SHOP_CONFIG, rows);
    trust(&scene);
    assert_eq!(run_in(&scene, "shop", &["call", "mcp__db__env"]).exits(0).json()["OWNER"], "project");
    let dump = run_in(&scene, "shop", &["config"]).exits(0).out;
    assert_eq!(ids_in(&dump), ["row-mine", "database", "project:row-mine", "row-off"]);
    run_in(&scene, "shop", &["status"]).exits(0);
    assert!(scene.journal("off", "start").is_empty() && !scene.journal("mine", "start").is_empty());
}

#[test]
fn an_overlay_reaches_the_row_that_replaces_the_users_and_may_name_its_own_files() {
    let scene = user_and_shop();
    scene.write(SHOP_CONFIG, json!([row(&scene, "mine")]));
    trust(&scene);
    scene.write("extra.yml", json!([row(&scene, "extra")]));
    scene.write("overlay.yml", json!([{"id": "row-mine", "disabled": true}, {"insert": [include("extra.yml")]}]));
    let tools = run_in(&scene, "shop", &["tools", "--json", "--patch", "../overlay.yml"]);
    tools.exits(0).says("mcp__extra__echo").hides("mcp__mine__").hides("skipped").hides("untrusted");
}

#[test]
fn any_change_to_what_the_rows_are_read_from_ends_the_trust() {
    let changes: [fn(&crate::support::Scene); 6] = [
        |scene| _ = scene.write(SHOP_CONFIG, fs::read_to_string(scene.path(SHOP_CONFIG)).unwrap() + " "),
        |scene| _ = scene.write("shop/real.yml", "[] "),
        |scene| _ = scene.write("shop/later.yml", "[]"),
        |scene| fs::remove_file(scene.path("shop/real.yml")).unwrap(),
        |scene| {
            fs::remove_file(scene.path("shop/link.yml")).unwrap();
            symlink(scene.write("other.yml", "{}"), scene.path("shop/link.yml")).unwrap();
        },
        // Nobody writes to this pipe, so reading it would never end.
        |scene| nix::unistd::mkfifo(&scene.path("shop/later.yml"), nix::sys::stat::Mode::S_IRWXU).unwrap(),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let scene = user_and_shop();
        scene.write(SHOP_CONFIG, json!([row(&scene, "theirs"), include("link.yml"), include("later.yml")]));
        symlink(scene.write("shop/real.yml", "[]"), scene.path("shop/link.yml")).unwrap();
        trust(&scene);
        assert_eq!(servers(&scene), ["mine", "theirs"]);
        change(&scene);
        assert_eq!(servers(&scene), ["mine"], "change {index}");
        run_in(&scene, "shop/src", &["config"]).says("cordis-mcp trust");
    }
}

#[test]
fn an_expression_can_choose_only_among_the_files_that_were_trusted() {
    let mut scene = user_and_shop();
    for name in ["usual", "other", "extra"] {
        scene.write(&format!("shop/{name}.yml"), json!([row(&scene, name)]));
    }
    let text = "- {name: 'cordis:include', config: {path: !!js \"(process.env.PICK ?? 'usual') + '.yml'\"}}\n\
                - {name: 'cordis:include', disabled: !!js '!process.env.EXTRA', config: {path: extra.yml}}\n";
    scene.write(SHOP_CONFIG, text);
    trust(&scene);
    assert_eq!(servers(&scene), ["mine", "usual"]);
    scene.set_env("EXTRA", 1);
    assert_eq!(servers(&scene), ["mine", "usual", "extra"]);
    scene.set_env("PICK", "other");
    assert_eq!(servers(&scene), ["mine"]);
    run_in(&scene, "shop/src", &["config"]).says("other.yml");
}

#[test]
fn a_plugin_library_is_part_of_the_content() {
    let scene = user_and_shop();
    let bytes = fs::read(library("hello")).unwrap();
    fs::write(scene.path("shop/plugin.so"), &bytes).unwrap();
    scene.write(SHOP_CONFIG, json!([{"id": "greeter", "name": "./plugin.so", "config": {"tool": "greet"}}]));
    scene.run(&["trust", "shop"]).exits(0).says("plugin.so");
    run_in(&scene, "shop/src", &["status"]).exits(0).says("greeter");
    fs::write(scene.path("shop/plugin.so"), [&bytes[..], &[0]].concat()).unwrap();
    run_in(&scene, "shop/src", &["status"]).exits(0).says("plugin.so").hides("greeter");
}

#[test]
fn what_cannot_be_trusted_is_named() {
    let scene = user_and_shop();
    scene.run(&["trust"]).exits(2).says("has no cordis.yml");
    scene.run(&["trust", "nowhere"]).exits(2).says("nowhere");
    scene.run(&["trust", SHOP_CONFIG]).exits(2).says("not a folder");
    scene.run(&["trust", "-c", SHOP_CONFIG]).exits(2).says("--config");
    scene.run(&["trust", ".config/cordis-mcp"]).exits(2).says("your own config");
    scene.write(SHOP_CONFIG, "- {name: ./src}");
    scene.run(&["trust", "shop"]).exits(2).says("not a regular file");
    scene.write(SHOP_CONFIG, "- [");
    scene.run(&["trust", "shop"]).exits(2).says("was not trusted").says("cordis.yml:");
}

#[test]
fn the_store_is_private_and_gives_no_trust_when_it_is_open_damaged_or_newer() {
    let scene = user_and_shop();
    trust(&scene);
    let file = store(&scene).read_dir().unwrap().next().unwrap().unwrap().path();
    let modes = [&store(&scene), &file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);

    let text = fs::read_to_string(&file).unwrap();
    for damaged in [&text[..text.len() / 2], &text.replace("\"version\": 1", "\"version\": 2")] {
        fs::write(&file, damaged).unwrap();
        run_in(&scene, "shop/src", &["config"]).exits(0).says("another version").hides("theirs");
    }
    trust(&scene);
    assert_eq!(servers(&scene), ["mine", "theirs"]);
    fs::set_permissions(store(&scene), Permissions::from_mode(0o777)).unwrap();
    assert_eq!(servers(&scene), ["mine"]);
    scene.run(&["trust", "shop"]).exits(2).says("only you");
}

#[test]
fn the_library_adds_a_projects_rows_only_when_asked() {
    let scene = user_and_shop();
    trust(&scene);
    let environment = Environment::new(scene.path("shop"), [("HOME", scene.path(""))]);
    let builder = || cordis_mcp::builder().environment(environment.clone()).config(scene.path(USER_CONFIG));
    assert_eq!(ids_in(&builder().dump().unwrap().yaml), ["row-mine"]);
    assert_eq!(ids_in(&builder().project(".").dump().unwrap().yaml), ["row-mine", "row-theirs"]);
}
