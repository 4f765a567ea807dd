//! The settings of a remote server's login.

use super::reader::Reader;
use crate::error::ServerError;
use crate::server::OAuth;
use crate::template::Template;

pub fn read(reader: &mut Reader) -> Result<(), ServerError> {
    // These say only whether the client may start a login by itself, which we never do.
    if reader.fields.get("oauth").is_boolean() {
        reader.fields.take("oauth");
    }
    if reader.fields.flag("oauth.enabled")? == Some(false) {
        return Ok(());
    }
    let port = reader.fields.first_text(&["oauth.callbackPort", "oauth.callback_port"])?;
    let mut oauth = OAuth {
        client_id: reader.template(&["oauth.clientId", "oauth.client_id", "auth.CLIENT_ID"])?,
        callback_port: port.map(|port| port.parse()).transpose().map_err(ServerError::InvalidCallbackPort)?,
        redirect_uri: reader.template(&["oauth.redirectUri", "oauth.redirect_uri"])?,
        issuer: reader.template(&["oauth.issuer"])?,
        metadata_url: reader.template(&["oauth.authServerMetadataUrl"])?,
        resource: reader.template(&["oauth_resource"])?,
        ..OAuth::default()
    };
    // Port 0 stands for any free one.
    oauth.callback_port.take_if(|port| *port == 0);
    if oauth.client_id.is_some() {
        oauth.client_secret = reader.template(&["oauth.clientSecret", "oauth.client_secret", "auth.CLIENT_SECRET"])?;
    }
    if oauth.client_secret.is_some() {
        oauth.client_auth_method = reader.fields.text("oauth.clientAuthMethod")?;
    }
    if reader.fields.has("oauth.authorizationUrl") && reader.fields.has("oauth.tokenUrl") {
        oauth.authorization_url = reader.template(&["oauth.authorizationUrl"])?;
        oauth.token_url = reader.template(&["oauth.tokenUrl"])?;
    }
    oauth.registration_url = reader.template(&["oauth.registrationUrl"])?;
    for key in ["oauth.scopes", "oauth.scope", "auth.scopes", "scopes"] {
        oauth.scopes.extend(reader.fields.words(key)?);
    }
    oauth.audiences = reader.fields.words("oauth.audiences")?;

    // A client id is registered together with the address that its client redirects to.
    if oauth.redirect_uri.is_none() && oauth.client_id.is_some() {
        let usual = reader.client.redirect_uri(oauth.callback_port);
        oauth.redirect_uri = usual.map(|uri| Template::literal(&uri));
    }
    // Only a redirect through another machine leaves the local port to be said.
    let is_forwarded = |uri: &Template| uri.outline().starts_with("https:");
    if oauth.redirect_uri.as_ref().is_some_and(|uri| !is_forwarded(uri)) {
        oauth.callback_port = None;
    }
    reader.server.oauth = oauth;
    Ok(())
}
