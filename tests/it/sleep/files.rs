//! The files of stored catalogues.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::SystemTime;

use super::*;

const SECRET: &str = "sk9Fq27LmZx41TbVw83Rk";

/// Whether a client that comes now gets the stored list. The server has another by then, and starts a little late.
fn is_answered_from_the_store(scene: &Scene) -> bool {
    script(scene, json!({"tools": [tool("live")]}));
    hold(scene, "s");
    let hold = scene.path("s.hold");
    let release = std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        fs::remove_file(hold).unwrap();
    });
    let is_stored = !has(&serve(scene, &["s"]).1.names(), "live");
    release.join().unwrap();
    script(scene, json!({}));
    is_stored
}

#[test]
fn they_are_private_and_not_rewritten_when_unchanged() {
    let scene = scene_with(json!({}));
    scene.run(&["call", "s.echo"]).exits(0);
    assert!(cached_files(&scene).is_empty());
    scene.run(&["tools"]).exits(0);
    let [file] = &cached_files(&scene)[..] else { panic!("there is not one file") };
    let before = file.metadata().unwrap();
    assert_eq!((before.mode() & 0o777, file.parent().unwrap().metadata().unwrap().mode() & 0o777), (0o600, 0o700));
    scene.run(&["status"]).exits(0);
    assert_eq!(file.metadata().unwrap().ino(), before.ino());
    assert!(is_answered_from_the_store(&scene));
}

#[test]
fn one_that_is_damaged_or_another_rows_is_ignored() {
    let other = scene_with(json!({}));
    other.run(&["tools"]).exits(0);
    let foreign = fs::read_to_string(&cached_files(&other)[0]).unwrap();
    let damages: [&dyn Fn(String) -> String; 4] = [
        &|text| text[..text.len() / 2].into(),
        &|text| text.replace("politely", "brusquely"),
        &|text| text.replacen("catalogue 1", "catalogue 2", 1),
        &|_| foreign.clone(),
    ];
    for damage in damages {
        let scene = scene_with(json!({}));
        scene.run(&["tools"]).exits(0);
        let file = cached_files(&scene).pop().unwrap();
        fs::write(&file, damage(fs::read_to_string(&file).unwrap())).unwrap();
        assert!(!is_answered_from_the_store(&scene));
    }
}

#[test]
fn one_is_only_for_the_same_secret_and_the_same_folder() {
    let mut scene = scene_with(json!({"expandTemplates": true, "env": {"ACCOUNT": "${credential:ACCOUNT}"}}));
    scene.set_env("ACCOUNT", "work-account");
    scene.run(&["tools"]).exits(0);
    fs::create_dir(scene.path("elsewhere")).unwrap();
    let elsewhere = scene.command(&["-c", "../cordis.yml", "tools"]).current_dir(scene.path("elsewhere")).output();
    assert!(elsewhere.unwrap().status.success());
    assert_eq!(cached_files(&scene).len(), 2);
    scene.set_env("ACCOUNT", "home-account");
    assert!(!is_answered_from_the_store(&scene));
}

#[test]
fn a_cache_folder_that_cannot_be_used_costs_only_the_speed() {
    let scene = scene_with(json!({}));
    scene.write(".cache", "a file");
    assert_eq!(scene.run(&["tools"]).exits(0).err, "");
    assert!(!is_answered_from_the_store(&scene));

    let scene = scene_with(json!({}));
    scene.run(&["tools"]).exits(0);
    fs::set_permissions(scene.path(".cache/cordis-mcp/catalogues"), Permissions::from_mode(0o777)).unwrap();
    assert!(!is_answered_from_the_store(&scene));
}

#[test]
fn they_hold_no_secret_that_a_server_repeats() {
    let described = json!({"name": "whoami", "description": SECRET, "inputSchema": {"type": "object"}});
    let resource = json!({"uri": format!("db://me:{SECRET}@host"), "name": "db"});
    let scripts = [
        (json!({"instructions": format!("Signed in with {SECRET}.")}), 0),
        (json!({"tools": [described]}), 0),
        (json!({"resources": [resource]}), 1),
    ];
    for (repeating, count) in scripts {
        let scene = scene_with(json!({"env": {"API_TOKEN": SECRET}, "start": "lazy"}));
        script(&scene, repeating);
        scene.run(&["tools"]).exits(0);
        let files = cached_files(&scene);
        assert_eq!(files.len(), count);
        assert!(files.iter().all(|file| !fs::read_to_string(file).unwrap().contains(SECRET)));
    }
}

#[test]
fn a_header_that_is_a_switch_keeps_none_from_being_stored() {
    let scene = scene_with(json!({"env": {"HEADERS": r#"{"X-Auth": "true"}"#}}));
    script(&scene, json!({"instructions": "Lists all if this is true."}));
    scene.run(&["tools"]).exits(0);
    assert_eq!(cached_files(&scene).len(), 1);
}

#[test]
fn a_list_that_is_not_stored_wakes_the_server() {
    let scene = scene_with(json!({"start": "lazy"}));
    script(&scene, json!({"failing": ["prompts/list"]}));
    assert_eq!(scene.run(&["tools"]).exits(0).err, "");
    store_for_client(&scene);
    script(&scene, json!({}));
    let (_served, mut client) = serve(&scene, &[]);
    await_state(&scene, "sleeping");
    assert_eq!(prompts(&mut client), ["s__greet"]);
}

#[test]
fn those_that_have_gone_unused_for_longest_are_removed() {
    let scene = scene_with(json!({}));
    let root = scene.path(".cache/cordis-mcp/catalogues");
    for number in 0..10 {
        let file = File::create(scene.write(&format!(".cache/cordis-mcp/catalogues/{number}/default"), "")).unwrap();
        file.set_len(7 << 20).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(number)).unwrap();
    }
    fs::set_permissions(&root, Permissions::from_mode(0o700)).unwrap();
    scene.run(&["tools"]).exits(0);
    assert!(!root.join("0").exists() && root.join("1").exists());
    assert!(is_answered_from_the_store(&scene));
}
