//! A server on its way to becoming a row.

use std::collections::HashSet;
use std::path::PathBuf;

use cordis_config::{Member, Node, Value};

use crate::error::{MAX_ENTRIES, ServerError};
use crate::template::{Piece, Template};

/// What a row has for either timeout without the field.
pub const DEFAULT_TIMEOUT_MS: u64 = 60_000;

/// How a server is reached.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Transport {
    /// A child process.
    #[default]
    Stdio,
    /// Streamable HTTP.
    StreamableHttp,
    /// The older HTTP transport with server-sent events.
    Sse,
    /// Streamable HTTP, or the older transport if the server turns that down.
    HttpOrSse,
}

impl Transport {
    fn keyword(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::StreamableHttp | Self::HttpOrSse => "streamable-http",
            Self::Sse => "sse",
        }
    }
}

/// The `oauth` settings of a row.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the fields are those of the row")]
pub struct OAuth {
    pub client_id: Option<Template>,
    pub client_secret: Option<Template>,
    pub client_auth_method: Option<String>,
    pub scopes: Vec<String>,
    /// The `audience` among the `authorizationParams`.
    pub audiences: Vec<String>,
    pub callback_port: Option<u16>,
    pub redirect_uri: Option<Template>,
    pub issuer: Option<Template>,
    pub resource: Option<Template>,
    pub metadata_url: Option<Template>,
    pub authorization_url: Option<Template>,
    pub token_url: Option<Template>,
    pub registration_url: Option<Template>,
}

impl OAuth {
    fn to_value(&self) -> Option<Value> {
        let value = |template: &Option<Template>| template.as_ref().map(Template::to_value);
        let audience = (!self.audiences.is_empty()).then(|| Value::Text(self.audiences.join(" ")));
        // A fixed port means a registered redirect address, and other clients have it registered by this name.
        let is_at_localhost = self.callback_port.is_some() && self.redirect_uri.is_none();
        map([
            ("clientId", value(&self.client_id)),
            ("clientSecret", value(&self.client_secret)),
            ("clientAuthMethod", self.client_auth_method.clone().map(Value::Text)),
            ("scopes", list(self.scopes.iter().cloned().map(Value::Text))),
            ("authorizationParams", map([("audience", audience)])),
            ("redirectUri", value(&self.redirect_uri)),
            ("callbackPort", self.callback_port.map(|port| Value::Plain(port.to_string()))),
            ("callbackHost", is_at_localhost.then(|| Value::Text("localhost".into()))),
            ("issuer", value(&self.issuer)),
            ("resource", value(&self.resource)),
            ("metadataUrl", value(&self.metadata_url)),
            ("authorizationUrl", value(&self.authorization_url)),
            ("tokenUrl", value(&self.token_url)),
            ("registrationUrl", value(&self.registration_url)),
        ])
    }
}

/// The `sandbox` of a row.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the fields are those of the row")]
pub struct Sandbox {
    pub read: Vec<Template>,
    pub write: Vec<Template>,
    pub network: bool,
}

impl Sandbox {
    fn to_value(&self) -> Option<Value> {
        map([
            ("read", list(self.read.iter().map(Template::to_value))),
            ("write", list(self.write.iter().map(Template::to_value))),
            ("network", Some(Value::Plain(self.network.to_string()))),
        ])
    }
}

/// A server, in terms that belong to no client.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the fields without a comment are those of the row")]
pub struct Server {
    pub name: String,
    pub disabled: bool,
    pub transport: Transport,
    /// The command or the URL.
    pub address: Template,
    pub args: Vec<Template>,
    pub env: Vec<(String, Template)>,
    pub cwd: Option<Template>,
    pub headers: Vec<(String, Template)>,
    pub oauth: OAuth,
    pub sandbox: Option<Sandbox>,
    /// Whether the host should fail if this server does not start.
    pub required: bool,
    pub call_timeout_ms: Option<u64>,
    pub startup_timeout_ms: Option<u64>,
    /// Names, not globs.
    pub include_tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub roots: bool,
    pub expand_templates: bool,
    /// The folder for which its client has it; `None` for a server of the user's.
    pub project: Option<PathBuf>,
    /// What the user should know about the conversion.
    pub notes: Vec<String>,
}

impl Server {
    /// A server with nothing set but its name, which must be a valid `serverName`.
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// Adds a variable to `env`, in place of any of the same name.
    pub fn set_variable(&mut self, name: String, value: Template) -> Result<(), ServerError> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(ServerError::InvalidVariableName);
        }
        self.env.retain(|(known, _)| *known != name);
        self.env.push((name, value));
        if self.env.len() > MAX_ENTRIES { Err(ServerError::TooMany("variables")) } else { Ok(()) }
    }

    /// Gives a local server a variable, unless it has one of that name.
    pub(crate) fn supply_variable(&mut self, name: &str, value: Template) -> Result<(), ServerError> {
        let is_wanted = self.transport == Transport::Stdio && self.env.iter().all(|(known, _)| known != name);
        if is_wanted { self.set_variable(name.into(), value) } else { Ok(()) }
    }

    /// Adds a header, in place of any of the same name.
    pub fn set_header(&mut self, name: String, value: Template) -> Result<(), ServerError> {
        let is_token = name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c));
        if name.is_empty() || !is_token {
            // The error does not repeat the name, because a whole `Name: secret` may have been typed as one.
            return Err(ServerError::InvalidHeaderName);
        }
        if value.outline().trim().contains(|c: char| c.is_ascii_control() && c != '\t') {
            return Err(ServerError::InvalidHeaderValue(name));
        }
        self.headers.retain(|(known, _)| !known.eq_ignore_ascii_case(&name));
        self.headers.push((name, value));
        if self.headers.len() > MAX_ENTRIES { Err(ServerError::TooMany("headers")) } else { Ok(()) }
    }

    pub(crate) fn address_field(&self) -> &'static str {
        if self.transport == Transport::Stdio { "command" } else { "url" }
    }

    /// Refuses an address that cannot work, whatever values its variables have.
    pub fn check_address(&self) -> Result<(), ServerError> {
        let address = self.address.outline().to_ascii_lowercase();
        let may_be_http = ["http://", "https://"].iter().any(|scheme| address.starts_with(scheme))
            || matches!(self.address.pieces.first(), Some(Piece::Variable { .. }));
        if self.transport != Transport::Stdio && !may_be_http {
            return Err(ServerError::UnsupportedUrl);
        }
        if address.trim().is_empty() { Err(ServerError::EmptyCommand) } else { Ok(()) }
    }

    /// Logs each of the notes once, as a warning.
    pub fn log_notes(&self) {
        let mut logged = HashSet::new();
        for note in self.notes.iter().filter(|note| logged.insert(*note)) {
            tracing::warn!("{}: {note}", self.name);
        }
    }

    /// The server as a row of `mcp-client`.
    pub fn to_row(&self, id: &str) -> Node {
        let text = |text: &str| Value::Text(text.into());
        let plain = |value: &dyn ToString| Value::Plain(value.to_string());
        let pairs =
            |pairs: &[(String, Template)]| map(pairs.iter().map(|(key, value)| (&**key, Some(value.to_value()))));
        let globs = |names: &[String]| list(names.iter().map(|name| Value::Text(as_glob(name))));
        let config = map([
            ("serverName", Some(text(&self.name))),
            ("transport", Some(text(self.transport.keyword()))),
            ("sseFallback", (self.transport == Transport::HttpOrSse).then(|| plain(&true))),
            (self.address_field(), Some(self.address.to_value())),
            ("args", list(self.args.iter().map(Template::to_value))),
            ("env", pairs(&self.env)),
            ("cwd", self.cwd.as_ref().map(Template::to_value)),
            ("headers", pairs(&self.headers)),
            ("oauth", self.oauth.to_value()),
            ("sandbox", self.sandbox.as_ref().and_then(Sandbox::to_value)),
            ("expandTemplates", self.expand_templates.then(|| plain(&true))),
            ("roots", self.roots.then(|| plain(&true))),
            ("toolCallTimeoutMs", self.call_timeout_ms.map(|millis| plain(&millis))),
            ("startupTimeoutMs", self.startup_timeout_ms.map(|millis| plain(&millis))),
            ("failOnStartupError", self.required.then(|| plain(&true))),
            // An empty list offers no tool, which is not the same as having no list.
            ("includeTools", self.include_tools.as_ref().map(|names| globs(names).unwrap_or(Value::List(Vec::new())))),
            ("excludeTools", globs(&self.exclude_tools)),
        ]);
        let row = map([
            ("id", Some(text(id))),
            ("name", Some(text("mcp-client"))),
            ("disabled", self.disabled.then(|| plain(&true))),
            ("config", config),
        ]);
        row.unwrap_or_default().into()
    }
}

/// `None` if it would be empty.
fn map<'a>(members: impl IntoIterator<Item = (&'a str, Option<Value>)>) -> Option<Value> {
    let members: Vec<_> = members.into_iter().filter_map(|(key, value)| Some(Member::new(key, value?))).collect();
    (!members.is_empty()).then_some(Value::Map(members))
}

/// `None` if it would be empty.
fn list(items: impl Iterator<Item = Value>) -> Option<Value> {
    let items: Vec<_> = items.map(Node::from).collect();
    (!items.is_empty()).then_some(Value::List(items))
}

/// The glob that matches only this name.
fn as_glob(name: &str) -> String {
    let mut glob = String::new();
    for character in name.chars() {
        if r"\*?[]{}!".contains(character) {
            glob.push('\\');
        }
        glob.push(character);
    }
    glob
}
