//! Turns a row's `sandbox` into the confinement of its program.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use cordis_os::process::Command;
use cordis_os::sandbox::{Confinement, Policy, Protected, SandboxError};
use cordis_os::{Environment, folders};
use host_abi::{CONFIG_FILES_OPTION, Runtime};

use crate::config::Sandbox;

/// Tells a background host what its client protects, as it has neither that client's variables nor its config.
const PROTECTED_VARIABLE: &str = "CORDIS_MCP_PROTECTED";
/// The pins of a config lie beside it.
const LOCK_FILE: &str = "cordis.lock";

/// Prepares the sandbox, and gives `command` the variables that it needs in there. The row's own variables stay.
pub fn confine(
    sandbox: &Sandbox,
    command: &mut Command,
    is_set_by_row: impl Fn(&str) -> bool,
    runtime: &Runtime,
) -> Result<Confinement, SandboxError> {
    let host = crate::environment::of(runtime);
    let child = Environment::new(command.folder.as_deref().unwrap_or(host.folder()), &command.variables);
    let absolute = |path: &String| child.folder().join(expand_home(path, &host));
    for folder in sandbox.write.iter().filter(|path| path.ends_with('/')) {
        // If this fails, the missing folder is reported below.
        let _ = folders::create_private(&absolute(folder));
    }
    let policy = Policy {
        read: sandbox.read.iter().map(absolute).collect(),
        write: sandbox.write.iter().map(absolute).collect(),
        network: sandbox.network,
        protected: protected(runtime, &host),
    };
    let confinement = Confinement::prepare(&policy, &command.executable, &child, &host)?;

    command.variables.remove(&OsString::from(PROTECTED_VARIABLE));
    let temporary = ["TMPDIR", "TMP", "TEMP"].map(|name| (name, confinement.temporary_folder().to_owned()));
    let git = readable_git_config(&confinement, &child).map(|file| ("GIT_CONFIG_GLOBAL", file));
    for (name, value) in temporary.into_iter().chain(git).filter(|(name, _)| !is_set_by_row(name)) {
        command.variables.insert(name.into(), value.into());
    }
    Ok(confinement)
}

/// The variable that a shared row with a sandbox passes to its background host.
pub fn variable_for_background_host(runtime: &Runtime) -> (OsString, OsString) {
    let Protected { hidden, read_only } = protected(runtime, &crate::environment::of(runtime));
    let as_text = |paths: Vec<PathBuf>| Vec::from_iter(paths.iter().map(|path| path.to_string_lossy().into_owned()));
    (PROTECTED_VARIABLE.into(), serde_json::json!([as_text(hidden), as_text(read_only)]).to_string().into())
}

/// Our own folders, and the files by which a server could change its own row.
fn protected(runtime: &Runtime, host: &Environment) -> Protected {
    let mut protected = Protected::own_folders(host);
    let listed = runtime.option(CONFIG_FILES_OPTION).unwrap_or_default().as_bytes();
    for name in listed.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let file = Path::new(std::ffi::OsStr::from_bytes(name));
        protected.read_only.extend([file.into(), file.with_file_name(LOCK_FILE)]);
    }
    let of_client = host.text(PROTECTED_VARIABLE).and_then(|text| serde_json::from_str::<Vec<Vec<String>>>(text).ok());
    if let Some([hidden, read_only]) = of_client.as_deref() {
        protected.hidden.extend(hidden.iter().map(PathBuf::from));
        protected.read_only.extend(read_only.iter().map(PathBuf::from));
    }
    protected
}

fn expand_home(path: &str, host: &Environment) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), host.home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Git refuses to run if one of the user's config files exists and cannot be read. This returns the file that it should
/// then use in their place.
fn readable_git_config(confinement: &Confinement, child: &Environment) -> Option<PathBuf> {
    let home = child.home()?;
    let config_home = child.var("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
    let mut files = match child.var("GIT_CONFIG_GLOBAL") {
        Some(named) => vec![named.into()],
        None => vec![home.join(".gitconfig"), config_home.join("git/config")],
    };
    files.retain(|file| file.exists());
    if files.iter().all(|file| confinement.allows_reading(file)) {
        return None;
    }
    Some(files.into_iter().find(|file| confinement.allows_reading(file)).unwrap_or_else(|| "/dev/null".into()))
}
