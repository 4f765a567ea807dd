//! What a child writes, and what is left of it.

use std::fs;
use std::time::Instant;

use cordis_mcp::{Listener, RowState};
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::kit::{Live, calls_of, eager, eventually, fails, is_running, mentions, process_state};
use crate::support::{Scene, fixture, until};

/// Runs `provoke` while another call is in flight, which must not notice.
fn beside_another_call(config: Value, provoke: impl FnOnce(&Live)) {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], config);
    let bystander = live.begin("mcp__s__write", json!({"silent": true}));
    let id = until("the call arrives", || scene.journal("s", "tools/call").pop())["message"]["id"].clone();
    provoke(&live);
    let answer = json!({"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": "unharmed"}]}});
    live.ask("mcp__s__write", json!({"stdout": format!("{answer}\n")})).unwrap();
    assert_eq!((live.end(bystander).unwrap().as_str(), scene.journal("s", "start").len()), ("unharmed", 1));
}

#[test]
fn noise_on_stdout_is_skipped() {
    let scene = Scene::new();
    let live = Live::single(&scene, &["--fault", "noisy"], json!({}));
    assert_eq!(live.ask("mcp__s__echo", json!({"text": "hi"})).unwrap(), "hi");
    let strays = "{\"jsonrpc\":\"2.0\",\"id\":987654,\"result\":{}}\r\n[]\nnull\n{\"broken\n";
    assert_eq!(live.ask("mcp__s__write", json!({"stdout": strays, "times": 100})).unwrap(), "written");
}

#[test]
fn a_response_that_a_log_quotes_is_not_the_answer() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"maxMessageBytes": 10_000}));
    let result = json!({"content": [{"type": "text", "text": "quoted"}]});
    let response = format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{result}}}"#);
    let logs = [
        format!("upstream said: {response}"),
        format!("[upstream]{response}"),
        format!("{response} came from upstream"),
        format!("\u{1b}[2m{response}\u{1b}[0m"),
        format!(r#"{{"level":"debug","received":{response}}}"#),
        format!(r#"{{"level":20,"jsonrpc":"2.0","id":$ID,"result":{result}}}"#),
        format!(r#"{{"id":$ID,"result":{result}}}"#),
        format!("{:#}", json!({"jsonrpc": "2.0", "id": "$ID", "result": result})),
        format!(r#"DEBUG {{"result":"{}","jsonrpc":"2.0","id":$ID}}"#, "x".repeat(20_000)),
    ];
    for log in logs {
        assert_eq!(live.ask("mcp__s__write", json!({"stdout": format!("{log}\n")})).as_deref(), Ok("written"), "{log}");
    }
}

#[test]
fn commands_to_the_terminal_before_a_response_are_skipped() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let commands = "\u{1b}]1337;RemoteHost=me@here\u{7}\u{1b}]0;title\u{7}";
    assert_eq!(live.ask("mcp__s__write", json!({"stdout": commands})).as_deref(), Ok("written"));
}

#[test]
fn calls_that_expire_in_the_queue_are_not_sent() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"maxConcurrentCalls": 1, "toolCallTimeoutMs": 1000}));
    let silent = || live.call("mcp__s__write", r#"{"silent":true}"#.parse().unwrap());
    let (mut calls, began) = (Box::pin(join_all((0..10).map(|_| silent()))), Instant::now());
    assert!(calls.as_mut().now_or_never().is_none());
    // On a machine that stalls, the later ones do get time to run.
    let began_together = began.elapsed().as_millis() < 40;
    assert!(live.wait(calls).iter().all(Result::is_err));
    live.pid("s");
    assert!(calls_of(&scene, "s", "write") == 1 || !began_together);
}

#[test]
fn the_cause_of_a_crash_is_told_from_above_a_stack_trace_or_from_stdout() {
    let scene = Scene::new();
    for script in [
        "echo no database >&2; for n in $(seq 30); do echo '    at frame' >&2; done; exit 1",
        "seq 30; echo no database; exit 1",
    ] {
        let live = Live::single(&scene, &[], json!({"command": "sh", "args": ["-c", script]}));
        mentions(live.row("row-s").error.unwrap(), "no database");
    }
}

#[test]
fn a_form_that_its_server_withdraws_is_taken_back_and_not_answered() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let (show, mut shown) = tokio::sync::mpsc::unbounded_channel();
    let listener = Listener::default().on_question(move |_| {
        let (form, mut is_open) = tokio::sync::mpsc::channel::<Value>(1);
        show.send(form).unwrap();
        async move { is_open.recv().await }
    });
    let withdrawal = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 0}});
    live.wait(async {
        let withdraw = async {
            let form = shown.recv().await.unwrap();
            live.begin("mcp__s__write", json!({"stdout": format!("{withdrawal}\n")})).await.unwrap().unwrap();
            form.closed().await;
        };
        tokio::select! {
            outcome = live.call_with("mcp__s__ask", Default::default(), listener) => panic!("{outcome:?}"),
            () = withdraw => {}
        }
    });
    live.pid("s");
    assert!(scene.journal("s", "response").is_empty());
}

#[test]
fn a_form_is_withdrawn_when_its_call_ends() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let asked = std::sync::Arc::new(tokio::sync::Notify::new());
    let shown = std::sync::Arc::clone(&asked);
    let listener = Listener::default().on_question(move |_| {
        shown.notify_one();
        std::future::pending()
    });
    live.wait(async {
        tokio::select! {
            outcome = live.call_with("mcp__s__ask", Default::default(), listener) => panic!("{outcome:?}"),
            () = asked.notified() => {}
        }
    });
    let answer = until("the server hears of it", || scene.journal("s", "response").pop());
    assert_eq!(answer["message"]["result"], json!({"action": "cancel"}));
}

#[test]
fn an_oversize_response_fails_only_its_own_call() {
    beside_another_call(json!({"maxMessageBytes": 10_000}), |live| {
        for bytes in [10_000, 3_000_000] {
            fails(live.ask("mcp__s__large", json!({"bytes": bytes})), "maxMessageBytes");
        }
        let id_first = format!("{{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{{\"x\":\"{}\"}}}}\n", "x".repeat(500_000));
        fails(live.ask("mcp__s__write", json!({"stdout": id_first, "silent": true})), "maxMessageBytes");
        assert_eq!(live.ask("mcp__s__large", json!({"bytes": 9_000})).unwrap().len(), 9_000);
    });
}

#[test]
fn an_oversize_message_for_nobody_fails_no_call() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"maxMessageBytes": 10_000}));
    let filler = "x".repeat(500_000);
    for message in [
        json!({"result": {"x": filler}, "jsonrpc": "2.0", "id": 987_654}),
        json!({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": filler}}),
    ] {
        assert_eq!(live.ask("mcp__s__write", json!({"stdout": format!("{message}\n")})).unwrap(), "written");
    }
}

#[test]
fn a_line_that_never_ends_fails_its_call_and_later_calls_work() {
    for start in ["x", r#"{"result":"#] {
        let scene = Scene::new();
        let mut config = eager();
        config["maxMessageBytes"] = 10_000.into();
        let live = Live::single(&scene, &[], config);
        fails(live.ask("mcp__s__write", json!({"stdout": start, "times": 50_000, "silent": true})), "maxMessageBytes");
        live.pid("s");
    }
}

#[test]
fn an_unreadable_response_fails_only_its_own_call() {
    beside_another_call(json!({}), |live| {
        for raw in [r#"{"content":[}"#, r#"{"n":NaN}"#, "7"] {
            assert!(live.ask("mcp__s__reply", json!({"raw": raw})).is_err(), "{raw}");
        }
        let cut_off = "{\"jsonrpc\":\"2.0\",\"id\":$ID,\"result\":{\"content\":[{\"ty\n";
        fails(live.ask("mcp__s__write", json!({"stdout": cut_off, "silent": true})), "not valid");
        fails(live.ask("mcp__s__refuse", json!({"message": "not today"})), "not today");
    });
}

#[test]
fn a_flood_on_stderr_blocks_nothing_and_only_its_end_is_kept() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    for flood in ["working\r", "xxxxxxxx"] {
        live.ask("mcp__s__write", json!({"stderr": flood, "times": 200_000})).unwrap();
    }
    let error = live.ask("mcp__s__exit", json!({"stderr": "\n\u{1b}[31mthe end"})).unwrap_err();
    assert!(error.ends_with("the end") && error.len() < 5_000 && !error.contains('\u{1b}'), "{error}");
}

#[test]
fn requests_of_the_server_are_answered() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let requests = [(json!(0), "ping"), (json!("b"), "made/up"), (json!(-3), "sampling/createMessage")];
    let lines =
        requests.each_ref().map(|(id, method)| format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method})));
    live.ask("mcp__s__write", json!({"stdout": lines.concat()})).unwrap();
    let [ping, others @ ..] = requests.map(|(id, _)| {
        let answer = || scene.journal("s", "response").into_iter().find(|entry| entry["message"]["id"] == id);
        until("it is answered", answer)["message"].clone()
    });
    assert_eq!(ping["result"], json!({}));
    others.iter().for_each(|answer| assert_eq!(answer["error"]["code"], -32601));
}

#[test]
fn large_requests_and_responses_cross_without_deadlock() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let texts = ["a", "b", "é", "\n"].map(|filler| filler.repeat(400_000) + "end");
    let calls = texts.each_ref().map(|text| live.begin("mcp__s__echo", json!({"text": text})));
    assert!(calls.into_iter().zip(texts).all(|(call, text)| live.end(call) == Ok(text)));
}

#[test]
fn the_command_is_found_on_the_path_of_the_child_and_runs_in_its_cwd() {
    let scene = Scene::new();
    fs::create_dir_all(scene.path("work/bin")).unwrap();
    std::os::unix::fs::symlink(fixture(), scene.path("work/bin/only-here")).unwrap();
    for command in ["only-here", "bin/only-here"] {
        let args = ["scripted", "--journal", "$HOME; *"];
        let config = json!({"command": command, "args": args, "cwd": scene.path("work"), "env": {"PATH": "bin"}});
        assert_eq!(Live::single(&scene, &[], config).row("row-s").state, RowState::Ready);
        fs::remove_file(scene.path("work/$HOME; *")).unwrap();
    }
}

#[test]
fn a_child_that_cannot_work_says_why() {
    let scene = Scene::new();
    for (config, cause) in [
        (json!({"command": "no-such-server"}), "not on the PATH"),
        (json!({"command": "npx -y server"}), "`args`"),
        (json!({"command": scene.write("plain.txt", "")}), "ermission denied"),
        (json!({"cwd": scene.path("nowhere")}), "nowhere is not a folder"),
        (json!({"command": "sh", "args": ["-c", "kill -KILL $$"]}), "SIGKILL"),
        (json!({"command": "sh", "args": ["-c", "exec cat >/dev/null"]}), "closed its standard output"),
    ] {
        mentions(Live::single(&scene, &[], config).row("row-s").error.unwrap(), cause);
    }
}

#[test]
fn a_server_gets_time_to_save_and_a_stubborn_one_is_killed() {
    let scene = Scene::new();
    let live =
        Live::of(&scene, ["slow-to-close", "stubborn"].map(|fault| scene.row(fault, &["--fault", fault], json!({}))));
    let pids = ["slow-to-close", "stubborn"].map(|server| live.pid(server));
    drop(live);
    assert_eq!(pids.map(process_state), [None, None]);
    assert_eq!([scene.journal("slow-to-close", "end").len(), scene.journal("stubborn", "end").len()], [1, 0]);
}

#[test]
fn what_a_server_spawned_is_gone_before_its_successor_starts() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], eager());
    let descendants = [false, true].map(|group| {
        live.ask("mcp__s__spawn", json!({"script": "exec sleep 600", "group": group})).unwrap().parse().unwrap()
    });
    assert!(descendants.into_iter().all(is_running));
    live.crash("s");
    eventually("it starts again", || scene.journal("s", "start").len() == 2);
    assert!(!descendants.into_iter().any(is_running) && calls_of(&scene, "s", "spawn") == 2);
}

#[test]
fn an_error_without_an_id_after_a_cancellation_fails_no_other_call() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let given_up = live.begin("mcp__s__sleep", json!({"ms": 60_000}));
    eventually("the call arrives", || !scene.journal("s", "tools/call").is_empty());
    given_up.abort();
    eventually("it is cancelled", || !scene.journal("s", "notifications/cancelled").is_empty());
    let complaint = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "Invalid Request"}});
    let write = || live.ask("mcp__s__write", json!({"stdout": format!("{complaint}\n")}));
    assert_eq!(write().as_deref(), Ok("written"));
    fails(write(), "Invalid Request");
}
