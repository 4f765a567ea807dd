//! Reads one server's entry. The clients' field names do not clash, and people copy entries from one client to another,
//! so one reader serves them all. It takes each field that it understands, and reports those that are left.

use std::path::Path;

use serde_json::{Map, Value};

use crate::client::{Client, Declared};
use crate::env_file;
use crate::error::ServerError;
use crate::references::{self, Reference, Scope};
use crate::server::{Server, Transport};
use crate::template::{Piece, Template, is_identifier};

/// Fields that say nothing about how a server runs.
const DESCRIPTIVE_FIELDS: [&str; 5] = ["description", "name", "gallery", "version", "$schema"];

pub fn read(entry: Value, client: &dyn Client, scope: &Scope) -> Result<Server, ServerError> {
    let Value::Object(fields) = entry else { return Err(ServerError::NotAnObject) };
    let mut reader = Reader { fields, client, scope, server: Server::new(scope.server_name.into()) };
    reader.server.transport = reader.transport()?;
    match reader.server.transport {
        Transport::Stdio => reader.program()?,
        Transport::StreamableHttp | Transport::Sse => reader.remote()?,
    }
    reader.settings()?;
    let Reader { fields, mut server, .. } = reader;
    server.check_address()?;
    let unread: Vec<_> = fields.iter().filter(|(key, value)| has_effect(key, value)).map(|(key, _)| &**key).collect();
    if !unread.is_empty() {
        server.notes.push(format!("not carried over: {}", unread.join(", ")));
    }
    Ok(server)
}

fn has_effect(key: &str, value: &Value) -> bool {
    let is_empty = value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty);
    !(DESCRIPTIVE_FIELDS.contains(&key) || value.is_null() || is_empty)
}

/// Whether a command runs `cordis-mcp serve` on this machine, directly or through a shell.
fn runs_own_gateway(command: &str, args: &[String]) -> bool {
    let is_local = ["cordis-mcp", "env", "sh", "bash", "zsh"].iter().any(|name| Path::new(command).ends_with(name));
    let words = command.split_whitespace().chain(args.iter().flat_map(|arg| arg.split_whitespace()));
    is_local && words.skip_while(|word| !Path::new(word).ends_with("cordis-mcp")).any(|word| word == "serve")
}

fn wrong_type(field: &str, expected: &'static str) -> ServerError {
    ServerError::WrongType { field: field.into(), expected }
}

fn as_text(value: &Value, field: &str) -> Result<String, ServerError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        // As JavaScript spells it, in which 8080.0 is 8080.
        Value::Number(number) if number.is_f64() => Ok(number.as_f64().unwrap_or_default().to_string()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(wrong_type(field, "hold text")),
    }
}

struct Reader<'a> {
    /// The fields that have not been read yet.
    fields: Map<String, Value>,
    client: &'a dyn Client,
    scope: &'a Scope<'a>,
    server: Server,
}

impl Reader<'_> {
    fn take(&mut self, key: &str) -> Option<Value> {
        self.fields.shift_remove(key).filter(|value| !value.is_null())
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, ServerError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let text = as_text(&value, key)?;
        Ok(if text.is_empty() { None } else { Some(text) })
    }

    /// The first of these fields that is given.
    fn first_text(&mut self, keys: &[&str]) -> Result<Option<String>, ServerError> {
        keys.iter().find_map(|key| self.text(key).transpose()).transpose()
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>, ServerError> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        text.parse().map(Some).map_err(|_| wrong_type(key, "be true or false"))
    }

    fn list(&mut self, key: &str) -> Result<Option<Vec<String>>, ServerError> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let items = value.as_array().ok_or_else(|| wrong_type(key, "be a list"))?;
        items.iter().map(|item| as_text(item, key).map(Some)).collect()
    }

    fn pairs(&mut self, key: &str) -> Result<Vec<(String, String)>, ServerError> {
        let Some(value) = self.take(key) else { return Ok(Vec::new()) };
        let members = value.as_object().ok_or_else(|| wrong_type(key, "map names to text"))?;
        let mut pairs = Vec::new();
        for (name, value) in members {
            if value.is_null() {
                // As an unread field, it is reported as not carried over.
                self.fields.insert(format!("{key}.{name} (null)"), true.into());
            } else {
                pairs.push((name.clone(), as_text(value, key)?));
            }
        }
        Ok(pairs)
    }

    /// Reads a duration in a unit of `unit` milliseconds.
    fn millis(&mut self, key: &str, unit: f64) -> Result<Option<u64>, ServerError> {
        let Some(text) = self.text(key)? else { return Ok(None) };
        let count = text.parse::<f64>().ok().filter(|count| count.is_finite());
        let count = count.ok_or_else(|| wrong_type(key, "be a number"))?;
        // Some other clients count `timeout` in seconds, and their entries get copied around.
        if count <= 0.0 || (key == "timeout" && count < 1000.0) {
            self.server.notes.push(format!("not carried over: {key}, as no call would finish in {count} ms"));
            return Ok(None);
        }
        Ok(Some(((count * unit).round() as u64).max(1)))
    }

    /// Resolves the references in a text as the client does.
    fn expand(&mut self, text: &str) -> Template {
        let under_home = text.strip_prefix('~').filter(|rest| rest.starts_with('/') && self.client.expands_tilde());
        let notes = &mut self.server.notes;
        let mut template = references::expand(under_home.unwrap_or(text), |reference| {
            let piece = self.client.resolve(reference, self.scope, notes);
            let looks_intended = match reference {
                Reference::Braced(_) => true,
                Reference::Bare(word) => is_identifier(word) && text.strip_prefix('$') == Some(word),
            };
            // The note does not repeat the reference, which may be part of a password.
            if piece.is_none() && looks_intended {
                notes.push(format!("a `$` reference stays text, as {} does not expand that form", self.client.name()));
            }
            piece
        });
        if under_home.is_some() {
            template.pieces.insert(0, Piece::Home);
        }
        template
    }

    fn has(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| !value.is_null() && value != "")
    }

    fn transport(&mut self) -> Result<Transport, ServerError> {
        let kind = self.first_text(&["type", "transport"])?;
        let kind = kind.map(|kind| kind.to_lowercase().replace(['-', '_', ' '], ""));
        let declared = match kind.as_deref() {
            Some("stdio" | "local") => return Ok(Transport::Stdio),
            Some("streamablehttp") => return Ok(Transport::StreamableHttp),
            Some("http") => Declared::Http,
            Some("sse") => Declared::Sse,
            Some(other) => return Err(ServerError::UnsupportedTransport(other.into())),
            None if self.has("command") => return Ok(Transport::Stdio),
            None => Declared::Nothing,
        };
        if self.has("httpUrl") {
            return Ok(Transport::StreamableHttp);
        }
        let url = ["url", "serverUrl"].iter().find_map(|key| self.fields.get(*key)?.as_str()).unwrap_or_default();
        Ok(self.client.remote_transport(declared, url))
    }

    fn program(&mut self) -> Result<(), ServerError> {
        let command = self.text("command")?.ok_or(ServerError::NoCommand)?;
        let args = self.list("args")?.unwrap_or_default();
        if runs_own_gateway(&command, &args) {
            return Err(ServerError::OwnGateway);
        }
        self.server.address = self.expand(&command);
        self.server.args = args.iter().map(|arg| self.expand(arg)).collect();
        self.server.cwd = match self.text("cwd")? {
            Some(cwd) => Some(self.scope.absolute_path(self.expand(&cwd))),
            None => self.scope.project.map(|folder| Template::literal(&folder.to_string_lossy())),
        };
        self.env_file()?;
        let passed_on = self.take("env_vars").unwrap_or_else(|| Value::Array(Vec::new()));
        for variable in passed_on.as_array().ok_or_else(|| wrong_type("env_vars", "be a list"))? {
            let name = as_text(variable.get("name").unwrap_or(variable), "env_vars")?;
            self.server.set_variable(name.clone(), Piece::IfSet(name).into())?;
        }
        for (name, value) in self.pairs("env")? {
            let value = self.expand(&value);
            self.server.set_variable(name, value)?;
        }
        if self.flag("sandboxEnabled")? == Some(true) {
            self.server.disabled = true;
            self.server.notes.push("disabled, because it ran in a sandbox and would run without one here".into());
        }
        Ok(())
    }

    fn env_file(&mut self) -> Result<(), ServerError> {
        let Some(named) = self.text("envFile")? else { return Ok(()) };
        let path = self.expand(&named);
        let read = self.scope.locate(&path).ok_or_else(|| std::io::Error::other("its path holds a variable"));
        let note = match read.and_then(|path| (self.scope.origin.read)(&path)) {
            Ok(text) => {
                for (name, value) in env_file::parse(&text) {
                    self.server.set_variable(name, Template::secret(&value))?;
                }
                format!("the variables of {named} were copied; later edits of that file have no effect")
            }
            Err(error) => format!("not carried over: envFile {named}: {error}"),
        };
        self.server.notes.push(note);
        Ok(())
    }

    fn remote(&mut self) -> Result<(), ServerError> {
        let url = self.first_text(&["httpUrl", "url", "serverUrl"])?.ok_or(ServerError::NoAddress)?;
        self.server.address = self.expand(url.trim());
        for (name, value) in [self.pairs("headers")?, self.pairs("http_headers")?].concat() {
            let value = self.expand(&value);
            self.server.set_header(name, value)?;
        }
        for (name, variable) in self.pairs("env_http_headers")? {
            self.server.set_header(name, Piece::IfSet(variable).into())?;
        }
        let token = self.text("bearer_token")?.map(Piece::Text);
        if let Some(token) = self.text("bearer_token_env_var")?.map(Piece::variable).or(token) {
            self.server
                .set_header("Authorization".into(), [Piece::Text("Bearer ".into()), token].into_iter().collect())?;
        }
        self.oauth()
    }

    fn oauth(&mut self) -> Result<(), ServerError> {
        // The members become fields such as `oauth.clientId`, so that unread ones are reported one by one.
        for section in ["oauth", "auth"] {
            if let Some(Value::Object(members)) = self.fields.get(section).cloned() {
                self.take(section);
                self.fields.extend(members.into_iter().map(|(key, value)| (format!("{section}.{key}"), value)));
            }
        }
        if self.flag("oauth.enabled")? == Some(false) {
            return Ok(());
        }
        let id = self.first_text(&["oauth.clientId", "oauth.client_id", "auth.CLIENT_ID"])?;
        let secret = self.first_text(&["oauth.clientSecret", "auth.CLIENT_SECRET"])?;
        self.server.oauth.client_id = id.map(|id| self.expand(&id));
        self.server.oauth.client_secret = secret.map(|secret| self.expand(&secret));
        let port = self.text("oauth.callbackPort")?;
        self.server.oauth.callback_port =
            port.map(|port| port.parse()).transpose().map_err(ServerError::InvalidCallbackPort)?;
        for key in ["oauth.scopes", "auth.scopes", "scopes"] {
            let is_list = self.fields.get(key).is_some_and(Value::is_array);
            let scopes = if is_list { self.list(key)?.map(|scopes| scopes.join(" ")) } else { self.text(key)? };
            self.server.oauth.scopes.extend(scopes.unwrap_or_default().split_whitespace().map(String::from));
        }
        Ok(())
    }

    fn settings(&mut self) -> Result<(), ServerError> {
        self.server.disabled |= self.flag("disabled")? == Some(true);
        self.server.disabled |= self.flag("enabled")? == Some(false);
        self.server.required = self.flag("required")? == Some(true);
        self.server.call_timeout_ms = self.millis("tool_timeout_sec", 1e3)?.or(self.millis("timeout", 1.0)?);
        self.server.startup_timeout_ms =
            self.millis("startup_timeout_sec", 1e3)?.or(self.millis("startup_timeout_ms", 1.0)?);
        self.server.include_tools = self.list("includeTools")?.or(self.list("enabled_tools")?);
        for key in ["excludeTools", "disabled_tools", "disabledTools"] {
            let names = self.list(key)?;
            self.server.exclude_tools.extend(names.into_iter().flatten());
        }
        Ok(())
    }
}
