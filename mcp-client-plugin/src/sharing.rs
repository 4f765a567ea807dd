//! Divides a shared row between the background host and its clients.
//!
//! The background host does what concerns the server: it runs it, keeps its login, and enforces its limits. Each client
//! does what concerns that client: it filters and names the tools, sleeps, and decides when to start the server again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use cordis_os::Environment;
use cordis_sharing::{BACKGROUND_OPTION, ENDED_NOTICE, Ending, Idling};
use host_abi::{BACKGROUND_EXECUTABLE_OPTION, Row, Runtime};
use serde_json::{Map, Value, json};

use crate::config::{Role, Scope, Settings, SharedServer};
use crate::failure::Failure;

/// The fields that only the clients act on.
const CLIENT_FIELDS: [&str; 7] =
    ["includeTools", "excludeTools", "resources", "failOnStartupError", "expandTemplates", "start", "idleTimeoutMs"];
/// With `LC_*`, the variables that select no account: the search path, the locale and the display.
const NEUTRAL_VARIABLES: [&str; 7] = ["PATH", "LANG", "LANGUAGE", "TZ", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"];
/// These count in either case.
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
/// What the background host itself needs to reach a remote server. No program inherits them then.
const REMOTE_VARIABLES: [&str; 3] = ["XDG_STATE_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR"];
/// The background host has applied `maxMessageBytes`, and sends all pages of a list as one message.
const MAX_RELAYED_BYTES: usize = 1 << 30;

/// Sets the role that the row has in this host, and takes from it what its background host does in its place.
pub fn assign_role(settings: &mut Settings, runtime: &Runtime) {
    if runtime.option(BACKGROUND_OPTION).is_some() {
        settings.role = Role::Background;
        return;
    }
    let executable = runtime.option(BACKGROUND_EXECUTABLE_OPTION);
    let Some(executable) = executable.filter(|_| settings.scope != Scope::Client) else {
        settings.scope = Scope::Client;
        return;
    };
    let environment = crate::environment::of(runtime);
    let folder = match settings.scope {
        Scope::Project => cordis_os::folders::project_of(environment.folder()).into(),
        _ => environment.home().unwrap_or_else(|| "/".into()),
    };
    let mut row: Map<String, Value> = serde_json::from_str(&settings.evaluated).unwrap_or_default();
    if let Some(cwd) = row.get("cwd").and_then(Value::as_str).filter(|cwd| !cwd.is_empty()) {
        let absolute: std::path::PathBuf = environment.folder().join(cwd).components().collect();
        row.insert("cwd".into(), absolute.to_string_lossy().into());
    }
    let is_remote = settings.target.remote().is_some();
    // Logins are kept in the state folder, so another folder may mean another account.
    let logins = environment.state_folder().filter(|_| is_remote).unwrap_or_default();
    let mut variables = inherited_variables(&environment, is_remote);
    if row.contains_key("sandbox") {
        variables.extend([crate::process::sandbox::variable_for_background_host(runtime)]);
    }
    settings.role = Role::Client(Arc::new(SharedServer {
        name: settings.server_name.clone(),
        executable: environment.folder().join(executable),
        folder: folder.canonicalize().unwrap_or(folder),
        variables,
        identity: json!([row, logins.to_string_lossy()]).to_string(),
        idling: Idling {
            timeout: row.get("idleTimeoutMs").and_then(Value::as_u64).map(Duration::from_millis),
            is_eager: settings.fail_on_startup_error || row.get("start").is_some_and(|start| start == "eager"),
        },
        config: for_background_host(row, settings),
        secrets: std::mem::take(&mut settings.template_secrets),
        status: Default::default(),
    }));
    settings.max_concurrent_calls = None;
    settings.max_message_bytes = settings.max_message_bytes.max(MAX_RELAYED_BYTES);
}

fn for_background_host(mut row: Map<String, Value>, settings: &Settings) -> Value {
    row.retain(|field, _| !CLIENT_FIELDS.contains(&field.as_str()));
    // The delays still pace the attempts to fetch a list.
    let max_delay = settings.reconnect.max_delay_ms;
    let initial_delay = u64::from(settings.reconnect.initial_delay_ms).min(max_delay.into());
    row.insert("reconnect".into(), json!({"enabled": false, "initialDelayMs": initial_delay, "maxDelayMs": max_delay}));
    row.into()
}

/// Whichever client happens to be the first must not decide whose account the others use.
fn inherited_variables(environment: &Environment, is_remote: bool) -> BTreeMap<OsString, OsString> {
    let is_inherited = |name: &str| {
        NEUTRAL_VARIABLES.contains(&name)
            || name.starts_with("LC_")
            || PROXY_VARIABLES.contains(&name.to_ascii_uppercase().as_str())
            // The name of a Wayland display counts from this folder.
            || (name == "XDG_RUNTIME_DIR" && environment.var("WAYLAND_DISPLAY").is_some())
            || (is_remote && REMOTE_VARIABLES.contains(&name))
    };
    let inherited = environment.variables().filter(|(name, _)| name.to_str().is_some_and(is_inherited));
    let mut variables: BTreeMap<_, _> = inherited.map(|(name, value)| (name.into(), value.into())).collect();
    variables.extend(environment.home().map(|home| ("HOME".into(), home.into())));
    variables
}

/// Tells the background host around this row why its server has ended, which it passes on to its clients.
pub fn announce_end(row: &Row, cause: &Failure) {
    let masked = |text: &dyn std::fmt::Display| host_abi::redact(&text.to_string()).to_string();
    let ending = match cause {
        Failure::LoginNeeded(need) => Ending::LoginNeeded(masked(&need.cause)),
        Failure::Local(_) => Ending::Shortage(masked(cause)),
        _ if let Some(delay) = cause.retry_after() => Ending::Postponed(masked(cause), delay),
        _ => Ending::Lost(masked(cause)),
    };
    row.notify(ENDED_NOTICE, &json!(ending).to_string());
}
