//! What an authorization server publishes about itself (RFC 8414).

use serde_json::Value;

use crate::config::OAuth;

#[derive(Default)]
pub struct Metadata {
    /// `None` if the server publishes nothing, and the row names none.
    pub issuer: Option<String>,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes: Vec<String>,
    pub response_types: Option<Vec<String>>,
    pub pkce_methods: Option<Vec<String>>,
    pub client_auth_methods: Vec<String>,
    /// Whether the address of a client metadata document can serve as a client id.
    pub accepts_client_documents: bool,
    /// Whether each authorization response has `iss` (RFC 9207).
    pub promises_iss: bool,
    /// Whether the row itself names both endpoints, so that no server has a say in where the code goes.
    pub is_from_row: bool,
}

impl Metadata {
    /// `None` if the document lacks one of the two endpoints that every login needs.
    pub fn read(document: &Value) -> Option<Self> {
        let text = |name: &str| document[name].as_str().map(String::from);
        let list = |name: &str| document[name].is_array().then(|| texts(&document[name]));
        Some(Self {
            issuer: text("issuer"),
            authorization_endpoint: text("authorization_endpoint")?,
            token_endpoint: text("token_endpoint")?,
            registration_endpoint: text("registration_endpoint"),
            revocation_endpoint: text("revocation_endpoint"),
            scopes: texts(&document["scopes_supported"]),
            response_types: list("response_types_supported"),
            pkce_methods: list("code_challenge_methods_supported"),
            client_auth_methods: texts(&document["token_endpoint_auth_methods_supported"]),
            accepts_client_documents: document["client_id_metadata_document_supported"] == true,
            promises_iss: document["authorization_response_iss_parameter_supported"] == true,
            is_from_row: false,
        })
    }

    /// The endpoints that the row names, if it does.
    pub fn from_row(oauth: &OAuth) -> Option<Self> {
        Some(Self {
            issuer: oauth.issuer.clone(),
            authorization_endpoint: oauth.authorization_url.clone()?,
            token_endpoint: oauth.token_url.clone()?,
            is_from_row: true,
            ..Self::default()
        })
    }

    /// The fixed paths of revision 2025-03-26, which also requires PKCE of every server.
    pub fn at_default_paths(origin: &str) -> Self {
        Self {
            authorization_endpoint: format!("{origin}/authorize"),
            token_endpoint: format!("{origin}/token"),
            registration_endpoint: Some(format!("{origin}/register")),
            pkce_methods: Some(vec!["S256".into()]),
            ..Self::default()
        }
    }
}

/// The strings in a JSON array.
pub fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
}
