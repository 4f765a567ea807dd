//! Fetching the tools of servers that announce no change, or declare no tools.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use cordis_mcp::RowState;
use futures_util::future::join_all;
use serde_json::json;

use super::health::connect;
use super::kit::{eventually, mentions};
use crate::remote::mcp::{self, LEGACY, MODERN, except, legacy};
use crate::remote::merged;
use crate::remote::site::Site;
use crate::support::Scene;

#[test]
fn a_result_that_breaks_its_schema_keeps_its_text_and_has_the_list_fetched_again() {
    let is_redeployed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&is_redeployed);
    let site = Site::new(move |request, reply| {
        let field = if flag.load(SeqCst) { "new" } else { "old" };
        let result = match request.kind() {
            "tools/list" => json!({"tools": [{"name": "save", "outputSchema": {"required": [field]}}]}),
            "tools/call" => merged(mcp::text("stored as note 41"), json!({"structuredContent": {field: 1}})),
            _ => return legacy(request, reply),
        };
        reply.json(200, &mcp::result(request, result));
    });
    let scene = Scene::new();
    let live = connect(&scene, &site, json!({}));
    is_redeployed.store(true, SeqCst);
    let error = live.ask("mcp__web__save", json!({})).unwrap_err();
    mentions(&error, "outputSchema");
    assert!(error.ends_with("stored as note 41"), "{error}");
    eventually("the new schema applies", || live.ask("mcp__web__save", json!({})).is_ok());
}

#[test]
fn an_expired_list_is_fetched_once_when_it_is_needed_and_not_before() {
    for (ttl_ms, fetches) in [(0, 2), (600_000, 1)] {
        let lists = AtomicUsize::new(0);
        let site = Site::new(move |request, reply| {
            let result = match request.kind() {
                "server/discover" => json!({"supportedVersions": [MODERN], "capabilities": {"tools": {}}}),
                "tools/list" => {
                    let name = format!("v{}", lists.fetch_add(1, SeqCst) + 1);
                    merged(mcp::listing(&["echo", &name]), json!({"ttlMs": ttl_ms}))
                }
                _ => return mcp::modern(request, reply),
            };
            reply.json(200, &mcp::result(request, result));
        });
        let scene = Scene::new();
        let live = connect(&scene, &site, json!({}));
        std::thread::sleep(Duration::from_millis(600));
        live.ask("mcp__web__echo", json!({})).unwrap();
        assert_eq!(site.seen("tools/list").len(), 1);
        live.wait(join_all((0..20).map(|_| live.refresh())));
        assert!(live.has_tool(&format!("mcp__web__v{fetches}")));
        assert_eq!(site.seen("tools/list").len(), fetches);
    }
}

#[test]
fn a_server_that_declares_nothing_is_asked_for_tools() {
    for (error_code, tools) in [(None, 1), (Some(-32601), 0), (Some(-32603), 0)] {
        let site = Site::new(move |request, reply| match (request.kind(), error_code) {
            ("initialize", _) => {
                reply.json(200, &mcp::result(request, json!({"protocolVersion": LEGACY, "capabilities": {}})));
            }
            ("tools/list", Some(code)) => reply.json(200, &mcp::error(&request.message["id"], code, "No")),
            ("tools/list", None) => reply.json(200, &mcp::answer(request)),
            ("GET", _) => reply.send(405, &[], ""),
            _ => reply.send(202, &[], ""),
        });
        let scene = Scene::new();
        let row = connect(&scene, &site, json!({})).row("web");
        assert_eq!((row.state, row.tools), (RowState::Ready, tools));
    }
}

#[test]
fn a_null_list_is_empty_and_a_missing_one_is_refused() {
    for (result, state) in [(json!({"tools": null}), RowState::Ready), (json!({}), RowState::Retrying)] {
        let site =
            except(legacy, "tools/list", move |request, reply| reply.json(200, &mcp::result(request, result.clone())));
        let scene = Scene::new();
        assert_eq!(connect(&scene, &site, json!({})).row("web").state, state);
    }
}
