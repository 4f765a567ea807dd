//! `--search-model`

use std::fs;
use std::path::PathBuf;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::client::{Client, Era, text};
use super::on_demand::{catalogue, names_for, search};
use super::served::{Served, Transport};
use super::tiny_model;
use crate::remote::site::{Reply, Request, Site, Switch};
use crate::support::{Done, Scene, until};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const COPY: &str = ".cache/cordis-mcp/search/models/some/tiny";

fn wait_for_meaning(client: &mut Client) {
    until("it ranks by meaning", || (search(client, json!({"query": "x"}))["ranking"] == "meaning").then_some(()));
}

fn search_in_shell(scene: &Scene, model: &str) -> Done {
    scene.run(&["tools", "--search", "umbrella", "--limit", "1", "--json", "--search-model", model])
}

#[track_caller]
fn assert_finds_by_meaning(scene: &Scene, model: &str) {
    assert_eq!(search_in_shell(scene, model).exits(0).names(), ["mcp__s__getForecast"]);
}

/// Answers as Hugging Face does for the model `some/tiny`, with these bytes in place of its network.
fn answer_as_hub(request: &Request, reply: &mut Reply, network: &[u8]) {
    let mut send = |body: &[u8]| {
        reply.write(&format!("HTTP/1.1 200 OK\r\nx-repo-commit: {COMMIT}\r\nconnection: close\r\n\r\n"));
        reply.write_bytes(body);
    };
    match request.path().replace(COMMIT, "COMMIT").as_str() {
        "/some/tiny/resolve/main/tokenizer.json" | "/some/tiny/resolve/COMMIT/tokenizer.json" => {
            send(&tiny_model::tokenizer());
        }
        "/some/tiny/resolve/COMMIT/onnx/model.onnx" => {
            let checksum = format!("\"{}\"", hex::encode(Sha256::digest(tiny_model::network())));
            reply.send(302, &[("location", "/storage"), ("x-linked-etag", &checksum)], "");
        }
        "/storage" => send(network),
        _ => reply.send(404, &[], ""),
    }
}

fn scene_with_hub(handle: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> (Scene, Site) {
    let (mut scene, hub) = (catalogue(json!({})), Site::new(handle));
    scene.set_env("HF_ENDPOINT", format!("{}/", hub.origin));
    (scene, hub)
}

fn honest_hub(request: &Request, reply: &mut Reply) {
    answer_as_hub(request, reply, &tiny_model::network());
}

fn vector_file(scene: &Scene) -> PathBuf {
    let mut files = fs::read_dir(scene.path(".cache/cordis-mcp/search/vectors")).unwrap();
    files.next().unwrap().unwrap().path()
}

#[test]
fn a_model_finds_tools_that_share_no_word_with_the_query_and_follows_changes() {
    let scene = catalogue(json!({}));
    tiny_model::write(&scene);
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand", "--search-model", "model"]);
    let mut client = served.connect(Era::Legacy);
    wait_for_meaning(&mut client);
    assert_eq!(names_for(&mut client, "erase one")[0], "s__drop_table");
    let found = names_for(&mut client, "umbrella");
    assert_eq!(found[0], "s__getForecast");

    let in_shell = scene.run(&["tools", "--search", "umbrella", "--json", "--search-model", "model"]).exits(0).names();
    assert_eq!(in_shell, found.iter().map(|name| format!("mcp__{name}")).collect::<Vec<_>>());

    client.call("call_tool", json!({"name": "s__change"}));
    until("the new tool is found", || (names_for(&mut client, "v1_0")[0] == "s__v1_0").then_some(()));
    wait_for_meaning(&mut client);
}

#[test]
fn vectors_are_stored_once_and_again_if_their_file_is_damaged() {
    let scene = catalogue(json!({}));
    tiny_model::write(&scene);
    assert_finds_by_meaning(&scene, "model");
    let file = vector_file(&scene);
    let written = fs::metadata(&file).unwrap();
    assert_finds_by_meaning(&scene, "model");
    assert!(cordis_os::files::is_same_file(&written, &fs::metadata(&file).unwrap()));

    fs::write(&file, vec![0; written.len() as usize]).unwrap();
    assert_finds_by_meaning(&scene, "model");
    assert!(fs::read(&file).unwrap().starts_with(b"cordis-mcp vectors 1\n"));
}

#[test]
fn nothing_is_downloaded_or_stored_without_the_option() {
    let (scene, hub) = scene_with_hub(honest_hub);
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand"]);
    assert_eq!(search(&mut served.connect(Era::Legacy), json!({"query": "weather"}))["ranking"], "words");
    scene.run(&["tools", "--search", "weather"]).exits(0).says("getForecast");
    assert!(hub.requests().is_empty() && !scene.path(".cache/cordis-mcp/search").exists());
}

#[test]
fn several_processes_download_a_model_once_and_a_damaged_copy_is_fetched_from_its_commit() {
    let (scene, hub) = scene_with_hub(honest_hub);
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| assert_finds_by_meaning(&scene, "some/tiny"));
        }
    });
    assert_eq!(hub.seen("/storage").len(), 1);

    fs::write(scene.path(COPY).join("model.onnx"), "damaged").unwrap();
    assert_finds_by_meaning(&scene, "some/tiny");
    assert_eq!(hub.seen("/storage").len(), 2);
    assert_eq!(hub.seen("/some/tiny/resolve/main/tokenizer.json").len(), 1);
}

#[test]
fn a_download_with_another_checksum_is_not_kept() {
    let (scene, _hub) = scene_with_hub(|request, reply| answer_as_hub(request, reply, &tiny_model::network()[..50]));
    search_in_shell(&scene, "some/tiny").exits(2).says("checksum");
    assert!(!scene.path(COPY).join("model.onnx").exists());

    // The default model's checksums are built in.
    let (scene, hub) = scene_with_hub(|_, reply| reply.send(200, &[], "{}"));
    scene.run(&["tools", "--search", "umbrella", "--search-model"]).exits(2).says("checksum");
    assert!(hub.requests().iter().all(|request| !request.path().contains("/main/")));
}

#[test]
fn a_gateway_serves_by_words_until_a_slow_and_failing_download_is_done() {
    let (may_answer, answers) = Switch::pair();
    let has_failed = Switch::default();
    let (scene, _hub) = scene_with_hub(move |request, reply| {
        answers.wait();
        if has_failed.is_on() {
            return honest_hub(request, reply);
        }
        has_failed.set(true);
        reply.send(503, &[], "");
    });
    let mut served = Served::start(&scene, Transport::Stdio, &["--on-demand", "--search-model", "some/tiny"]);
    let mut client = served.connect(Era::Modern);
    assert_eq!(search(&mut client, json!({"query": "weather"}))["ranking"], "words");
    assert_eq!(text(&client.call("call_tool", json!({"name": "s__getForecast"}))), "ran getForecast");
    may_answer.set(true);
    wait_for_meaning(&mut client);
    assert!(served.log().contains("503"));
}

#[test]
fn what_is_no_model_is_refused_with_its_cause() {
    let (mut scene, hub) = scene_with_hub(honest_hub);
    for name in ["./missing", "../up", "a/b/c", "a/b?c", "a/b@", ""] {
        search_in_shell(&scene, name).exits(2).says("neither a folder nor");
    }
    scene.run(&["serve", "--on-demand", "--search-model", "./missing"]).exits(2).says("neither a folder nor");
    scene.run(&["tools", "--search-model"]).exits(2).says("--search");
    assert!(hub.requests().is_empty());
    search_in_shell(&scene, "some/other").exits(2).says("no such public model");

    scene.write("model/tokenizer.json", json!({"model": {"type": "Unigram", "vocab": []}}));
    search_in_shell(&scene, "model").exits(2).says("no ONNX file");
    scene.write("model/model.onnx", "version https://git-lfs.github.com/spec/v1");
    search_in_shell(&scene, "model").exits(2).says("WordPiece");
    fs::write(scene.path("model/tokenizer.json"), tiny_model::tokenizer()).unwrap();
    search_in_shell(&scene, "model").exits(2).says("cannot be loaded");

    scene.set_env("HF_HUB_OFFLINE", 1);
    search_in_shell(&scene, "some/tiny").exits(2).says("HF_HUB_OFFLINE");
}
