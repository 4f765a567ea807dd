//! `prompts` and `resources`, with a host of their own and with a running one.

use serde_json::{Value, json};

use crate::support::{Running, Scene};

fn with_and_without_a_running_host(test: impl Fn(&dyn Fn(&[&str]) -> crate::support::Done)) {
    let scene = Scene::new();
    scene.configure([scene.full_row("a", &[], json!({})), scene.full_row("b", &["--modern"], json!({}))]);
    test(&|args| scene.run(args));
    let _host = Running::serve(&scene, &[]);
    test(&|args| scene.run(&[args, &["--attach"]].concat()));
}

#[test]
fn prompts_are_listed_and_printed() {
    with_and_without_a_running_host(|run| {
        run(&["prompts"]).exits(0).says("a__greet").says("who");
        assert_eq!(run(&["prompts", "--json"]).exits(0).names(), ["a__greet", "b__greet"]);
        run(&["prompts", "b__greet", "who=Ada"]).exits(0).prints("b greets Ada");
        assert_eq!(
            run(&["prompts", "a__greet", "who=1", "--json"]).json()["messages"][0]["content"]["text"],
            "a greets 1"
        );
        run(&["prompts", "c__greet"]).exits(2).says("unknown prompt c__greet");
        run(&["prompts", "a__greet", "Ada"]).exits(2).says("key=value");
    });
}

#[test]
fn resources_are_listed_and_printed() {
    with_and_without_a_running_host(|run| {
        run(&["resources"]).exits(0).says("note://a/one").says("item://b/{id}");
        let listed = run(&["resources", "--json"]).exits(0).json();
        let uris: Vec<_> = listed.as_array().unwrap().iter().filter_map(|entry| entry.get("uri")).collect();
        assert_eq!(uris, [&Value::from("note://a/one"), &Value::from("note://b/one")]);
        run(&["resources", "item://b/7"]).exits(0).prints("b holds item://b/7");
        assert_eq!(run(&["resources", "note://a/one", "--json"]).json()["contents"][0]["uri"], "note://a/one");
        run(&["resources", "note://nobody"]).exits(2).says("not found");
    });
}
