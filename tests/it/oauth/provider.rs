//! A strict authorization server that rotates its tokens, and the MCP server that it protects.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::remote::site::{Reply, Request, Site, Switch};
use crate::remote::{mcp, merged, scene_at};
use crate::support::Scene;

/// Answers a request in place of either server, and says whether it has.
type Quirk = Arc<dyn Fn(&Request, &mut Reply) -> bool + Send + Sync>;

#[derive(Default)]
pub struct Rules {
    pub quirk: Option<Quirk>,
    /// Only calls need a token.
    pub is_lazy: bool,
    /// Only the tokens with the latest number work.
    pub issued: usize,
    pub is_access_dead: bool,
    pub is_grant_dead: bool,
    pub refuses_all_tokens: bool,
    pub refuses_with_403: bool,
    pub is_token_endpoint_down: bool,
    /// A refresh is answered only once this is on.
    pub hold: Option<Switch>,
    pub call_scope: Option<&'static str>,
    pub redirects_calls_to: Option<String>,
    /// Replace members of the server's metadata, of the issuer's, of the redirect's query and of the token response.
    pub about: Value,
    pub metadata: Value,
    pub redirect: Value,
    pub tokens: Value,
    pub issuer: String,
    /// What a token request must name; empty for nothing.
    pub resource: String,
    pub authorization: Option<Request>,
}

pub struct Provider {
    pub authority: Site,
    pub server: Site,
    rules: Arc<Mutex<Rules>>,
}

impl Provider {
    pub fn new() -> Self {
        let rules = Arc::new(Mutex::new(Rules::default()));
        let (for_authority, for_server) = (rules.clone(), rules.clone());
        let authority = Site::new(move |request, reply| authorize(&for_authority, request, reply));
        let server = Site::new(move |request, reply| protect(&for_server.lock().unwrap(), request, reply));
        *rules.lock().unwrap() =
            Rules { issuer: authority.origin.clone(), resource: server.origin.clone(), ..Rules::default() };
        Self { authority, server, rules }
    }

    pub fn rules(&self) -> MutexGuard<'_, Rules> {
        self.rules.lock().unwrap()
    }

    /// Answers the requests of a kind, or to a path, at both servers in this way from now on.
    pub fn answer(&self, what: &'static str, status: u16, headers: &[(&'static str, &str)], body: Value) {
        let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.to_string())).collect();
        let earlier = self.rules().quirk.take();
        self.rules().quirk = Some(Arc::new(move |request, reply| {
            if request.path() != what && (request.kind() != what || request.path() != "/mcp") {
                return earlier.as_ref().is_some_and(|quirk| quirk(request, reply));
            }
            let headers: Vec<_> = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
            reply.send(status, &headers, &body.to_string());
            true
        }));
    }

    pub fn scene(&self, more: Value) -> Scene {
        scene_at(&self.server.url(), more)
    }

    pub fn logged_in(&self, more: Value) -> Scene {
        let scene = self.scene(more);
        super::log_in(&scene).exits(0).prints("logged in to web");
        scene
    }

    /// Kills the access token, and makes the answer to its refresh wait for the switch.
    pub fn hold_next_refresh(&self) -> Switch {
        let release = Switch::default();
        let mut rules = self.rules();
        rules.is_access_dead = true;
        rules.hold = Some(release.clone());
        release
    }

    pub fn refreshes(&self) -> Vec<Request> {
        self.authority.seen("/token").into_iter().filter(|request| request.field("refresh_token").is_some()).collect()
    }

    /// A field of the last authorization request.
    pub fn asked(&self, name: &str) -> String {
        self.authority.seen("/authorize").pop().unwrap().field(name).unwrap_or_default()
    }
}

fn protect(rules: &Rules, request: &Request, reply: &mut Reply) {
    if rules.quirk.as_ref().is_some_and(|quirk| quirk(request, reply)) {
        return;
    }
    if request.path() == "/about" {
        let about =
            json!({"resource": rules.resource, "authorization_servers": [rules.issuer], "scopes_supported": ["all"]});
        return reply.json(200, &merged(about, rules.about.clone()));
    }
    let (sent, host) = (request.header("authorization").unwrap_or_default(), request.header("host").unwrap());
    let granted = rules.authorization.as_ref().and_then(|asked| asked.field("scope")).unwrap_or_default();
    let is_call = request.kind() == "tools/call";
    let is_valid =
        sent == format!("Bearer access-s3cret-{}", rules.issued) && !rules.is_access_dead && !rules.refuses_all_tokens;
    if request.path() != "/mcp" {
        reply.send(404, &[], "");
    } else if !is_valid && (is_call || !rules.is_lazy) {
        let challenge = format!(r#"Bearer realm="scope=no", resource_metadata="http://{host}/about", scope="read""#);
        let (status, error) = if rules.refuses_with_403 { (403, r#", error="invalid_token""#) } else { (401, "") };
        let headers = [("www-authenticate", "Negotiate"), ("www-authenticate", &(challenge + error))];
        reply.send(status, &headers, &format!("not {sent}"));
    } else if let Some(scope) = rules.call_scope.filter(|scope| is_call && !granted.contains(scope)) {
        reply.send(403, &[("www-authenticate", &format!(r#"Bearer error="insufficient_scope", scope="{scope}""#))], "");
    } else if let Some(location) = rules.redirects_calls_to.as_ref().filter(|_| is_call) {
        reply.send(307, &[("location", location)], "");
    } else {
        mcp::legacy(request, reply);
    }
}

fn authorize(shared: &Mutex<Rules>, request: &Request, reply: &mut Reply) {
    let (mut rules, origin) = (shared.lock().unwrap(), format!("http://{}", request.header("host").unwrap()));
    match request.path() {
        _ if rules.quirk.as_ref().is_some_and(|quirk| quirk(request, reply)) => {}
        "/.well-known/oauth-authorization-server" | "/.well-known/openid-configuration" => {
            let metadata = json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "revocation_endpoint": format!("{origin}/revoke"),
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": true,
            });
            reply.json(200, &merged(metadata, rules.metadata.clone()));
        }
        "/register" => reply
            .json(201, &merged(request.message.clone(), json!({"client_id": "made", "client_secret": "made-s3cret", "token_endpoint_auth_method": "client_secret_basic"}))),
        "/authorize" => {
            let answer = json!({"code": "code-s3cret", "state": request.field("state"), "iss": origin});
            let answer = merged(answer, rules.redirect.clone());
            let pairs = answer.as_object().unwrap().iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
            let location = Url::parse_with_params(&request.field("redirect_uri").unwrap(), pairs).unwrap();
            rules.authorization = Some(request.clone());
            reply.write(&format!("HTTP/1.1 302 Found\r\nlocation: {location}\r\n\r\n"));
        }
        "/token" if rules.is_token_endpoint_down => reply.send(503, &[], ""),
        "/token" if !is_entitled(&rules, request) => reply.json(400, &json!({"error": "invalid_grant"})),
        "/token" => {
            (rules.issued, rules.is_access_dead, rules.is_grant_dead) = (rules.issued + 1, false, false);
            let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-s3cret-{}", rules.issued));
            let tokens =
                json!({"access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600});
            let (tokens, hold) = (merged(tokens, rules.tokens.clone()), rules.hold.clone());
            drop(rules);
            hold.iter().for_each(Switch::wait);
            reply.json(200, &tokens);
        }
        "/revoke" => reply.send(200, &[], ""),
        _ => reply.send(404, &[], ""),
    }
}

fn is_entitled(rules: &Rules, request: &Request) -> bool {
    let is_proven = match request.field("code_verifier") {
        Some(verifier) => {
            let challenge = rules.authorization.as_ref().and_then(|asked| asked.field("code_challenge"));
            challenge == Some(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)))
        }
        None => {
            !rules.is_grant_dead && request.field("refresh_token") == Some(format!("refresh-s3cret-{}", rules.issued))
        }
    };
    is_proven && request.field("resource") == Some(rules.resource.clone()).filter(|resource| !resource.is_empty())
}
