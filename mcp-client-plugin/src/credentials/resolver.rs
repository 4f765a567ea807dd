//! Turns a row's config into settings that hold the values of its credentials.

use std::time::Duration;

use cordis_secrets::store::{Secret, Secrets, StoreError};
use host_abi::{Config, Fault, Runtime};

use super::command;
use crate::config::{Credentials, Settings};
use crate::environment;
use crate::failure::Failure;

/// How soon the store is read again while the host lacks descriptors or memory.
const SHORTAGE_DELAY: Duration = Duration::from_millis(200);

/// Why a row is blocked until the user acts.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error(
        "no value for the credential {}; run `cordis-mcp secret set {}`, or set the variable where cordis-mcp is started",
        .0.join(", "),
        if let [only] = &.0[..] { only } else { "NAME" }
    )]
    Missing(Vec<String>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// A row's config, and what its credentials stood for when the row was started. The host starts the row anew when the
/// store changes any of them.
pub struct Resolver {
    config: Config,
    credentials: Credentials,
}

impl Resolver {
    /// Runs no command.
    pub async fn new(config: Config, runtime: &Runtime) -> Result<Self, Unavailable> {
        let names = Settings::credential_names(&config);
        let mut credentials = Credentials::new();
        if names.is_empty() {
            return Ok(Self { config, credentials });
        }
        let environment = environment::of(runtime);
        let stored = loop {
            match Secrets::of(&environment) {
                Err(error) if error.is_temporary() => runtime.sleep(SHORTAGE_DELAY).await,
                outcome => break outcome?,
            }
        };
        let mut missing = Vec::new();
        for name in names {
            match stored.look_up(&name, &environment) {
                Some(secret) => _ = credentials.insert(name, secret),
                None => missing.push(name),
            }
        }
        if missing.is_empty() { Ok(Self { config, credentials }) } else { Err(Unavailable::Missing(missing)) }
    }

    pub fn has_commands(&self) -> bool {
        self.credentials.values().any(|secret| matches!(secret, Secret::Command(_)))
    }

    /// The settings without the output of any command. If the row has one, they are not for connecting.
    pub fn without_commands(&self) -> Result<Settings, Fault> {
        Settings::resolve(&self.config, &self.credentials)
    }

    /// Runs the commands, one after the other so that a vault asks to be unlocked only once. Each gets `time_limit`.
    pub async fn run_commands(&self, time_limit: Duration, runtime: &Runtime) -> Result<Settings, Failure> {
        let mut credentials = self.credentials.clone();
        for (name, secret) in &mut credentials {
            if let Secret::Command(script) = secret {
                let output = command::output_of(script, time_limit, runtime).await;
                *secret = Secret::Value(output.map_err(|error| error.into_failure(name))?);
            }
        }
        Settings::resolve(&self.config, &credentials).map_err(|fault| {
            Failure::Lost(format!("with what its secret commands print, {}: {fault}", fault.path.join(".")))
        })
    }
}
