//! Legacy sessions, and what is and is not sent again.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::mcp::{self, LEGACY, except, legacy};
use super::served::Served;
use super::site::{Reply, Site, Switch};
use super::{ECHO, scene_at};
use crate::support::until;

#[test]
fn headers_session_and_version_are_sent_and_the_session_is_deleted() {
    let site = Site::new(legacy);
    let headers = json!({"Authorization": "Bearer t0ps3cret", "Accept": "text/html", "Accept-Encoding": "gzip"});
    scene_at(&site.url(), json!({"headers": headers})).run(&ECHO).exits(0).prints("hi");
    let call = &site.seen("tools/call")[0];
    assert_eq!(
        ["authorization", "mcp-protocol-version", "accept", "accept-encoding"].map(|name| call.header(name)),
        [Some("Bearer t0ps3cret"), Some(LEGACY), Some("application/json, text/event-stream"), Some("identity")]
    );
    let deleted = site.seen("DELETE");
    assert_eq!(deleted.iter().map(|request| request.header("mcp-session-id")).collect::<Vec<_>>(), [Some("one")]);
}

#[test]
fn connections_are_kept_alive() {
    let site = Site::new(legacy);
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    (0..20).for_each(|_| host.works());
    let connections: HashSet<_> = site.seen("tools/call").iter().map(|request| request.connection).collect();
    assert!(connections.len() < 10, "{connections:?}");
}

#[test]
fn a_forgotten_session_is_renewed_once_for_all_calls_however_it_is_refused() {
    let refusals = [
        (404, Value::Null),
        (400, mcp::error(&Value::Null, -32000, "Bad Request: No valid session ID provided")),
        (400, mcp::error(&json!("server-error"), -32600, "Bad Request")),
        (401, mcp::error(&Value::Null, -32001, "Session expired")),
        (200, mcp::error(&Value::Null, -32001, "Unknown session")),
        (200, mcp::error(&Value::Null, -32602, "Received request before initialization was complete")),
        (403, Value::Null),
        (404, mcp::error(&Value::Null, -32601, "Session not found")),
        (422, json!("Unexpected message")),
    ];
    for (status, body) in refusals {
        let (restart, restarted) = Switch::pair();
        let site = Site::new(move |request, reply| match (restarted.is_on(), request.header("mcp-session-id")) {
            (true, Some("one")) => reply.json(status, &body),
            (true, _) => mcp::with_session("two", request, reply),
            (false, _) => legacy(request, reply),
        });
        let scene = scene_at(&site.url(), json!({}));
        let mut host = Served::start(&scene);
        restart.set(true);
        for (value, call) in ["0", "1", "2", "3"].map(|value| (value, host.begin(value))) {
            assert_eq!(host.outcome(call).as_deref(), Ok(value), "after {status}");
        }
        let ran = site.seen("tools/call").iter().filter(|call| call.header("mcp-session-id") == Some("two")).count();
        assert_eq!((ran, site.seen("initialize").len()), (4, 2));
    }
}

#[test]
fn a_call_that_every_session_refuses_is_sent_twice_only() {
    let site = except(legacy, "tools/call", |_, reply| reply.send(404, &[], ""));
    scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("404");
    assert_eq!(site.seen("tools/call").len(), 2);
}

#[test]
fn a_call_that_may_have_run_is_never_sent_again() {
    let sites = [
        except(legacy, "tools/call", |_, _| {}),
        except(legacy, "tools/call", |_, reply| reply.send(500, &[], "the session store is down")),
        except(legacy, "tools/call", |_, reply| reply.json(404, &json!({"detail": "Customer not found"}))),
        except(legacy, "tools/call", |_, reply| reply.send(408, &[], "timed out in session one")),
        except(legacy, "tools/call", |_, reply| reply.json(400, &json!({"detail": "Saved, but the session is over"}))),
        except(mcp::modern, "tools/call", |_, reply| reply.json(400, &json!({"detail": "Saved, but no session"}))),
        except(legacy, "tools/call", |request, reply| reply.json(200, &mcp::result(request, Value::Null))),
        except(legacy, "tools/call", |_, reply| reply.json(404, &mcp::error(&Value::Null, 1, "Customer not found"))),
        except(legacy, "tools/call", |_, reply| reply.json(400, &mcp::error(&Value::Null, 1, "Invalid session name"))),
        except(legacy, "tools/call", |_, reply| reply.send(303, &[("location", "/mcp")], "")),
        except(legacy, "tools/call", |_, reply| reply.send(302, &[("location", "/mcp")], "")),
        except(legacy, "tools/call", |_, reply| reply.send(202, &[], "")),
        except(legacy, "tools/call", |_, reply| reply.json(400, &mcp::error(&Value::Null, 1, "cannot serialise"))),
        except(legacy, "tools/call", |request, reply| {
            reply.json(404, &mcp::error(&request.message["id"], 1, "no such file"))
        }),
        except(legacy, "tools/call", |request, reply| {
            reply.json(400, &mcp::error(&request.message["id"], 1, "the browser session crashed"))
        }),
        except(legacy, "tools/call", |_, reply| {
            reply.stream();
            reply.event(&json!({"jsonrpc": "2.0", "id": 999, "result": {}}));
            reply.linger();
        }),
        except(legacy, "tools/call", |_, reply| {
            reply.write("HTTP/1.1 500 Oops\r\ncontent-length: 99\r\n\r\nstalled");
            reply.linger();
        }),
        except(legacy, "tools/call", |request, reply| reply.json(400, &mcp::error(&request.message["id"], 1, "no"))),
        except(legacy, "tools/call", |_, reply| {
            reply.stream();
            reply.write(r#"data: {"jsonrpc":"2.0","id""#);
        }),
    ];
    for site in sites {
        scene_at(&site.url(), json!({})).run(&ECHO).exits(1).hides("toolCallTimeoutMs");
        assert_eq!(site.seen("tools/call").len(), 1);
    }
}

#[test]
fn a_call_is_not_sent_again_unless_the_new_session_answers_a_probe() {
    let probes: [fn(&mut Reply); 4] = [
        |reply| reply.linger(),
        |reply| reply.send(503, &[], ""),
        |reply| reply.send(200, &[("content-type", "text/html")], "<html>"),
        |_| {},
    ];
    for probe in probes {
        let has_run = Switch::default();
        let site = Site::new(move |request, reply| {
            has_run.set(has_run.is_on() || request.kind() == "tools/call");
            match (has_run.is_on(), request.header("mcp-session-id"), request.kind()) {
                (false, ..) => legacy(request, reply),
                (true, Some("one"), _) => reply.json(400, &json!({"detail": "Invalid session"})),
                (true, _, "ping" | "tools/list") => probe(reply),
                (true, ..) => mcp::with_session("two", request, reply),
            }
        });
        scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("Invalid session");
        assert_eq!(site.seen("tools/call").len(), 1);
    }
}

#[test]
fn a_call_that_breaks_its_own_session_is_not_sent_again() {
    let rolled_back = "This session's transaction has been rolled back";
    let cases = [
        (500, rolled_back, rolled_back),
        (200, rolled_back, rolled_back),
        (200, "Logged out: session terminated", "Session not found"),
    ];
    for (status, of_the_call, of_the_probe) in cases {
        let has_run = Switch::default();
        let site = Site::new(move |request, reply| {
            let is_call = request.kind() == "tools/call";
            has_run.set(has_run.is_on() || is_call);
            let message = if is_call { of_the_call } else { of_the_probe };
            match (has_run.is_on(), request.header("mcp-session-id")) {
                (false, _) => legacy(request, reply),
                (true, Some("one")) => reply.json(status, &mcp::error(&request.message["id"], -32603, message)),
                (true, _) => mcp::with_session("two", request, reply),
            }
        });
        let scene = scene_at(&site.url(), json!({}));
        let mut host = Served::start(&scene);
        host.fails_with(of_the_call);
        assert_eq!(site.seen("tools/call").len(), 1);
        host.works();
    }
}

#[test]
fn a_cancelled_call_keeps_its_place_until_its_response_comes() {
    let (finish, finished) = Switch::pair();
    let site = except(legacy, "tools/call", move |request, reply| {
        if request.body.contains("slow") {
            finished.wait();
        }
        legacy(request, reply);
    });
    // Less than the time for which the place is kept without an answer.
    let scene = scene_at(&site.url(), json!({"maxConcurrentCalls": 1, "toolCallTimeoutMs": 4000}));
    let mut host = Served::start(&scene);
    let slow = host.begin("slow");
    until("the call arrives", || site.seen("tools/call").pop());
    host.client.cancel(&slow);
    until("it is cancelled", || site.seen("notifications/cancelled").pop());
    let next = host.begin("hi");
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(site.seen("tools/call").len(), 1);
    finish.set(true);
    assert_eq!(host.outcome(next).as_deref(), Ok("hi"));
}

#[test]
fn an_outage_fails_calls_and_keeps_the_tools() {
    let (outage, is_down) = Switch::pair();
    let site = Site::new(
        move |request, reply| if is_down.is_on() { reply.send(502, &[], "") } else { legacy(request, reply) },
    );
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    outage.set(true);
    host.fails_with("502");
    assert_eq!(host.tools(), ["web__echo"]);
    outage.set(false);
    host.works();
}

#[test]
fn a_session_that_is_refused_under_our_id_or_with_a_500_is_renewed_too() {
    for (status, message) in [(200, "Session not found"), (404, "Gone"), (500, "Session not found"), (500, "Oops")] {
        let (restart, restarted) = Switch::pair();
        let site = Site::new(move |request, reply| match (restarted.is_on(), request.header("mcp-session-id")) {
            (true, Some("one")) => {
                let id = &request.message["id"];
                reply.json(status, &mcp::error(id, -32001, &format!("{message} (trace {id})")))
            }
            (true, _) => mcp::with_session("two", request, reply),
            (false, _) => legacy(request, reply),
        });
        let scene = scene_at(&site.url(), json!({}));
        let mut host = Served::start(&scene);
        restart.set(true);
        // A server error can come after the call has run, whatever it says.
        assert_eq!(host.echo("first").is_ok(), status != 500);
        host.works();
        assert_eq!(site.seen("initialize").len(), 2);
    }
}

#[test]
fn a_renewal_outlasts_the_call_that_started_it() {
    let ((restart, restarted), (finish, finished)) = (Switch::pair(), Switch::pair());
    let site = Site::new(move |request, reply| {
        if restarted.is_on() && request.kind() == "initialize" {
            finished.wait();
        }
        mcp::with_session(if restarted.is_on() { "two" } else { "one" }, request, reply)
    });
    let scene = scene_at(&site.url(), json!({"toolCallTimeoutMs": 500}));
    let mut host = Served::start(&scene);
    restart.set(true);
    (0..2).for_each(|_| host.fails_with("toolCallTimeoutMs"));
    finish.set(true);
    until("it works", || host.echo("hi").ok());
    assert_eq!(site.seen("initialize").len(), 2);
}

#[test]
fn a_session_is_deleted_although_its_handshake_comes_to_nothing() {
    let unknown_revision = except(legacy, "initialize", |request, reply| {
        let result = mcp::result(request, json!({"protocolVersion": "2031-01-01"}));
        reply.send(200, &[("content-type", "application/json"), ("mcp-session-id", "one")], &result.to_string());
    });
    let stalls = except(legacy, "notifications/initialized", |_, reply| reply.linger());
    for site in [unknown_revision, stalls] {
        scene_at(&site.url(), json!({"startupTimeoutMs": 2000})).run(&["status"]).exits(1);
        assert_eq!(until("it is deleted", || site.seen("DELETE").pop()).header("mcp-session-id"), Some("one"));
    }
}

#[test]
fn a_refused_stream_does_not_cost_a_working_session() {
    let (open, has_opened) = Switch::pair();
    let site = except(legacy, "GET", move |_, reply| {
        if has_opened.is_on() {
            return reply.json(409, &mcp::error(&Value::Null, -32000, "Only one SSE stream is allowed per session"));
        }
        open.set(true);
        reply.stream();
    });
    let scene = scene_at(&site.url(), json!({}));
    let mut host = Served::start(&scene);
    until("the stream has been refused twice", || site.seen("GET").get(2).map(drop));
    host.works();
    assert_eq!(site.seen("initialize").len(), 1);
}

#[test]
fn servers_that_bend_the_rules_are_reached() {
    let sites = [
        except(legacy, "initialize", |request, reply| match request.message["params"]["protocolVersion"].as_str() {
            Some("2025-03-26") => legacy(request, reply),
            _ => reply.json(200, &mcp::error(&request.message["id"], -32602, "Unsupported protocol version")),
        }),
        except(mcp::modern, "initialize", |request, reply| {
            reply.json(500, &mcp::error(&request.message["id"], -32603, "no"))
        }),
        except(mcp::modern, "initialize", |_, reply| reply.send(403, &[], "")),
        except(mcp::modern, "initialize", |request, reply| reply.json(200, &mcp::result(request, json!({})))),
        except(legacy, "notifications/initialized", |_, reply| reply.send(400, &[], "")),
        except(legacy, "tools/call", |request, reply| {
            reply.stream();
            reply.write(
                "data: {\"method\":\"notifications/message\",\"params\":{\"level\":\"error\",\"data\":NaN}}\n\n",
            );
            reply.event(&mcp::answer(request));
        }),
        except(legacy, "tools/call", |request, reply| {
            reply.stream();
            reply.write(&format!("data: {}", mcp::answer(request)));
        }),
        Site::new(|request, reply| {
            if request.path() == "/moved" {
                legacy(request, reply)
            } else {
                reply.send(301, &[("location", "/moved")], "")
            }
        }),
    ];
    for site in sites {
        scene_at(&site.url(), json!({})).run(&ECHO).exits(0).prints("hi");
    }
}

#[test]
fn a_server_that_refuses_everything_alike_does_not_get_a_call_twice() {
    for lists_after_failing in [true, false] {
        let has_failed = Switch::default();
        let site = Site::new(move |request, reply| {
            if request.kind() == "tools/call" {
                has_failed.set(true);
            }
            match request.kind() {
                "tools/list" if lists_after_failing || !has_failed.is_on() => legacy(request, reply),
                "ping" | "tools/call" | "tools/list" => {
                    reply.json(400, &mcp::error(&request.message["id"], -32603, "Internal error"));
                }
                _ => legacy(request, reply),
            }
        });
        scene_at(&site.url(), json!({})).run(&ECHO).exits(1).says("Internal error");
        assert_eq!(site.seen("tools/call").len(), 1);
        // Each failed fetch of the list renews the session again, and the command may end before any of those.
        assert_eq!(site.seen("initialize").len() == 1, lists_after_failing);
    }
}
