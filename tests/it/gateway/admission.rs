//! The token, and the checks of Origin and Host.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::client::{initialize, request};
use super::http::Port;
use super::served::{Served, TOKEN, scene};
use crate::support::Scene;

const TOKEN_FILE: &str = ".local/state/cordis-mcp/token";
const SERVE: [&str; 3] = ["serve", "--http", "0"];

fn status(port: Port, name: &str, value: &str) -> u16 {
    port.post(&[(name, value)], initialize("2025-11-25", &json!({}))).status
}

#[test]
fn only_the_token_holder_gets_in() {
    let scene = scene();
    let served = Served::http(&scene, &["--stateless"]);
    let (port, call) = (served.port(), request(1, "tools/call", json!({"name": "s__echo"})));
    let near_misses = [format!("Bearer {}", &TOKEN[1..]), format!("Bearer {TOKEN}0"), format!("Basic {TOKEN}")];
    for wrong in ["", "Bearer", "Bearer é", TOKEN].into_iter().chain(near_misses.iter().map(String::as_str)) {
        let response = port.post(&[("Authorization", wrong)], &call);
        assert_eq!((response.status, response.header("www-authenticate")), (401, Some("Bearer")), "{wrong}");
    }
    for other in ["GET /mcp", "DELETE /mcp", &format!("POST /mcp?access_token={TOKEN}")] {
        assert_eq!(port.request(other, &[("Authorization", "")]).status, 401);
    }
    assert_eq!(port.post(&[("Authorization", &format!("bearer {TOKEN}"))], &call).status, 200);
    assert_eq!(scene.journal("s", "tools/call").len(), 1);
    assert!(!served.log().contains(TOKEN));
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_sending() {
    let scene = scene();
    let served = Served::http(&scene, &[]);
    assert_eq!(served.port().post(&[("Authorization", "")], " ".repeat(16 << 20)).status, 401);
}

#[test]
fn headers_past_the_limit_are_refused() {
    let scene = scene();
    let served = Served::http(&scene, &[]);
    let statuses = [60 << 10, 65 << 10].map(|length| status(served.port(), "X-Padding", &"x".repeat(length)));
    assert_eq!(statuses, [200, 431]);
}

#[test]
fn servers_do_not_inherit_the_token() {
    let scene = scene();
    let served = Served::http(&scene, &["--stateless"]);
    let environment = served.port().post(&[], request(1, "tools/call", json!({"name": "s__env"}))).json().to_string();
    assert!(environment.contains("HOME") && !environment.contains(TOKEN));
}

#[test]
fn a_token_is_generated_once_and_kept_private() {
    let scene = Scene::new();
    scene.configure([]);
    let together = [(); 3].map(|()| Served::http(&scene, &[]));
    together[0].port();
    let (path, later) = (scene.path(TOKEN_FILE), Served::http(&scene, &[]));
    let token = fs::read_to_string(&path).unwrap().trim().to_owned();
    assert_eq!((token.len(), path.metadata().unwrap().permissions().mode() & 0o777), (64, 0o600));
    for served in together.iter().chain([&later]) {
        assert_eq!(status(served.port(), "Authorization", &format!("Bearer {token}")), 200);
        assert!(served.log().contains(TOKEN_FILE) && !served.log().contains(&token));
    }
}

#[test]
fn a_token_that_is_exposed_empty_or_unsendable_stops_the_start() {
    let mut scene = Scene::new();
    let path = scene.write(TOKEN_FILE, TOKEN);
    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    scene.run(&SERVE).exits(2).says("others can read it").hides(TOKEN);
    fs::set_permissions(scene.write(TOKEN_FILE, "\n"), Permissions::from_mode(0o600)).unwrap();
    scene.run(&SERVE).exits(2).says("it is empty");
    scene.set_env("CORDIS_MCP_TOKEN", "zwölf-boxkämpfer");
    scene.run(&SERVE).exits(2).says("printable ASCII").hides("boxk");
}

#[test]
fn foreign_origins_and_hosts_get_403() {
    let scene = scene();
    let served = Served::http(&scene, &["--allow-origin", "https://app.example/", "--allow-host", "Tools.example"]);
    let check = |name, expected, values: &[&str]| {
        values.iter().for_each(|value| assert_eq!(status(served.port(), name, value), expected, "{name}: {value}"));
    };
    check("Origin", 200, &["http://localhost:6274", "http://127.0.0.1", "http://[::1]:80", "https://app.example"]);
    check("Origin", 403, &["null", "http://app.example", "https://app.example:444", "http://192.0.2.1"]);
    check("Origin", 403, &["http://localhost.example", "http://127.0.0.1.example", "http://localhost:1@a.example"]);
    check("Host", 200, &["localhost:1", "[::1]", "192.0.2.1:80", "tools.example:443"]);
    check("Host", 403, &["", "elsewhere.example", "localhost.example", "a.tools.example"]);
}

#[test]
fn only_the_health_check_needs_no_token() {
    let scene = scene();
    let served = Served::http(&scene, &[]);
    let health = served.port().request("GET /healthz", &[("Authorization", ""), ("Host", "balancer.example")]);
    assert_eq!((health.status, health.messages().collect::<String>()), (200, "ok".into()));
    assert_eq!(served.port().request("GET /", &[]).status, 404);
    assert_eq!(served.port().request("PUT /mcp", &[]).status, 405);
}
