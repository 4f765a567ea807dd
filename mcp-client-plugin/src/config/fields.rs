//! A row's config as users write it. The doc comments become the editor's help.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use host_abi::{Config, Fault};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_path_to_error::Segment;

use super::oauth::{self, OAuth};
use super::sandbox::{self, Sandbox};
use super::values::Millis;
#[cfg(test)]
use super::values::Scalar;
use crate::backoff::Backoff;

/// The fields in which a number or a boolean is the text that was typed.
const TEXT_FIELDS: [&str; 8] =
    ["serverName", "command", "args", "env", "cwd", "headers", "includeTools", "excludeTools"];
pub const DEFAULT_SUMMARY_LENGTH: u32 = 160;
/// The lowest `catalogDescriptionMaxLength`: one character and an ellipsis.
pub const MIN_SUMMARY_LENGTH: u32 = 4;

/// One MCP server.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping with serverName and transport")]
pub struct Fields {
    /// Names the server's tools: `mcp__<serverName>__<tool>`.
    #[cfg_attr(test, schemars(pattern(r"^[A-Za-z0-9_-]{1,32}$")))]
    pub server_name: String,
    /// How the server is reached.
    pub transport: TransportKind,
    /// For streamable-http: whether to try the older sse transport if the server turns the handshake down.
    #[serde(default)]
    pub sse_fallback: bool,
    /// For stdio: the program, looked up on the child's PATH. No shell is involved.
    #[serde(default)]
    pub command: String,
    /// For stdio: the program's arguments.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<Scalar>"))]
    pub args: Vec<String>,
    /// For stdio: variables to add. The host's own credentials are not inherited.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Scalar>"))]
    pub env: BTreeMap<String, String>,
    /// For stdio: the working directory. Empty means the host's.
    #[serde(default)]
    pub cwd: String,
    /// For stdio: confines the server and its children to these files, and keeps them off the network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Sandbox>,
    /// For HTTP: the server's address.
    #[serde(default)]
    pub url: String,
    /// For HTTP: headers for each request.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Scalar>"))]
    pub headers: BTreeMap<String, String>,
    /// For HTTP: how `cordis-mcp login` logs in. Most servers need none of it.
    pub oauth: Option<OAuth>,
    /// The limit on a whole call, or on any other request of a client.
    #[serde(default = "one_minute")]
    pub tool_call_timeout_ms: Millis,
    /// The limit on connecting and listing the tools.
    #[serde(default = "one_minute")]
    pub startup_timeout_ms: Millis,
    /// The limit on closing the connection and ending the server.
    #[serde(default = "five_seconds")]
    pub close_timeout_ms: Millis,
    /// Whether `${credential:NAME}` is resolved in command, args, env, cwd, url, headers and oauth.clientSecret.
    #[serde(default)]
    pub expand_templates: bool,
    /// Whether the host fails to start if this server does.
    #[serde(default)]
    pub fail_on_startup_error: bool,
    /// When the server is started, and whether it is put to sleep if nobody uses it.
    #[serde(default)]
    pub start: Start,
    /// The server is put to sleep after this long without a request, unless it has an open subscription or task.
    pub idle_timeout_ms: Option<Millis>,
    /// How a server that has gone is brought back.
    #[serde(default)]
    pub reconnect: Reconnect,
    /// The limit on one message from the server.
    #[serde(default = "default_max_message_bytes")]
    pub max_message_bytes: NonZeroUsize,
    /// Which era of the protocol to speak.
    #[serde(default)]
    pub protocol: Protocol,
    /// Globs on the server's own tool names. If given, only tools that match one are offered.
    pub include_tools: Option<Vec<String>>,
    /// Globs on the server's own tool names. Tools that match one are not offered.
    #[serde(default)]
    pub exclude_tools: Vec<String>,
    /// The limit on calls at once, in all of your hosts that run this server. Further calls wait.
    pub max_concurrent_calls: Option<NonZeroU32>,
    /// Adds two tools, to list and to read the server's resources.
    #[serde(default)]
    pub resources: bool,
    /// Whether the server is told the client's roots, which can widen what it may touch.
    #[serde(default)]
    pub roots: bool,
    /// Who shares the server. A shared one runs in a background host, and outlives the command that has started it.
    #[serde(default)]
    pub scope: Scope,
    /// The limit on the server's instructions, where they stand beside other servers' and in `chat`.
    #[serde(default = "default_max_instruction_bytes")]
    pub max_instruction_bytes: NonZeroUsize,
    /// With `on-demand`, the view of all servers does not list the row's tools, and has `search_tools` find them.
    #[serde(default)]
    pub tool_loading: ToolLoading,
    /// How many characters `search_tools` may use to describe each tool of such a row. The default is 160.
    #[cfg_attr(test, schemars(range(min = MIN_SUMMARY_LENGTH)))]
    pub catalog_description_max_length: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Each serve, chat or call has its own.
    #[default]
    Client,
    /// One for all clients in the same project.
    Project,
    /// One for all of your clients.
    User,
}

impl Scope {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Project => "project",
            Self::User => "user",
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ToolLoading {
    #[default]
    Eager,
    OnDemand,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// At once. It is put to sleep if no request has used it after 30 s.
    #[default]
    Auto,
    /// With a stored catalogue, not until it is used.
    Lazy,
    /// At once, and it is kept.
    Eager,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum TransportKind {
    Stdio,
    StreamableHttp,
    Sse,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// Whichever the server speaks.
    #[default]
    Auto,
    /// 2024-11-05 to 2025-11-25.
    Legacy,
    /// 2026-07-28.
    Modern,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields, default, expecting = "a mapping")]
pub struct Reconnect {
    /// Whether to bring it back at all.
    pub enabled: bool,
    /// The first delay; each further one is twice as long.
    pub initial_delay_ms: Millis,
    /// The longest delay, and the uptime that refills the budget.
    pub max_delay_ms: Millis,
    /// The budget of restarts in a row. After it, a stdio row gives up and a remote row tries every maxDelayMs.
    pub max_attempts: u32,
}

impl Default for Reconnect {
    fn default() -> Self {
        Self {
            enabled: true,
            initial_delay_ms: Millis(Duration::from_millis(500)),
            max_delay_ms: Millis(Duration::from_secs(30)),
            max_attempts: 10,
        }
    }
}

impl Reconnect {
    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.initial_delay_ms.0, self.max_delay_ms.0)
    }
}

fn one_minute() -> Millis {
    Millis(Duration::from_secs(60))
}

fn five_seconds() -> Millis {
    Millis(Duration::from_secs(5))
}

fn default_max_instruction_bytes() -> NonZeroUsize {
    const { NonZeroUsize::new(32 << 10).unwrap() }
}

fn default_max_message_bytes() -> NonZeroUsize {
    const { NonZeroUsize::new(64 << 20).unwrap() }
}

impl Fields {
    pub fn read(config: &Config) -> Result<Self, Fault> {
        let mut value = config.value.clone();
        for (key, field) in value.as_object_mut().into_iter().flatten() {
            if TEXT_FIELDS.contains(&key.as_str()) {
                *field = config.as_typed[key].clone();
            } else {
                normalize(field);
            }
        }
        for (section, keys) in [("oauth", &oauth::TEXT_FIELDS[..]), ("sandbox", &sandbox::TEXT_FIELDS[..])] {
            for key in keys {
                if let Some(field) = value.get_mut(section).and_then(|section| section.get_mut(key)) {
                    *field = config.as_typed[section][key].clone();
                }
            }
        }
        // Any other field without a value counts as absent, but this one would then run the server unconfined.
        if value.get("sandbox").is_some_and(Value::is_null) {
            return Err(Fault::new(
                ["sandbox"],
                "has no value; write {} for the strictest sandbox, or remove the field",
            ));
        }
        normalize(&mut value);
        if value.is_array() {
            return Err(Fault::new::<&str>([], "must be a mapping with serverName and transport, not a list"));
        }
        // Serde would take a list for the fields in their order.
        if let Some(field) = ["reconnect", "oauth", "sandbox"].into_iter().find(|field| value[field].is_array()) {
            return Err(Fault::new([field], "must be a mapping, not a list"));
        }
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            });
            Fault::new(path, reword(&error.inner().to_string()))
        })
    }
}

/// Drops the members that are null, and makes a whole number of `1e6`.
fn normalize(value: &mut Value) {
    let Value::Object(members) = value else { return };
    members.retain(|_, member| !member.is_null());
    for member in members.values_mut() {
        let Some(number) = member.as_f64() else { continue };
        let whole = number as u64;
        if member.is_f64() && whole as f64 == number {
            *member = whole.into();
        }
    }
}

/// Serde's message in a config's terms, and without a misplaced text, which may be a secret.
fn reword(message: &str) -> String {
    const TERMS: [(&str, &str); 9] = [
        ("a nonzero u16", "a port from 1 to 65535"),
        ("a nonzero usize", "a whole number above 0"),
        ("a nonzero u32", "a whole number above 0"),
        ("u32", "a whole number"),
        ("f64", "a number"),
        ("a sequence", "a list"),
        ("a map", "a mapping"),
        ("a string", "text"),
        ("a boolean", "true or false"),
    ];
    match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid ")) {
        Some((_, expected)) => {
            format!("must be {}", TERMS.iter().find(|(term, _)| *term == expected).map_or(expected, |(_, plain)| plain))
        }
        None if message.starts_with("unknown field") => format!(
            "unknown field; {}",
            message.rsplit_once("`, expected").map_or(String::new(), |(_, known)| format!("expected{known}"))
        ),
        None => message.replace("unknown variant", "unknown value"),
    }
}
