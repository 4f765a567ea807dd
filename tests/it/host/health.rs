//! The state of a remote row while its server comes and goes.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cordis_mcp::RowState;
use serde_json::{Value, json};

use super::kit::{Live, eventually, fails, mentions};
use crate::remote::mcp::{except, legacy};
use crate::remote::merged;
use crate::remote::site::Site;
use crate::support::Scene;

/// A host with the one row `web`, which has a small budget and short delays.
pub fn connect(scene: &Scene, site: &Site, more: Value) -> Live {
    let reconnect = json!({"initialDelayMs": 5, "maxDelayMs": 20, "maxAttempts": 2});
    let config =
        json!({"serverName": "web", "transport": "streamable-http", "url": site.url(), "reconnect": reconnect});
    Live::of(scene, [json!({"id": "web", "name": "mcp-client", "config": merged(config, more)})])
}

/// A server behind a proxy that answers 503 while the flag is false.
fn behind_a_proxy(is_up: bool) -> (Site, Arc<AtomicBool>) {
    let is_up = Arc::new(AtomicBool::new(is_up));
    let flag = Arc::clone(&is_up);
    let site = Site::new(
        move |request, reply| if flag.load(SeqCst) { legacy(request, reply) } else { reply.send(503, &[], "") },
    );
    (site, is_up)
}

#[test]
fn a_remote_row_goes_on_trying_after_its_budget() {
    let (site, is_up) = behind_a_proxy(false);
    let scene = Scene::new();
    let live = connect(&scene, &site, json!({}));
    eventually("the budget is long spent", || site.seen("initialize").len() > 8);
    assert_eq!(live.row("web").state, RowState::Retrying);
    is_up.store(true, SeqCst);
    live.until_listed("mcp__web__echo");
}

#[test]
fn a_row_whose_calls_fail_in_the_transport_is_not_ready_and_recovers_unasked() {
    let (site, is_up) = behind_a_proxy(true);
    let scene = Scene::new();
    let live = connect(&scene, &site, json!({}));
    for _ in 0..2 {
        is_up.store(false, SeqCst);
        for _ in 0..3 {
            fails(live.ask("mcp__web__echo", json!({})), "503");
        }
        let row = live.until_state("web", RowState::Retrying);
        assert_eq!(row.tools, 1);
        mentions(row.error.unwrap(), "503");
        is_up.store(true, SeqCst);
        live.until_state("web", RowState::Ready);
    }
}

#[test]
fn retry_after_is_obeyed_and_is_no_restart() {
    for method in ["initialize", "tools/list"] {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&times);
        let site = except(legacy, method, move |request, reply| {
            let mut times = noted.lock().unwrap();
            times.push(Instant::now());
            if times.len() == 1 { reply.send(429, &[("retry-after", "1")], "") } else { legacy(request, reply) }
        });
        let scene = Scene::new();
        let live = connect(&scene, &site, json!({}));
        assert_eq!(live.until_state("web", RowState::Ready).restarts, 0);
        let times = times.lock().unwrap();
        assert!(times[1] - times[0] >= Duration::from_secs(1), "{method}");
    }
}
