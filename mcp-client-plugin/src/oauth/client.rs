//! The OAuth client of a login, and how it authenticates to the authorization server.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::web::{Web, WebError};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    pub id: String,
    /// Only one from a dynamic registration. A configured one stays in the config.
    pub secret: Option<String>,
    /// Whether the secret is sent as a form field instead of by HTTP Basic.
    pub secret_in_body: bool,
}

impl Client {
    /// Sends a form to an endpoint of `issuer`. A configured secret goes only to the issuer that is configured with it.
    pub async fn post(
        &self,
        web: &Web,
        issuer: &str,
        endpoint: &str,
        form: &[(&str, &str)],
    ) -> Result<Value, WebError> {
        let configured = web.oauth.client_secret.as_deref();
        let configured =
            configured.filter(|_| web.oauth.client_id.as_ref() == Some(&self.id) && web.oauth.accepts(issuer));
        let mut form = form.to_vec();
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded")];
        let basic;
        match configured.or(self.secret.as_deref()) {
            Some(secret) if self.secret_in_body => form.extend([("client_secret", secret), ("client_id", &self.id)]),
            Some(secret) => {
                basic = basic_header(&self.id, secret);
                headers.push(("authorization", &basic));
            }
            None => form.push(("client_id", &self.id)),
        }
        let body = Serializer::new(String::new()).extend_pairs(form).finish();
        web.post(endpoint, &headers, &body).await
    }
}

/// RFC 6749, section 2.3.1.
fn basic_header(id: &str, secret: &str) -> String {
    let [id, secret] = [id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
    let credentials = BASE64_STANDARD.encode(format!("{id}:{secret}"));
    host_abi::conceal(&credentials);
    format!("Basic {credentials}")
}
