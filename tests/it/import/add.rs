use serde_json::json;

use super::{USER_CONFIG, env_of, ids_in, read, rows_in};
use crate::support::{Scene, fixture};

#[test]
fn a_command_runs_from_any_folder_with_its_variables() {
    let mut scene = Scene::new();
    scene.set_env("MY_TOKEN", "t0ken");
    std::os::unix::fs::symlink(fixture(), scene.path("server")).unwrap();
    let options = ["-e", "MY_TOKEN", "-e", "A=b=${MY_TOKEN}", "--env", "API_KEY=planted"];
    scene.run(&[&["add", "a"], &options[..], &["--", "./server", "scripted"]].concat()).exits(0).hides("planted");
    let env = env_of(&scene, "a");
    assert_eq!(json!([env["MY_TOKEN"], env["A"], env["API_KEY"]]), json!(["t0ken", "b=t0ken", "planted"]));
    let elsewhere = scene.command(&["call", "mcp__a__echo", "text=hi"]).current_dir("/").output().unwrap();
    assert_eq!(elsewhere.stdout, b"hi\n");
}

#[test]
fn a_program_that_is_not_on_the_path_is_added_with_a_warning() {
    let scene = Scene::new();
    scene.run(&["add", "a", "--", "sh"]).exits(0).hides("PATH");
    scene.run(&["add", "b", "--", "no-such-program"]).exits(0).says("no-such-program is not on your PATH");
    assert_eq!(ids_in(&read(&scene.path(USER_CONFIG))), ["a", "b"]);
}

#[test]
fn a_url_gets_its_transport_and_headers() {
    let scene = Scene::new();
    scene.run(&["add", "a", "http://127.0.0.1:1/", "-H", "Authorization: Bearer ${T}"]).exits(0).says("T is not set");
    scene.run(&["add", "b", "http://127.0.0.1:1/sse"]).exits(0);
    scene.run(&["add", "c", "http://127.0.0.1:1/sse", "--transport", "http"]).exits(0);
    let rows = rows_in(&read(&scene.path(USER_CONFIG)));
    assert_eq!([0, 1, 2].map(|row| &rows[row]["config"]["transport"]), ["streamable-http"; 3]);
    assert_eq!([0, 1, 2].map(|row| rows[row]["config"]["sseFallback"] == true), [true, true, false]);
    assert_eq!(rows[0]["config"]["headers"], json!({"Authorization": "js: 'Bearer ' + process.env.T"}));
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let scene = Scene::new();
    let check = |args: &[&str], cause| _ = scene.run(&[&["add"], args].concat()).exits(2).says(cause).hides("planted");
    check(&["a.b", "--", "x"], "try a-b");
    check(&["a"], "`--`");
    check(&["a", "npx"], "`--`");
    check(&["a", "ftp://host"], "http://");
    check(&["a", "http://[planted"], "not valid");
    check(&["a", "http://host", "-H", "planted"], "Name: value");
    check(&["a", "http://host", "-H", "A: planted\nB: c"], "line break");
    check(&["a", "-e", "=planted", "--", "x"], "name cannot be empty");
    assert!(!scene.path(USER_CONFIG).exists());
}

#[test]
fn a_taken_server_name_is_refused_and_a_taken_id_is_avoided() {
    let scene = Scene::new();
    scene.write("more.yml", json!([scene.row("a", &[], json!({}))]));
    let config = scene.write("cordis.yml", "- {id: b, name: 'cordis:include', config: {path: more.yml}}\n");
    scene.run(&["add", "a", "--", "x"]).exits(2).says("already has");
    scene.run(&["add", "b", "--", "x"]).exits(0).says("cordis.yml serve").says("cordis.yml connect");
    assert_eq!(ids_in(&read(&config)), ["b", "b-2"]);
}

#[test]
fn any_sign_of_a_file_in_this_folder_pins_the_server_to_it() {
    let commands: [(&[&str], bool); 5] = [
        (&["--", "python3", "-m", "server"], true),
        (&["--", "x", "--config=server.py"], true),
        (&["--", "x", "--db", "./new.db"], true),
        (&["-e", "FILE=./new.json", "--", "x"], true),
        (&["-e", "LEVEL=1.5", "--", "python3", "-m", "other"], false),
    ];
    for (command, is_pinned) in commands {
        let scene = Scene::new();
        scene.write("server.py", "");
        scene.run(&[&["add", "a"], command].concat()).exits(0);
        assert_eq!(rows_in(&read(&scene.path(USER_CONFIG)))[0]["config"]["cwd"].is_string(), is_pinned, "{command:?}");
    }
}
