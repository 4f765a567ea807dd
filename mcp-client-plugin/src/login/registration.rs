//! Chooses or registers the OAuth client for a login.

use serde_json::json;

use super::error::LoginError;
use super::metadata::Metadata;
use crate::oauth::client::Client;
use crate::oauth::web::{Web, WebError};

const PUBLIC: &str = "none";
const POST: &str = "client_secret_post";
const BASIC: &str = "client_secret_basic";

/// In the specification's order: a configured client, a metadata document, a new registration (RFC 7591).
pub async fn choose_client(
    web: &Web,
    metadata: &Metadata,
    redirect: &str,
    scopes: &[String],
) -> Result<Client, LoginError> {
    let oauth = &web.oauth;
    let supports = |method: &str| metadata.client_auth_methods.iter().any(|listed| listed == method);
    let needs_post = supports(POST) && !supports(BASIC);
    let document = oauth.client_metadata_url.as_ref().filter(|_| metadata.accepts_client_documents);
    if let Some(id) = oauth.client_id.as_ref().or(document) {
        let secret_in_body = oauth.secret_in_body().unwrap_or(needs_post);
        return Ok(Client { id: id.clone(), secret: None, secret_in_body });
    }

    let endpoint = metadata.registration_endpoint.as_ref().ok_or(LoginError::NoClient)?;
    // Basic comes last: it leaves the client's id out of the form, where some servers look for it.
    let requested_method = [PUBLIC, POST, BASIC].into_iter().find(|method| supports(method)).unwrap_or(PUBLIC);
    let mut request = json!({
        "client_name": "cordis-mcp",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": requested_method,
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    let answer = web.post(endpoint, &[("content-type", "application/json")], &request.to_string()).await;
    let answer = answer.map_err(LoginError::Registration)?;

    let text = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
    if let Some(secret) = text("client_secret") {
        host_abi::conceal(secret);
    }
    // The server may register another method than the one that was requested.
    let method = text("token_endpoint_auth_method").or((requested_method != PUBLIC).then_some(requested_method));
    Ok(Client {
        id: text("client_id").ok_or(LoginError::Registration(WebError::Lacks("client_id")))?.into(),
        secret: text("client_secret").filter(|_| method != Some(PUBLIC)).map(Into::into),
        secret_in_body: method.map_or(needs_post, |method| method == POST),
    })
}
