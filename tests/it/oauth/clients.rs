//! Configured and registered clients.

use serde_json::{Value, json};

use super::provider::Provider;
use super::{ADVICE, SECRET, log_in, stored};
use crate::remote::{ECHO, configure, merged};

#[test]
fn a_configured_client_is_used_as_typed_and_its_secret_is_not_stored() {
    let provider = Provider::new();
    provider.rules().metadata = json!({"token_endpoint_auth_methods_supported": ["client_secret_post"]});
    let scene = provider.scene(json!({}));
    let oauth = "{clientId: 12.50, clientSecret: own-s3cret, scopes: [a, b], callbackHost: localhost}";
    let config =
        format!("{{serverName: web, transport: streamable-http, url: '{}', oauth: {oauth}}}", provider.server.url());
    scene.write("cordis.yml", format!("- {{name: mcp-client, config: {config}}}"));
    log_in(&scene).exits(0);
    assert_eq!([provider.asked("client_id"), provider.asked("scope")], ["12.50", "a b"]);
    assert!(provider.asked("redirect_uri").starts_with("http://localhost:"));
    assert!(provider.authority.seen("/register").is_empty() && !stored(&scene).to_string().contains("own-s3cret"));
    provider.rules().is_access_dead = true;
    scene.run(&ECHO).exits(0);
    assert_eq!(provider.refreshes()[0].field("client_secret").as_deref(), Some("own-s3cret"));
    scene.run(&["config"]).exits(0).hides(SECRET);

    let successor = Provider::new();
    provider.rules().issuer = successor.authority.origin.clone();
    log_in(&scene).exits(1).says("log out first");
    assert!(successor.authority.seen("/authorize").is_empty());
}

#[test]
fn a_metadata_document_is_the_client_where_the_server_takes_one() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({"oauth": {"clientMetadataUrl": "https://client.test/id.json"}}));
    assert_eq!(provider.asked("client_id"), "made");
    provider.rules().metadata = json!({"client_id_metadata_document_supported": true});
    log_in(&scene).exits(0);
    assert_eq!(provider.asked("client_id"), "https://client.test/id.json");
}

#[test]
fn the_row_can_choose_how_its_secret_is_sent() {
    for (method, is_in_form) in [(Value::Null, false), (json!("client_secret_post"), true)] {
        let provider = Provider::new();
        provider.rules().metadata =
            json!({"token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"]});
        let oauth = json!({"clientId": "app", "clientSecret": "own-s3cret", "clientAuthMethod": method});
        let scene = provider.logged_in(json!({"oauth": oauth}));
        provider.rules().is_access_dead = true;
        scene.run(&ECHO).exits(0);
        let ways = provider.authority.seen("/token").into_iter().map(|sent| {
            [
                sent.field("client_id").is_some(),
                sent.field("client_secret").is_some(),
                sent.header("authorization").is_none(),
            ]
        });
        assert_eq!(ways.collect::<Vec<_>>(), [[is_in_form; 3]; 2]);
    }
}

#[test]
fn after_a_change_of_issuer_the_old_login_is_not_used_and_the_old_issuer_never_gets_the_new_secret() {
    let (provider, successor) = (Provider::new(), Provider::new());
    let row = |issuer: &str, secret| {
        let client = json!({"clientId": "app", "clientSecret": secret, "clientAuthMethod": "client_secret_post"});
        json!({"oauth": merged(client, json!({"issuer": issuer}))})
    };
    let scene = provider.logged_in(row(&format!("{}/", provider.authority.origin), "old-s3cret"));
    scene.run(&ECHO).exits(0);
    configure(&scene, &provider.server.url(), row(&successor.authority.origin, "new-s3cret"));
    scene.run(&ECHO).exits(1).says(ADVICE);
    scene.run(&["logout", "web"]).exits(0);
    assert!(provider.refreshes().is_empty() && provider.authority.seen("/revoke").len() == 1);
    assert!(!format!("{:?}", provider.authority.requests()).contains("new-s3cret"));
}

#[test]
fn a_registration_asks_for_a_method_on_offer_and_needs_no_more_than_an_id_and_a_secret() {
    let cases = [
        (Value::Null, "none"),
        (json!(["client_secret_basic", "none"]), "none"),
        (json!(["client_secret_basic", "client_secret_post"]), "client_secret_post"),
        (json!(["private_key_jwt", "client_secret_basic"]), "client_secret_basic"),
    ];
    for (offered, asked) in cases {
        let provider = Provider::new();
        provider.rules().metadata = json!({"token_endpoint_auth_methods_supported": offered});
        provider.answer("/register", 201, &[], json!({"client_id": "made", "client_secret": "made-s3cret"}));
        provider.logged_in(json!({}));
        assert_eq!(provider.authority.seen("/register")[0].message["token_endpoint_auth_method"], asked);
        let is_in_form = provider.authority.seen("/token")[0].field("client_secret").is_some();
        assert_eq!(is_in_form, asked == "client_secret_post");
    }
}

#[test]
fn a_registration_follows_a_redirect_only_within_its_origin() {
    let (provider, elsewhere) = (Provider::new(), Provider::new());
    provider.rules().metadata = json!({"registration_endpoint": format!("{}/moved", provider.authority.origin)});
    for status in [307, 308] {
        provider.answer("/moved", status, &[("location", "/register")], Value::Null);
        provider.logged_in(json!({}));
    }
    for (location, cause) in [(format!("{}/register", elsewhere.authority.origin), "307"), ("/moved".into(), "5 times")]
    {
        provider.answer("/moved", 307, &[("location", &location)], Value::Null);
        log_in(&provider.scene(json!({}))).exits(1).says("cannot register").says(cause);
    }
    assert!(elsewhere.authority.requests().is_empty());
}

#[test]
fn a_registered_redirect_address_is_sent_as_it_is() {
    let provider = Provider::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    for address in [format!("http://localhost:{port}/oauth/back?app=1"), format!("http://127.0.0.1:{port}")] {
        provider.logged_in(json!({"oauth": {"clientId": "app", "redirectUri": address}}));
        assert_eq!(provider.asked("redirect_uri"), address);
        assert_eq!(provider.authority.seen("/token").pop().unwrap().field("redirect_uri"), Some(address));
    }
    provider.logged_in(json!({"oauth": {"redirectUri": "http://localhost/any/port"}}));
    let asked = provider.asked("redirect_uri");
    assert!(asked.starts_with("http://localhost:") && asked.ends_with("/any/port"), "{asked}");
    let scene = provider.scene(json!({"oauth": {"redirectUri": "http://app.test/callback"}}));
    assert!(log_in(&scene).says("oauth.redirectUri").out.is_empty());
}

#[test]
fn the_row_can_name_the_endpoints_or_the_metadata() {
    let provider = Provider::new();
    provider.rules().about = json!({"authorization_servers": []});
    let at = |path: &str| format!("{}/{path}", provider.authority.origin);
    let mut oauth =
        json!({"authorizationUrl": at("authorize"), "tokenUrl": at("token"), "registrationUrl": at("register")});
    provider.logged_in(json!({"oauth": oauth})).run(&ECHO).exits(0);
    assert!(provider.authority.requests().iter().all(|request| !request.path().contains("well-known")));
    oauth["issuer"] = at("other").into();
    log_in(&provider.scene(json!({"oauth": oauth}))).exits(1).says("does not come from");

    let metadata = json!({"metadataUrl": at(".well-known/openid-configuration")});
    provider.logged_in(json!({"oauth": metadata})).run(&ECHO).exits(0);
    log_in(&provider.scene(json!({"oauth": {"metadataUrl": at("absent")}}))).exits(1).says("oauth.metadataUrl");
}
