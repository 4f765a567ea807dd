//! A row's config, checked.

mod fields;
mod filter;
mod oauth;
mod role;
mod sandbox;
mod schema;
mod secrets;
mod target;
mod templates;
mod values;

use std::time::Duration;

use host_abi::{Config, Fault};

use self::fields::{DEFAULT_SUMMARY_LENGTH, Fields, MIN_SUMMARY_LENGTH, ToolLoading};
pub use self::fields::{Protocol, Reconnect, Scope, Start};
pub use self::filter::{Filter, Names, Selection};
pub use self::oauth::{CallbackHost, OAuth, is_scope};
pub use self::role::{Role, SharedServer};
pub use self::sandbox::Sandbox;
pub use self::schema::schema;
pub use self::secrets::find_secrets;
pub use self::target::{Program, Remote, Target};
pub use self::templates::Credentials;
use crate::naming;

pub struct Settings {
    pub server_name: String,
    pub target: Target,
    pub call_timeout: Duration,
    pub startup_timeout: Duration,
    pub close_timeout: Duration,
    pub fail_on_startup_error: bool,
    pub start: Start,
    pub idle_timeout: Option<Duration>,
    pub reconnect: Reconnect,
    pub max_message_bytes: usize,
    pub max_instruction_bytes: usize,
    /// How long the summary of each tool may be, if the row's tools are loaded on demand.
    pub on_demand_summary_length: Option<u32>,
    pub protocol: Protocol,
    pub filter: Filter,
    pub max_concurrent_calls: Option<usize>,
    pub resources: bool,
    pub roots: bool,
    pub scope: Scope,
    pub role: Role,
    /// The config as JSON, with its defaults filled in and its templates resolved.
    pub evaluated: String,
    /// What its templates have resolved to.
    pub template_secrets: Vec<String>,
}

impl Settings {
    /// Checks a config without resolving its templates. The result describes the row, but is not for connecting.
    pub fn check(config: &Config) -> Result<Self, Fault> {
        let mut fields = Fields::read(config)?;
        if fields.expand_templates {
            templates::check(&mut fields)?;
        }
        Self::from_fields(fields, config)
    }

    /// The names in a config's templates, sorted.
    pub fn credential_names(config: &Config) -> Vec<String> {
        if config.value["expandTemplates"] != true {
            return Vec::new();
        }
        Fields::read(config).map(|mut fields| templates::names(&mut fields).into_iter().collect()).unwrap_or_default()
    }

    /// Reads a config and resolves its templates.
    pub fn resolve(config: &Config, credentials: &Credentials) -> Result<Self, Fault> {
        let mut fields = Fields::read(config)?;
        let template_secrets =
            if credentials.is_empty() { Vec::new() } else { templates::expand(&mut fields, credentials) };
        let evaluated = serde_json::json!(fields).to_string();
        Ok(Self { evaluated, template_secrets, ..Self::from_fields(fields, config)? })
    }

    fn from_fields(fields: Fields, config: &Config) -> Result<Self, Fault> {
        if !naming::is_server_name(&fields.server_name) {
            return Err(Fault::new(["serverName"], "must be 1 to 32 of the characters A-Z, a-z, 0-9, _ and -"));
        }
        if fields.reconnect.initial_delay_ms.0 > fields.reconnect.max_delay_ms.0
            && config.value["reconnect"].get("initialDelayMs").is_some()
        {
            return Err(Fault::new(["reconnect", "initialDelayMs"], "must not be above maxDelayMs"));
        }
        if fields.catalog_description_max_length.is_some_and(|length| length < MIN_SUMMARY_LENGTH) {
            return Err(Fault::new(["catalogDescriptionMaxLength"], format!("must be at least {MIN_SUMMARY_LENGTH}")));
        }
        Ok(Self {
            start: if fields.fail_on_startup_error { Start::Eager } else { fields.start },
            idle_timeout: fields.idle_timeout_ms.map(|timeout| timeout.0),
            target: Target::read(&fields)?,
            filter: Filter::new(fields.include_tools, fields.exclude_tools)?,
            server_name: fields.server_name,
            call_timeout: fields.tool_call_timeout_ms.0,
            startup_timeout: fields.startup_timeout_ms.0,
            close_timeout: fields.close_timeout_ms.0,
            fail_on_startup_error: fields.fail_on_startup_error,
            reconnect: fields.reconnect,
            max_message_bytes: fields.max_message_bytes.get(),
            max_instruction_bytes: fields.max_instruction_bytes.get(),
            on_demand_summary_length: match fields.tool_loading {
                ToolLoading::Eager => None,
                ToolLoading::OnDemand => Some(fields.catalog_description_max_length.unwrap_or(DEFAULT_SUMMARY_LENGTH)),
            },
            protocol: fields.protocol,
            max_concurrent_calls: fields.max_concurrent_calls.map(|limit| limit.get() as usize),
            resources: fields.resources,
            roots: fields.roots,
            scope: fields.scope,
            role: Role::Own,
            evaluated: String::new(),
            template_secrets: Vec::new(),
        })
    }
}
