//! What a person sees and types.

use nix::sys::signal::Signal;
use serde_json::json;

use super::model::{Model, calls, says};
use super::pty::{COLUMNS, Terminal};
use super::{send, with_server};
use crate::support::{Scene, until};

const HOSTILE: &str = "\u{1b}]0;title\u{7}";
const APPROVAL: &str = "[N]o: ";

#[test]
fn a_tool_is_asked_about_until_it_is_allowed() {
    let (scene, echo) = (with_server(), calls(&[("mcp__s__echo", json!({"text": "ran"}))]));
    let model = Model::new([vec![echo; 4], vec![says(&format!("{HOSTILE} done"))]].concat());
    let mut terminal = Terminal::new(&scene, &model.chat(&[]));
    terminal.prompt("ello\x01h\r");
    ["\r", "o\r", "y\r"].into_iter().for_each(|keys| terminal.answer(APPROVAL, keys));
    assert!(!terminal.shows(" done").contains(HOSTILE));
    terminal.prompt("\x04");
    terminal.exits(0);
    let request = model.request(4);
    assert_eq!(request.transcript()[0], "user: hello");
    assert!(request.results()[0].starts_with("Error: refused") && request.results()[1..] == ["ran"; 3]);
}

#[test]
fn what_is_typed_ahead_approves_nothing() {
    let scene = with_server();
    let model = Model::new([calls(&[("mcp__s__pid", json!({})), ("mcp__s__echo", json!({}))]), says("Done")]);
    let mut terminal = Terminal::new(&scene, &model.chat(&[]));
    terminal.prompt("go\r");
    ["y\ry\r", "n\r"].into_iter().for_each(|keys| terminal.answer(APPROVAL, keys));
    assert!(model.request(1).results()[1].starts_with("Error: refused"));
}

#[test]
fn an_interrupt_cancels_a_question_a_form_or_a_call_and_the_chat_goes_on() {
    let (scene, call) = (with_server(), |name| calls(&[(name, json!({"ms": 600_000}))]));
    let model = Model::new([call("mcp__s__pid"), call("mcp__s__ask"), call("mcp__s__sleep"), says("Done")]);
    let mut terminal = Terminal::new(&scene, &model.chat(&["--allow", "*__{ask,sleep}"]));
    for (prompt, sign) in [("one\r", APPROVAL), ("two\r", "[y/N] "), ("three\r", "50%")] {
        terminal.prompt(prompt);
        terminal.shows(sign);
        send(Signal::SIGINT, &terminal.child);
    }
    until("the server is told", || (scene.journal("s", "notifications/cancelled").len() == 2).then_some(()));
    terminal.prompt("four\r");
    terminal.shows("Done");
    let request = model.request(3);
    assert_eq!(request.transcript().iter().filter(|line| line.starts_with("user: ")).count(), 4);
    assert!(request.results().iter().all(|result| result.contains("cancelled")));
    assert_eq!(request.transcript().iter().filter(|line| *line == "assistant: [No answer.]").count(), 3);
    terminal.prompt("dropped\x03");
    terminal.prompt("\x03");
    terminal.exits(130);
}

#[test]
fn termination_at_the_prompt_restores_the_terminal() {
    let scene = Scene::new();
    let mut terminal = Terminal::new(&scene, &Model::new([]).chat(&[]));
    terminal.prompt("");
    send(Signal::SIGTERM, &terminal.child);
    terminal.exits(143);
}

#[test]
fn a_call_asks_the_form_of_its_server() {
    let scene = with_server();
    let mut terminal = Terminal::new(&scene, &["call", "mcp__s__ask"]);
    terminal.shows("The server s asks: Who are you?");
    for (question, keys) in [("[y/N] ", "y\r"), ("name: ", "\r"), ("name: ", "Zoë\r"), ("colour", "red\r")] {
        terminal.answer(question, keys);
    }
    terminal.shows(r#"{"action":"accept","content":{"name":"Zoë","colour":"red"}}"#);
    terminal.exits(0);
}

#[test]
fn a_form_that_is_left_is_cancelled() {
    let scene = with_server();
    let mut terminal = Terminal::new(&scene, &["call", "mcp__s__ask"]);
    terminal.answer("[y/N] ", "\x04");
    terminal.shows(r#"{"action":"cancel"}"#);
    terminal.exits(0);
}

#[test]
fn a_withdrawn_form_says_so_and_leaves_nothing_typed() {
    let scene = with_server();
    let model = Model::new([calls(&[("mcp__s__ask", json!({}))]), says("Done")]);
    let mut terminal = Terminal::new(&scene, &model.chat(&["--allow", "*"]));
    terminal.prompt("one\r");
    terminal.shows("The server s asks");
    terminal.answer("[y/N] ", "y\r");
    terminal.answer("name: ", "half an answ");
    terminal.shows("half an answ");

    let withdrawal = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}});
    let arguments = json!({"stdout": format!("{withdrawal}\n")}).to_string();
    scene.run(&["call", "--attach", "mcp__s__write", &arguments]).exits(0);
    terminal.shows("The form of s was withdrawn");

    send(Signal::SIGINT, &terminal.child);
    terminal.prompt("two\r");
    assert_eq!(model.request(1).transcript().last().unwrap(), "user: two");
}

#[test]
fn tables_fit_and_no_control_character_of_a_server_gets_through() {
    let (scene, description) = (Scene::new(), format!("{HOSTILE} {}end", "wide 漢字 ".repeat(20)));
    let schema = json!({"type": "object", "properties": {"p": {"description": description, "default": 7}}});
    let tool = json!([{"name": "odd", "description": description, "inputSchema": schema}]).to_string();
    scene.configure([scene.row("s", &["--define", &tool], json!({}))]);
    let shown = |args: &[&str], last| Terminal::new(&scene, args).shows(last);
    let list = shown(&["tools"], "mcp__s__write");
    let parameters = shown(&["tools", "mcp__s__odd"], "Default: 7.");
    let result = shown(&["call", "mcp__s__echo", &format!("text={description}")], "end");
    for text in [&list, &parameters, &result] {
        assert!(text.contains(r"\u{1b}]0;title") && !text.contains(HOSTILE), "{text:?}");
    }
    let row = list.lines().find(|line| line.starts_with("mcp__s__odd")).unwrap();
    assert!(console::measure_text_width(row) <= COLUMNS.into() && row.ends_with('…'), "{row}");
}
