//! The server that a row names: a program to start, or an address.

use std::collections::BTreeMap;

use cordis_secrets::credentials::basic_credentials;
use host_abi::Fault;
use http::{HeaderName, HeaderValue};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::fields::{Fields, Protocol, TransportKind};
use super::oauth::OAuth;
use super::sandbox::Sandbox;

/// Headers that the transport sets itself. Configs copied from `curl` examples often have them, so they are dropped
/// rather than refused.
const OWN_HEADERS: [&str; 9] = [
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "transfer-encoding",
    mcp_wire::headers::METHOD,
    mcp_wire::headers::NAME,
    mcp_wire::headers::SESSION,
    mcp_wire::headers::VERSION,
];

pub enum Target {
    Stdio(Program),
    StreamableHttp(Remote),
    Sse(Remote),
}

impl Target {
    pub(super) fn read(fields: &Fields) -> Result<Self, Fault> {
        let is_streamable = matches!(fields.transport, TransportKind::StreamableHttp);
        refuse_given([("sseFallback", fields.sse_fallback && !is_streamable)], "the streamable-http transport")?;
        Ok(match fields.transport {
            TransportKind::Stdio => Self::Stdio(program(fields)?),
            TransportKind::StreamableHttp => Self::StreamableHttp(remote(fields)?),
            TransportKind::Sse => Self::Sse(remote(fields)?),
        })
    }

    /// A digest that is equal for rows that run the same server, in whatever folder.
    pub fn fingerprint(&self) -> [u8; 32] {
        let identity = match self {
            Self::Stdio(Program { command, args, env, .. }) => json!([command, args, env]),
            Self::StreamableHttp(remote) | Self::Sse(remote) => json!(remote.url.as_str()),
        };
        Sha256::digest(identity.to_string()).into()
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Self::StreamableHttp(remote) | Self::Sse(remote) = self { Some(remote) } else { None }
    }

    /// The variables or headers whose value holds a `${NAME}`, which other clients expand.
    pub fn unexpanded(&self) -> impl Iterator<Item = &String> {
        let (Self::Stdio(Program { env: pairs, .. })
        | Self::StreamableHttp(Remote { headers: pairs, .. })
        | Self::Sse(Remote { headers: pairs, .. })) = self;
        let is_reference = |rest: &str| rest.trim_start_matches("env:").starts_with(|c: char| c.is_ascii_uppercase());
        pairs.iter().filter(move |(_, value)| value.split("${").skip(1).any(is_reference)).map(|(name, _)| name)
    }
}

pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone)]
pub struct Remote {
    /// Without user and password, which have become a header.
    pub url: Url,
    /// With lower-case names.
    pub headers: BTreeMap<String, String>,
    pub oauth: Option<Box<OAuth>>,
    /// Whether to try the older transport if the server turns Streamable HTTP down.
    pub sse_fallback: bool,
}

impl Remote {
    pub const USER_AGENT: &str = concat!("cordis-mcp/", env!("CARGO_PKG_VERSION"));

    pub fn has_authorization(&self) -> bool {
        self.headers.contains_key("authorization")
    }

    pub fn may_hold_a_key(&self) -> bool {
        self.url.query().is_some() || self.headers.keys().any(|name| name != "user-agent")
    }
}

/// Fails if one of these fields, which belong to another transport, is given.
fn refuse_given<const N: usize>(fields: [(&str, bool); N], transport: &str) -> Result<(), Fault> {
    let given = fields.into_iter().find(|(_, is_given)| *is_given);
    given.map_or(Ok(()), |(field, _)| Err(Fault::new([field], format!("applies only to {transport}"))))
}

fn program(fields: &Fields) -> Result<Program, Fault> {
    let for_http =
        [("url", !fields.url.is_empty()), ("headers", !fields.headers.is_empty()), ("oauth", fields.oauth.is_some())];
    refuse_given(for_http, "the HTTP transports")?;
    if fields.command.trim().is_empty() {
        return Err(Fault::new(["command"], "is required for the stdio transport"));
    }
    if let Some(name) = fields.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(Fault::new(
            ["env"],
            format!(
                "a variable's name cannot be empty or hold `=`, as `{}` does",
                name.split('=').next().unwrap_or_default()
            ),
        ));
    }
    let texts = [("command", &fields.command), ("cwd", &fields.cwd)]
        .into_iter()
        .chain(fields.args.iter().map(|arg| ("args", arg)))
        .chain(fields.env.values().map(|value| ("env", value)));
    if let Some((field, _)) = texts.into_iter().find(|(_, text)| text.contains('\0')) {
        return Err(Fault::new([field], "cannot hold a zero byte"));
    }
    fields.sandbox.iter().try_for_each(Sandbox::check)?;
    let cwd = Some(fields.cwd.clone()).filter(|cwd| !cwd.is_empty());
    Ok(Program {
        command: fields.command.clone(),
        args: fields.args.clone(),
        env: fields.env.clone(),
        cwd,
        sandbox: fields.sandbox.clone(),
    })
}

fn remote(fields: &Fields) -> Result<Remote, Fault> {
    let for_stdio = [
        ("command", !fields.command.is_empty()),
        ("args", !fields.args.is_empty()),
        ("env", !fields.env.is_empty()),
        ("cwd", !fields.cwd.is_empty()),
        ("sandbox", fields.sandbox.is_some()),
    ];
    refuse_given(for_stdio, "the stdio transport")?;
    let url = Url::parse(&fields.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| Fault::new(["url"], "must be a URL that starts with http:// or https://"))?;
    let mut headers = BTreeMap::from([("user-agent".into(), Remote::USER_AGENT.into())]);
    if let Some(credentials) = basic_credentials(&url) {
        headers.insert("authorization".into(), format!("Basic {credentials}"));
        // These fail only for a URL without a host, and an HTTP one has a host.
        let _ = url.set_username("");
        let _ = url.set_password(None);
    }
    for (name, value) in &fields.headers {
        // The name is not repeated: a whole `Name: secret` may have been typed as one.
        let valid_name = HeaderName::try_from(name)
            .map_err(|_| Fault::new(["headers"], "a header's name cannot hold spaces, colons or the like"))?;
        HeaderValue::try_from(value.trim())
            .map_err(|_| Fault::new(["headers", name], "cannot hold line breaks or other control characters"))?;
        if !OWN_HEADERS.contains(&valid_name.as_str()) {
            headers.insert(valid_name.to_string(), value.trim().into());
        }
    }
    fields.oauth.iter().try_for_each(OAuth::check)?;
    // The older transport has no modern era.
    let sse_fallback = fields.sse_fallback && fields.protocol != Protocol::Modern;
    Ok(Remote { url, headers, oauth: fields.oauth.clone().map(Box::new), sse_fallback })
}
