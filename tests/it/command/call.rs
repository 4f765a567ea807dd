//! `call`: its arguments, its output and its exit status.

use std::io::Read;

use image::ImageFormat::Png;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::single;
use crate::host::kit::{image_block, mentions, picture, process_state, stored};
use crate::support::{Done, Running, Scene, fixture, until};

fn reply(scene: &Scene, result: impl ToString, options: &[&str]) -> Done {
    scene.run(&[&["call", "mcp__s__reply", &format!("raw={}", result.to_string())], options].concat())
}

#[test]
fn arguments_come_as_json_as_pairs_or_on_standard_input() {
    let scene = single(&[], json!({}));
    scene.run(&["call", "mcp__s__echo", "text=a=b c"]).exits(0).prints("a=b c");
    scene.run(&["call", "mcp__s__echo", r#"{"text": "x=y"}"#]).exits(0).prints("x=y");
    scene.run_with_input(&["call", "mcp__s__echo", "-"], "{\r\n \"text\": \"piped\"\n}\n").exits(0).prints("piped");
    scene.run(&["call", "mcp__s__pid"]).exits(0);
    assert_eq!(scene.journal("s", "tools/call")[3]["message"]["params"]["arguments"], json!({}));
}

#[test]
fn bad_arguments_start_nothing() {
    let scene = single(&[], json!({}));
    for arguments in [&["[1]"][..], &["null"], &["{broken"], &["{} {}"], &["word"], &["a=1", "{}"]] {
        assert_eq!(scene.run(&[&["call", "mcp__s__echo"], arguments].concat()).exits(2).says("arguments").out, "");
    }
    assert!(scene.journal("s", "start").is_empty());
}

#[test]
fn pairs_take_their_types_from_the_schema() {
    let scene = single(&[], json!({"args": []}));
    let sum = scene.run(&["call", "mcp__s__add", "a=2", "b=-0.5", "--json"]).exits(0).json();
    assert_eq!(sum["value"]["structuredContent"]["sum"], 1.5);
    scene.run(&["call", "mcp__s__echo", "text=007"]).exits(0).prints("007");
    scene.run(&["call", "mcp__s__add", "a=two", "b=1"]).exits(2).says("number");
}

#[test]
fn only_the_owner_is_started_and_an_unknown_tool_runs_nothing() {
    let scene = Scene::new();
    let other = scene.row("other", &["--fault", "stillborn"], json!({"failOnStartupError": true}));
    scene.configure([other, scene.row("s", &[], json!({})), scene.row("faulty", &[], json!({"typo": 1}))]);
    scene.run(&["call", "mcp__s__ecko"]).exits(2).says("did you mean mcp__s__echo?");
    scene.run(&["call", "mcp__faulty__echo"]).exits(2).says("typo");
    assert!(scene.journal("s", "tools/call").is_empty());
    scene.run(&["call", "mcp__s__echo", "text=hi"]).exits(0).prints("hi");
    assert!(scene.journal("other", "start").is_empty());
    scene.run(&["call", "mcp__other__echo"]).exits(2).says("no database");
}

#[test]
fn a_call_that_fails_exits_one_and_says_why() {
    let scene = single(&[], json!({"toolCallTimeoutMs": 200}));
    scene.run(&["call", "mcp__s__sleep", "ms:=600000"]).exits(1).says("toolCallTimeoutMs");
    assert_eq!(scene.journal("s", "notifications/cancelled").len(), 1);
    let scene = single(&[], json!({}));
    scene.run(&["call", "mcp__s__refuse", "message=not today"]).exits(1).says("not today").prints("");
    let printed = scene.run(&["call", "mcp__s__exit", "--json"]).exits(1).json();
    assert_eq!((&printed["isError"], &printed["value"]), (&json!(true), &Value::Null));
    single(&["--fault", "stillborn"], json!({})).run(&["call", "mcp__s__echo"]).exits(1).says("78").says("no database");
}

#[test]
fn json_holds_the_projection_and_the_canonical_value() {
    let scene = single(&[], json!({}));
    let raw = r#"{"content":[{"type":"text","text":"quota"}],"z":123456789012345678901234567890,"isError":true}"#;
    reply(&scene, raw, &[]).exits(1).prints("quota");
    let expected = format!(r#"{{"isError":true,"content":[{{"type":"text","text":"quota"}}],"value":{raw}}}"#);
    reply(&scene, raw, &["--json"]).exits(1).prints(&expected);
}

#[test]
fn images_are_saved_only_on_request_and_a_bad_folder_does_not_fail_the_call() {
    let (scene, mut files) = (single(&[], json!({})), [picture(Png, 2, 1), picture(Png, 2, 2)]);
    let result = json!({"content": files.each_ref().map(|file| image_block("image/png", file))});
    let data = result["content"][0]["data"].as_str().unwrap();
    reply(&scene, &result, &[]).exits(0).says("image").hides(data);
    reply(&scene, &result, &["--save-images", "cordis.yml"]).exits(0).says("cannot use").hides(data);
    let content = reply(&scene, &result, &["--json", "--save-images", "new/shots"]).exits(0).json()["content"].take();
    assert!(content[0]["type"] == "image" && content[1]["type"] == "image" && !content.to_string().contains(data));
    files.sort();
    assert_eq!(stored(&scene.path("new/shots")), files);
}

#[test]
fn a_large_result_reaches_a_reader_that_starts_after_the_server_has_gone() {
    let scene = single(&["--fault", "noisy"], json!({}));
    let mut call = Running::spawn(&mut scene.command(&["-v", "call", "mcp__s__large", "bytes:=5000000"]));
    until("the server is gone", || scene.journal("s", "end").pop());
    let mut out = String::new();
    call.stdout.take().unwrap().read_to_string(&mut out).unwrap();
    assert!(out == "x".repeat(5_000_000) + "\n" && call.exit_code() == Some(0));
}

#[test]
fn a_reader_that_leaves_is_no_error_and_a_full_disk_is_one() {
    let scene = single(&[], json!({}));
    let command = || scene.command(&["call", "mcp__s__large", "bytes:=1000000"]);
    let mut call = Running::spawn(&mut command());
    call.stdout.take();
    assert_eq!(call.exit_code(), Some(0));
    let full = Done::from(command().stdout(std::fs::File::create("/dev/full").unwrap()).output().unwrap());
    assert_ne!(full.says("No space left").code, Some(0));
}

#[test]
fn what_a_server_writes_reaches_the_log_bounded_and_without_control_characters() {
    let scene = single(&[], json!({}));
    let flood = json!({"stdout": "\u{1b}[2Jnoise\n", "stderr": "\u{1b}]0;title\u{7}working\r", "times": 20_000});
    let done = scene.run(&["-vv", "call", "mcp__s__write", &flood.to_string()]).exits(0).prints("written");
    assert!(done.says("noise").says("working").hides("\u{1b}").hides("\u{7}").err.len() < 1 << 16);
}

#[test]
fn ctrl_c_cancels_a_call_and_does_not_wait_for_a_mute_server() {
    for (options, event) in [(&[][..], "tools/call"), (&["--fault", "mute"], "start")] {
        let scene = single(options, json!({"startupTimeoutMs": 600_000}));
        let mut call = Running::spawn(&mut scene.command(&["call", "mcp__s__sleep", "ms:=600000"]));
        let pid = until("it is under way", || scene.journal("s", event).pop())["pid"].as_u64().unwrap();
        call.signal(Signal::SIGINT);
        assert_eq!((call.exit_code(), process_state(pid as u32)), (Some(130), None));
        assert_eq!(scene.journal("s", "notifications/cancelled").len(), scene.journal("s", "tools/call").len());
    }
}

#[test]
fn a_server_starts_with_no_descriptor_or_ignored_signal_of_the_host() {
    let script =
        format!("ls /proc/self/fd >seen; grep ^Sig[BI] /proc/self/status >>seen; exec {}", fixture().display());
    let scene = single(&[], json!({"command": "sh", "args": ["-c", script]}));
    let launcher = ["-c", r#"exec "$0" status 7<cordis.yml"#, env!("CARGO_BIN_EXE_cordis-mcp")];
    Done::from(scene.program("sh".as_ref(), &launcher).output().unwrap()).exits(0);
    let seen = std::fs::read_to_string(scene.path("seen")).unwrap();
    // The fourth is the folder that `ls` reads.
    mentions(&seen, "0\n1\n2\n3\nSigBlk:\t0000000000000000\n");
    let ignored = u64::from_str_radix(seen.trim().rsplit('\t').next().unwrap(), 16).unwrap();
    assert!([Signal::SIGPIPE, Signal::SIGTERM].iter().all(|signal| ignored >> (*signal as u32 - 1) & 1 == 0), "{seen}");
}

#[test]
fn a_response_behind_stray_output_is_log_output_and_an_error_without_an_id_fails_at_once() {
    let scene = single(&[], json!({}));
    let write =
        |stdout: &str| scene.run(&["call", "mcp__s__write", &json!({"stdout": stdout, "silent": true}).to_string()]);
    let response =
        |text| format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#);
    write(&format!("working...{}\n{}\n", response("logged"), response("hi"))).exits(0).prints("hi");
    write("{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32600,\"message\":\"unreadable\"}}\n")
        .exits(1)
        .says("unreadable");
}

#[test]
fn a_script_that_cannot_start_is_told_from_a_missing_one() {
    let scene = single(&[], json!({"command": "./run", "cwd": "bin"}));
    // A file that this process has open for writing cannot be run, and a test that forks meanwhile keeps it open.
    let install = || scene.program("install".as_ref(), &["-m755", "bin/draft", "bin/run"]).status().unwrap();
    scene.write("bin/draft", "");
    scene.run(&["call", "mcp__s__echo"]).exits(1).says("No such file");
    for (script, cause) in
        [("#!/gone/python -u\n", "interpreter /gone/python is missing"), ("#!/bin/sh\r\n", "CRLF"), ("exit\n", "#!")]
    {
        scene.write("bin/draft", script);
        assert!(install().success());
        scene.run(&["call", "mcp__s__echo"]).exits(1).says(cause);
    }
}

#[test]
fn an_unknown_tool_may_be_of_a_disabled_row() {
    let scene = Scene::new();
    let mut off = scene.row("off", &[], json!({}));
    off["disabled"] = true.into();
    scene.configure([off, scene.row("s", &[], json!({}))]);
    scene.run(&["call", "mcp__off__echo"]).exits(2).says("disabled row: row-off");
    scene.run(&["call", "mcp__s__ecko"]).exits(2).hides("disabled");
}

#[test]
fn a_result_that_the_validator_cannot_read_is_no_mismatch() {
    let defined = json!([{"name": "typed", "outputSchema": {"type": "object"}}]);
    let scene = single(&["--define", &defined.to_string()], json!({}));
    for value in ["1e999".into(), "[".repeat(150) + &"]".repeat(150)] {
        scene.run(&["call", "mcp__s__typed", &format!(r#"raw={{"structuredContent":{{"v":{value}}}}}"#)]).exits(0);
    }
}

#[test]
fn a_tool_may_be_named_after_its_server_and_only_that_server_starts() {
    let scene = Scene::new();
    let odd = json!([{"name": "odd.name"}]).to_string();
    scene.configure([scene.row("s", &["--define", &odd], json!({})), scene.row("other", &[], json!({}))]);
    for name in ["s.echo", "s__echo"] {
        scene.run(&["call", name, "text=hi"]).exits(0).prints("hi");
    }
    scene.run(&["call", "s.odd.name"]).exits(0).prints("ran odd.name");
    scene.run(&["call", "s.ecko"]).exits(2).says("did you mean mcp__s__echo?");
    scene.run(&["call", "echo"]).exits(2).says("`cordis-mcp tools` lists the names").hides("mcp__");
    assert!(scene.journal("other", "start").is_empty());
}
