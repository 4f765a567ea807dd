//! Which libraries a host loads. They come from tests/abi, a workspace with compiler options of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use cordis_mcp::{Listener, RowState};
use serde_json::{Value, json};

use super::kit::{Live, fails, hello_row, library, mentions};
use super::plugins::greeting;
use crate::support::{Scene, fixture};

#[test]
fn a_plugin_for_abi_1_0_is_loaded_and_called() {
    let scene = Scene::new();
    let live = Live::of(&scene, [json!({"name": library("abi_1_0")})]);
    assert_eq!(live.row("frozen").protocol.unwrap(), "1.0");
    let (steps, seen) = mpsc::channel();
    let listener = Listener::default().on_progress(move |step| steps.send(step.progress).unwrap());
    let output = live.wait(live.call_with("frozen_echo", r#"{"word":1}"#.parse().unwrap(), listener)).unwrap();
    assert_eq!((output.json(), seen.try_recv()), (r#"{"word":1}"#, Ok(1.into())));
    assert_eq!(live.ask("frozen_echo", json!({"word": 2})).unwrap(), r#"{"word":2}"#);
    live.wait(live.refresh());
    fails(live.ask("frozen_echo", json!({})), "word");
    mentions(live.wait(live.command("frozen", "login", Listener::default())).unwrap_err().to_string(), "no command");
}

#[test]
fn what_abi_1_0_lacks_reads_as_absent() {
    let bytes = std::fs::read(library("abi_1_0")).unwrap().leak();
    mentions(cordis_mcp::Builder::new().plugin(&["frozen"], bytes).schema().to_string(), "frozen");
}

fn poster_row(config: Value) -> Value {
    json!({"id": "poster", "name": library("abi_1_1"), "config": config})
}

#[test]
fn a_plugin_for_abi_1_1_sends_a_request_through_the_host() {
    let scene = Scene::new();
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let live = Live::of(&scene, [poster_row(json!({"url": format!("http://{}/here", port.local_addr().unwrap())}))]);
    assert_eq!(live.row("poster").protocol.unwrap(), "1.1");
    live.wait(live.refresh());

    let call = live.begin("poster_post", json!({"word": 1}));
    let (mut stream, _) = port.accept().unwrap();
    let mut request = Vec::new();
    BufReader::new(&stream).read_until(b'}', &mut request).unwrap();
    let request = String::from_utf8(request).unwrap();
    for part in ["POST /here ", "x-asked: by the poster", r#"{"word":1}"#] {
        mentions(&request, part);
    }
    stream.write_all(b"HTTP/1.1 201 Created\r\nx-answered: gladly\r\ncontent-length: 2\r\n\r\n42").unwrap();
    assert_eq!(live.end(call).unwrap(), r#"[201,"gladly",true,42]"#);
}

#[test]
fn a_plugin_for_abi_1_1_runs_a_command_and_gives_its_schema() {
    let scene = Scene::new();
    let live = Live::of(&scene, [poster_row(json!({"url": "unused"}))]);
    let (steps, seen) = mpsc::channel();
    let listener = Listener::default().on_progress(move |step| steps.send(step.progress).unwrap());
    assert_eq!(live.wait(live.command("poster", "greet", listener)).unwrap(), r#"ran greet for {"url":"unused"}"#);
    assert_eq!(seen.try_recv(), Ok(1.into()));

    let bytes = std::fs::read(library("abi_1_1")).unwrap().leak();
    mentions(cordis_mcp::Builder::new().plugin(&["poster"], bytes).schema().to_string(), "Where the poster posts");
}

#[test]
fn a_plugin_for_abi_1_1_limits_how_long_the_host_holds_a_call() {
    let scene = Scene::new();
    let live = Live::of(&scene, [poster_row(json!({"url": "unused"}))]);
    live.edit(&scene, [poster_row(json!({}))]);
    fails(live.ask("poster_post", json!({})), "within limitMs (50 ms)");
}

/// Through the command, as only a new process has loaded nothing yet.
#[test]
fn plugins_for_all_abis_load_in_any_order() {
    let scene = Scene::new();
    let mut rows = [
        json!({"name": library("abi_1_0")}),
        poster_row(json!({"url": "unused"})),
        hello_row(library("hello"), "greet"),
    ];
    for _ in 0..2 {
        for _ in 0..rows.len() {
            scene.configure(rows.clone());
            scene.run(&["status"]).exits(0);
            rows.rotate_left(1);
        }
        rows.reverse();
    }
}

#[test]
fn a_library_that_the_program_offers_as_bytes_is_checked_too() {
    let scene = Scene::new();
    let bytes = std::fs::read(library("reshaped")).unwrap().leak();
    let config = scene.configure([json!({"name": "offered"})]);
    let live = Live::settled(cordis_mcp::builder().plugin(&["offered"], bytes).config(config));
    mentions(live.faults().remove(0).message, "types do not match");
}

#[test]
fn a_plugin_built_with_other_compiler_options_is_loaded_and_called() {
    let scene = Scene::new();
    let live = Live::of(&scene, [hello_row(library("howdy"), "greet")]);
    assert_eq!(greeting(&live), "Howdy, Ada!");
    fails(live.ask("greet", json!({"name": ""})), "nobody to greet");
}

#[test]
fn what_is_no_plugin_or_has_another_abi_is_refused_in_a_line() {
    let scene = Scene::new();
    for (file, cause) in [
        (scene.write("text.so", "not a library"), "not a plugin library"),
        (scene.path("missing.so"), "cannot be read"),
        (scene.path(""), "not a regular file"),
        (fixture().into(), "no `export_plugin!`"),
        (library("no_plugin"), "no `export_plugin!`"),
        (library("later_minor"), "ABI 1.999.0, and this host has 1."),
        (library("later_major"), "ABI 2.0.0, and this host has 1."),
        (library("reshaped"), "types do not match"),
    ] {
        let live = Live::of(&scene, [json!({"id": "odd", "name": file}), hello_row(library("hello"), "greet")]);
        let fault = live.faults().remove(0).message.replace(file.to_str().unwrap(), "");
        assert!(fault.contains(cause) && fault.len() < 160 && !fault.contains('\n'), "{fault}");
        assert_eq!((live.row("odd").state, greeting(&live).as_str()), (RowState::Invalid, "Hello, Ada!"));
    }
}
