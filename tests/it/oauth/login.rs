//! The login itself, and the row that waits for it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};
use url::Url;

use super::provider::Provider;
use super::{ADVICE, LOGIN, Login, SECRET, get, log_in, redirect_of, stored_files};
use crate::remote::served::{Served, await_state};
use crate::remote::site::Site;
use crate::remote::{ECHO, configure, mcp, scene_at};
use crate::support::{Done, until};

#[test]
fn a_row_waits_for_its_login_without_a_browser_or_a_budget_and_then_connects() {
    let provider = Provider::new();
    let scene = provider.scene(json!({"reconnect": {"maxAttempts": 1, "initialDelayMs": 1}}));
    scene.run(&["status"]).exits(1).says("blocked").says(ADVICE);
    scene.run(&ECHO).exits(1).says("401").says(ADVICE);
    let mut host = Served::start(&scene);
    until("it has tried more often than its budget allows", || provider.server.seen("initialize").get(7).map(drop));
    assert_eq!(await_state(&scene, "blocked")["restarts"], 0);
    assert!(provider.authority.requests().is_empty());
    log_in(&scene).exits(0);
    host.await_tool("web__echo");
    host.works();
    assert_eq!([provider.asked("scope"), provider.asked("code_challenge_method")], ["read", "S256"]);
    assert_eq!(provider.authority.seen("/register")[0].message["application_type"], "native");
}

#[test]
fn browser_is_given_the_page_and_stray_requests_do_not_end_the_login() {
    let provider = Provider::new();
    let mut scene = provider.scene(json!({}));
    scene.write("browser.sh", "echo \"$1\" > draft; mv draft opened");
    scene.set_env("BROWSER", "/no/such/browser:sh browser.sh");
    let login = Login::start(scene.command(&["login", "web"]));
    let opened = until("the browser has run", || fs::read_to_string(scene.path("opened")).ok());
    assert_eq!(Some(opened.trim()), login.page.as_deref());
    let callback = Url::parse(&login.redirect().unwrap()).unwrap();
    let _idle = TcpStream::connect(callback.authority()).unwrap();
    for stray in ["/favicon.ico", "/callback?code=other&state=other"] {
        assert!(get(callback.join(stray).unwrap().as_str()).starts_with("HTTP/1.1 400"));
    }
    login.finish().exits(0);
    scene.run(&ECHO).exits(0).prints("hi");
}

#[test]
fn the_last_address_of_a_browser_elsewhere_can_be_pasted() {
    let provider = Provider::new();
    let scene = provider.scene(json!({}));
    let terminal = nix::pty::openpty(None, None).unwrap();
    let side = || terminal.slave.try_clone().unwrap();
    let child = scene.command(&LOGIN).stdin(side()).stderr(side()).spawn().unwrap();
    drop(terminal.slave);
    let screen = File::from(terminal.master);
    let page = BufReader::new(&screen).lines().map(Result::unwrap).find(|line| line.starts_with("http")).unwrap();
    writeln!(&screen, "{}", redirect_of(&page)).unwrap();
    Done::from(child.wait_with_output().unwrap()).exits(0);
    scene.run(&ECHO).exits(0).prints("hi");
}

#[test]
fn a_login_that_cannot_be_trusted_or_is_denied_redeems_and_stores_nothing() {
    let cases = [
        (json!({"code_challenge_methods_supported": null}), Value::Null, "PKCE"),
        (json!({"registration_endpoint": null}), Value::Null, "oauth.clientId"),
        (json!({"issuer": "https://other.test"}), Value::Null, "another issuer"),
        (json!({"authorization_endpoint": "file:///page"}), Value::Null, "needs https"),
        (Value::Null, json!({"iss": null}), "does not come from"),
        (Value::Null, json!({"iss": "https://other.test", "error": "untrusted_words"}), "does not come from"),
        (
            Value::Null,
            json!({"code": null, "error": "access_denied", "error_description": "\u{1b}[2J"}),
            "access_denied",
        ),
    ];
    for (metadata, redirect, cause) in cases {
        let provider = Provider::new();
        provider.rules().metadata = metadata;
        provider.rules().redirect = redirect;
        let scene = provider.scene(json!({}));
        log_in(&scene).exits(1).says(cause).hides("untrusted_words").hides("\u{1b}");
        assert!(provider.authority.seen("/token").is_empty() && stored_files(&scene).is_empty());
    }
}

#[test]
fn a_login_page_elsewhere_need_not_name_its_issuer_but_cannot_name_another() {
    let provider = Provider::new();
    let page = format!("http://localhost:{}/authorize", provider.authority.address.port());
    provider.rules().metadata =
        json!({"authorization_endpoint": page, "authorization_response_iss_parameter_supported": false});
    provider.rules().redirect = json!({"iss": null});
    provider.logged_in(json!({}));
    provider.rules().redirect = json!({"iss": "https://other.test"});
    log_in(&provider.scene(json!({}))).exits(1).says("does not come from");
}

#[test]
fn a_configured_authorization_header_wins() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    configure(&scene, &provider.server.url(), json!({"headers": {"Authorization": "Bearer mine"}}));
    scene.run(&ECHO).exits(1).says("401").hides(ADVICE);
    assert_eq!(provider.server.requests().pop().unwrap().header("authorization"), Some("Bearer mine"));
    log_in(&scene).exits(1).says("Authorization header");
}

#[test]
fn a_token_goes_to_no_other_address() {
    let (provider, elsewhere) =
        (Provider::new(), mcp::except(mcp::legacy, "tools/call", |_, reply| reply.send(401, &[], "")));
    let scene = provider.scene(json!({}));
    configure(
        &scene,
        &format!("{}?key=query-s3cret", provider.server.url()),
        json!({"headers": {"X-Key": "own-s3cret"}}),
    );
    log_in(&scene).exits(0);
    provider.rules().redirects_calls_to = Some(elsewhere.url());
    scene.run(&ECHO).exits(1).hides(ADVICE);
    configure(&scene, &elsewhere.url(), json!({}));
    scene.run(&["tools"]).exits(0);
    assert!(!elsewhere.seen("tools/call").is_empty() && !format!("{:?}", elsewhere.requests()).contains(SECRET));
    let at_authority = format!("{:?}", provider.authority.requests());
    assert!(!at_authority.contains("query-s3cret") && !at_authority.contains("own-s3cret"));
}

#[test]
fn misuse_is_explained() {
    let open = Site::new(mcp::legacy);
    let scene = scene_at(&open.url(), json!({}));
    scene.run(&LOGIN).exits(1).says("does not ask for a login");
    scene.run(&["login", "wbe"]).exits(2).says("web");
    scene.run(&["logout", "web"]).exits(0).prints("there was no login to web");
    let faults = [
        (json!({"clientSecret": "own-s3cret"}), "needs a clientId"),
        (json!({"clientMetadataUrl": "http://client.test/id"}), "https"),
        (json!({"scopes": ["a b"]}), "one scope"),
        (json!({"clientId": "a", "clientAuthMethod": "client_secret_post"}), "needs a clientSecret"),
        (json!({"authorizationParams": {"redirect_uri": "x"}}), "belongs to the login"),
        (json!({"callbackPort": 70000}), "port"),
        (json!({"client": "x"}), "unknown field"),
    ];
    for (oauth, fault) in faults {
        scene_at(&open.url(), json!({"oauth": oauth})).run(&LOGIN).exits(2).says(fault).hides(SECRET);
    }
    let provider = Provider::new();
    let taken = provider.scene(json!({"oauth": {"callbackPort": open.address.port()}}));
    taken.run(&LOGIN).exits(1).says("cannot listen");
}

#[test]
fn a_token_response_that_is_slightly_off_is_taken() {
    let provider = Provider::new();
    provider.rules().tokens = json!({"expires_in": "3600", "scope": ["read"], "token_type": "user"});
    provider.logged_in(json!({})).run(&ECHO).exits(0).prints("hi");
}

#[test]
fn a_token_error_is_shown_whatever_its_status() {
    for status in [200, 400] {
        let provider = Provider::new();
        provider.answer("/token", status, &[], json!({"error": "bad_client", "error_description": "not code-s3cret"}));
        log_in(&provider.scene(json!({}))).exits(1).says("bad_client not <redacted>");
    }
}

#[test]
fn a_shared_row_waits_for_its_login_too() {
    let provider = Provider::new();
    let config =
        json!({"scope": "user", "reconnect": {"maxAttempts": 1, "initialDelayMs": 60_000, "maxDelayMs": 60_000}});
    let scene = crate::support::SharedScene(provider.scene(config));
    scene.run(&ECHO).exits(1).says("401").says(ADVICE);
    let mut host = Served::start(&scene);
    assert_eq!(await_state(&scene, "blocked")["restarts"], 0);
    log_in(&scene).exits(0);
    host.await_tool("web__echo");
    host.works();
    assert_eq!(await_state(&scene, "ready")["clients"], 1);
}
