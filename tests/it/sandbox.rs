//! A row with `sandbox`, through the command. `crates/os` tries each single guarantee, also for older kernels.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::host::kit::{eventually, is_running};
use crate::support::rows::env_of;
use crate::support::{Done, Running, Scene, SharedScene, fixture, until};

/// A row `s` that may write `out` on top of `sandbox`. `config` adds fields.
fn row(mut sandbox: Value, config: Value) -> Value {
    let more = sandbox["write"].as_array().cloned().unwrap_or_default();
    sandbox["write"] = more.into_iter().chain([json!("~/out/")]).collect();
    let mut fields = json!({"serverName": "s", "transport": "stdio", "command": fixture(), "args": ["scripted"]});
    fields["sandbox"] = sandbox;
    fields.as_object_mut().unwrap().extend(config.as_object().cloned().unwrap());
    json!({"id": "row-s", "name": "mcp-client", "config": fields})
}

fn serve(scene: &Scene, sandbox: Value) -> Running {
    scene.configure([row(sandbox, json!({}))]);
    Running::serve(scene, &[])
}

/// Whether a shell script succeeds as a child of the running server.
#[track_caller]
fn succeeds(scene: &Scene, script: &str) -> bool {
    let status = scene.path("out/status");
    let _ = fs::remove_file(&status);
    let arguments = json!({"script": format!("({script}) >&2; echo $? >out/status")});
    scene.run(&["call", "--attach", "mcp__s__spawn", &arguments.to_string()]).exits(0);
    until("the script ends", || fs::read_to_string(&status).ok().filter(|text| text.ends_with('\n'))) == "0\n"
}

#[test]
fn a_server_and_its_children_use_only_what_the_row_names() {
    let scene = Scene::new();
    for file in ["notes/one", "diary", "2024"] {
        scene.write(file, "text");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("bash -c ': >/dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let host = serve(&scene, json!({"read": ["notes", 2024]}));
    assert!(succeeds(&scene, "cat notes/one 2024 /etc/passwd && echo made >out/new && mktemp"));
    for refused in ["cat diary", "ls", "echo x >notes/one", "echo x >new", &connect] {
        assert!(!succeeds(&scene, refused), "{refused}");
    }
    assert!(!succeeds(&scene, &format!("kill -s CONT {}", host.id())));

    let scene = Scene::new();
    let _host = serve(&scene, json!({"network": true}));
    assert!(succeeds(&scene, &connect));
}

#[test]
fn our_own_files_and_sockets_stay_protected_in_an_allowed_home_folder() {
    let scene = Scene::new();
    let command = env!("CARGO_BIN_EXE_cordis-mcp");
    let own = [".config/cordis-mcp/file", ".local/state/cordis-mcp/file", ".cache/cordis-mcp/file"];
    for file in own.into_iter().chain([".config/other"]) {
        scene.write(file, "text");
    }
    let _host = serve(&scene, json!({"read": [command], "write": ["~"]}));
    assert!(succeeds(&scene, &format!("cat .config/other cordis.yml && echo x >new && {command} --version")));
    for file in own {
        assert!(!succeeds(&scene, &format!("cat {file} || echo x >{file}")), "{file}");
    }
    let attach = format!("{command} call --attach mcp__s__pid");
    for refused in ["mv .local moved", "echo >>cordis.yml", "rm cordis.yml", "umount .cache/cordis-mcp", &attach] {
        assert!(!succeeds(&scene, refused), "{refused}");
    }
}

#[test]
fn a_server_that_may_write_its_project_cannot_remove_the_pins_there() {
    let scene = Scene::new();
    scene.write("shop/cordis.yml", json!([row(json!({"write": ["."]}), json!({}))]));
    let run = |args: &[&str]| Done::from(scene.command(args).current_dir(scene.path("shop")).output().unwrap());
    run(&["trust"]).exits(0);
    run(&["pin"]).exits(0);
    let mut serve = scene.command(&["serve"]);
    let _host = Running::spawn(serve.current_dir(scene.path("shop")));
    let arguments = json!({"script": "rm cordis.lock; echo >tried"}).to_string();
    until("the host runs the script", || {
        (run(&["call", "--attach", "mcp__s__spawn", &arguments]).code == Some(0)).then_some(())
    });
    until("it has tried", || scene.path("shop/tried").exists().then_some(()));
    assert!(scene.path("shop/cordis.lock").exists());
}

#[test]
fn a_shared_server_is_confined_and_never_serves_a_row_without_the_sandbox() {
    let mut scene = SharedScene::new();
    let state = scene.path("elsewhere");
    scene.set_env("XDG_STATE_HOME", state.display());
    scene.write("elsewhere/cordis-mcp/file", "text");
    scene.write("elsewhere/other", "text");
    let confined = row(json!({"read": [state]}), json!({"scope": "user"}));
    let mut free = confined.clone();
    free["config"].as_object_mut().unwrap().remove("sandbox");
    scene.write("free.yml", json!([free]));
    scene.configure([confined]);

    let pid = |config| scene.run(&["-c", config, "call", "mcp__s__pid"]).exits(0).out;
    assert_ne!(pid("free.yml"), pid("cordis.yml"));
    assert_eq!(pid("cordis.yml"), pid("cordis.yml"));
    assert_eq!(env_of(&scene, "s").get("CORDIS_MCP_PROTECTED"), None);
    let _host = Running::serve(&scene, &[]);
    assert!(succeeds(&scene, "cat elsewhere/other"));
    assert!(!succeeds(&scene, "cat free.yml") && !succeeds(&scene, "cat elsewhere/cordis-mcp/file"));
}

#[test]
fn no_process_and_no_temporary_file_is_left_however_the_host_ends() {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let scene = Scene::new();
        scene.write("out/daemon.sh", r#"trap '' TERM; echo $$ >out/pid; exec sleep 600"#);
        let host = serve(&scene, json!({}));
        let litter = r#"echo "$TMPDIR" >out/tmp; mkdir "$TMPDIR/a"; : >"$TMPDIR/a/b"; chmod 0 "$TMPDIR/a""#;
        assert!(succeeds(&scene, &format!("{litter}; (env -i setsid sh out/daemon.sh >/dev/null 2>&1 &)")));
        let line = |name| fs::read_to_string(scene.path(name)).ok()?.strip_suffix('\n').map(String::from);
        let daemon = until("it runs", || line("out/pid")?.parse().ok());
        let temporary = PathBuf::from(line("out/tmp").unwrap());
        assert_eq!(temporary.metadata().unwrap().permissions().mode() & 0o777, 0o700);

        host.signal(signal);
        eventually("the daemon is gone", || !is_running(daemon));
        eventually("the temporary folder is gone", || !temporary.exists());
    }
}

#[test]
fn git_runs_although_it_cannot_read_the_users_settings() {
    let scene = Scene::new();
    scene.write(".gitconfig", "[user]\nname = Me\n");
    scene.configure([row(json!({}), json!({}))]);
    assert_eq!(env_of(&scene, "s")["GIT_CONFIG_GLOBAL"], "/dev/null");
    scene.configure([row(json!({"read": ["~/.gitconfig"]}), json!({}))]);
    assert_eq!(env_of(&scene, "s").get("GIT_CONFIG_GLOBAL"), None);
}

#[test]
fn a_failure_says_what_the_sandbox_allows() {
    let scene = Scene::new();
    scene.write("server.sh", "exit 0");
    scene.write("notes/one", "");
    let config = json!({"command": "sh", "args": ["server.sh"], "reconnect": {"enabled": false}});
    scene.configure([row(json!({"read": ["notes"]}), config.clone())]);
    scene.run(&["status"]).exits(1).says("Permission denied").says("read: notes; write: ~/out/; network: false");
    scene.configure([row(json!({"read": ["misspelt"]}), config)]);
    scene.run(&["status"]).exits(1).says("misspelt, which cannot be opened");
}

#[test]
fn a_sandbox_that_cannot_be_meant_is_a_fault_of_the_config() {
    let remote = json!({"transport": "streamable-http", "url": "http://localhost/", "command": null, "args": null});
    let faults = [
        (remote, "applies only to the stdio transport"),
        (json!({"sandbox": null}), "has no value"),
        (json!({"sandbox": true}), "must be a mapping"),
        (json!({"sandbox": []}), "must be a mapping"),
        (json!({"sandbox": {"reads": []}}), "unknown field"),
        (json!({"sandbox": {"read": [""]}}), "must be the path"),
        (json!({"sandbox": {"network": "no"}}), "must be true or false"),
    ];
    for (config, words) in faults {
        let scene = Scene::new();
        scene.configure([row(json!({}), config)]);
        scene.run(&["status"]).says("sandbox").says(words);
    }
}

#[test]
fn add_writes_a_row_that_reads_its_script_and_no_more() {
    let scene = Scene::new();
    scene.write("server.sh", r#"cat diary >out/copy; exec "$1" scripted"#);
    scene.write("diary", "dear diary");
    scene.write("out/copy", "old");
    let program = fixture().to_str().unwrap();
    let add = ["add", "--sandbox", "--read", program, "--write", "out", "s", "--", "sh", "server.sh", program];
    scene.run(&add).exits(0).says("network:  no");
    scene.run(&["call", "mcp__s__pid"]).exits(0);
    assert_eq!(fs::read_to_string(scene.path("out/copy")).unwrap(), "");

    scene.run(&["add", "--sandbox", "--read", "missing", "t", "--", "sh"]).exits(2).says("missing does not exist");
    scene.run(&["add", "--write", "out", "t", "--", "sh"]).exits(2).says("--sandbox");
    scene.run(&["add", "--sandbox", "t", "http://localhost/"]).exits(2).says("--sandbox");
}

#[test]
fn add_gives_npx_and_uvx_the_network_and_a_cache_of_their_own() {
    for (launcher, variable) in [("npx", "npm_config_cache"), ("uvx", "UV_CACHE_DIR")] {
        let scene = Scene::new();
        let script = format!("#!/bin/sh\nmkdir \"${variable}\" && ! mkdir ~/.npm && exec \"$1\" scripted\n");
        let file = scene.write(launcher, script);
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        let program = fixture().to_str().unwrap();
        let add = ["add", "--sandbox", "--read", program, "s", "--", file.to_str().unwrap(), program];
        scene.run(&add).exits(0).says("network:  yes");
        let cache = PathBuf::from(env_of(&scene, "s")[variable].as_str().unwrap());
        assert!(cache.starts_with(scene.path(".local/share/cordis-mcp/sandboxes")) && cache.is_dir());
    }
}
