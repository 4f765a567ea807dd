//! The docs hold: their commands print what they show, their configs load, and their links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::host::kit::library;
use crate::support::{Done, Scene, artifact, cargo, fixture, root};

fn pages() -> Vec<PathBuf> {
    let in_docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    in_docs.chain(["README.md", "examples/mcp-memory/README.md"].map(|page| root().join(page))).collect()
}

/// The fenced blocks of one language.
fn blocks(page: &Path, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(String::from)
        .collect()
}

#[test]
fn the_readme_commands_print_what_it_shows() {
    fixture();
    let sessions = blocks(&root().join("README.md"), "console").concat();
    let commands: Vec<_> = sessions.split("$ ").skip(1).map(|step| step.split_once('\n').unwrap()).collect();
    assert!(commands.len() >= 2);
    for (command, shown) in commands {
        // Not through cargo, which would link the executable anew while other tests run it.
        let arguments = command.strip_prefix("cargo run -q -- ").unwrap();
        let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_cordis-mcp"));
        for (name, _) in cargo().get_envs() {
            run.env_remove(name);
        }
        Done::from(run.args(arguments.split(' ')).current_dir(root()).output().unwrap())
            .exits(0)
            .prints(shown.trim_end());
    }
}

#[test]
fn every_config_in_the_docs_loads() {
    let mut loaded = 0;
    for (page, yaml) in pages().iter().flat_map(|page| blocks(page, "yaml").into_iter().map(move |yaml| (page, yaml))) {
        let mut scene = Scene::new();
        for variable in yaml.split("process.env.").skip(1) {
            scene.set_env(variable.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap(), "value");
        }
        // The files that a config names.
        for word in yaml.split_whitespace().filter(|word| word.starts_with("./") && word.ends_with(".yml")) {
            scene.write(word, "[]");
        }

        scene.write("shown.yml", &yaml);
        // `logout` of no row checks all rows and starts none, as their servers are not here.
        let option = if yaml.starts_with("# overlay") { "--patch" } else { "--config" };
        let done = scene.run(&[option, "shown.yml", "logout", "no-such-row"]);
        assert!(done.err.contains("no row is called"), "{}: {done:?}", page.display());
        // The library of the plugin tutorial is the reader's to build.
        let is_fault =
            |line: &str| line.starts_with("error: shown.yml") && !line.contains("libcounter.so cannot be read");
        assert!(!done.err.lines().any(is_fault), "{}: {done:?}", page.display());
        loaded += 1;
    }
    assert!(loaded >= 5);
}

#[test]
fn every_link_leads_to_a_file() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(page.with_file_name(target).exists(), "{} links to {target}", page.display());
        }
    }
}

#[test]
fn the_released_embedding_program_compiles_and_runs() {
    let program = artifact(cargo().args(["build", "--locked", "--example", "released_embedding"]));
    let scene = Scene::new();
    scene.configure([scene.row("demo", &[], json!({"args": []}))]);
    Done::from(scene.program(&program, &[]).output().unwrap()).exits(0).prints(r#"{"sum":5.0}"#);
}

#[test]
fn the_released_plugin_compiles_and_runs() {
    let scene = Scene::new();
    scene.configure([json!({"id": "counter", "name": library("counter"), "config": {"start": 10}})]);
    scene.run(&["call", "counter_next"]).exits(0).prints("count 10");
}
