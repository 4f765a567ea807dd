//! How an agent starts the gateway for one row: the command line, and the variables that it must pass.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cordis_os::Environment;
use cordis_secrets::credentials::{is_withheld, passwords_in};

use super::agent::{Agent, Passing};
use super::error::Obstacle;
use super::rows::Needs;

/// The variables that move our folders, each with the place in the home folder that it replaces.
const FOLDER_VARIABLES: [(&str, &str); 3] =
    [("XDG_CONFIG_HOME", ".config"), ("XDG_STATE_HOME", ".local/state"), ("XDG_CACHE_HOME", ".cache")];
/// The agent has followed these for a remote server. Now the gateway makes the requests.
const NETWORK_VARIABLES: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// The command that entries are pointed at.
#[derive(Clone)]
pub struct Gateway {
    /// An absolute path, because an agent that was started from the desktop may have another `PATH`.
    pub program: PathBuf,
    /// An absolute path, unless the config is the user's.
    pub config: Option<PathBuf>,
    /// The user's folder and variables.
    pub environment: Environment,
}

/// What an entry runs.
#[derive(Clone)]
pub struct Launch {
    /// The gateway's program.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
    pub(super) variables: BTreeMap<String, Passed>,
}

/// How an entry passes one variable.
#[derive(Clone)]
pub(super) enum Passed {
    Value(String),
    /// A text that the agent expands.
    Reference(String),
    ByName,
}

impl Gateway {
    /// `references` has the text by which the original entry has referred to each variable. It is passed on as it is,
    /// so that defaults and prompts keep working.
    pub(super) fn launch(
        &self,
        agent: &Agent,
        row: &str,
        needs: &Needs,
        references: &BTreeMap<String, String>,
    ) -> Result<Launch, Obstacle> {
        let mut args = vec!["serve".to_owned()];
        if let Some(config) = &self.config {
            args.extend(["--config".into(), as_text(agent, config)?]);
        }
        if row.starts_with('-') {
            args.push("--".into());
        }
        args.push(row.into());

        let mut variables = BTreeMap::new();
        for name in &needs.variables {
            variables.extend(self.pass(agent, name, references.get(name))?.map(|passed| (name.clone(), passed)));
        }
        for name in NETWORK_VARIABLES.into_iter().filter(|name| needs.is_remote && !agent.passes_unasked(name)) {
            if self.environment.var(name).is_some()
                && let Ok(Some(passed)) = self.pass(agent, name, None)
            {
                variables.insert(name.into(), passed);
            }
        }
        // These are written out for every agent, as one that is started from the desktop lacks the shell's variables.
        let home = self.environment.home().unwrap_or_default();
        for (name, usual) in FOLDER_VARIABLES {
            let folder = Path::new(self.environment.var(name).unwrap_or_default());
            if folder.is_absolute() && folder != home.join(usual) {
                variables.insert(name.into(), Passed::Value(as_text(agent, folder)?));
            }
        }
        Ok(Launch { program: as_text(agent, &self.program)?, args, variables })
    }

    /// `None` if the entry need not mention the variable.
    fn pass(&self, agent: &Agent, name: &str, reference: Option<&String>) -> Result<Option<Passed>, Obstacle> {
        Ok(match (agent.passing, reference, self.environment.text(name)) {
            (Passing::NotNeeded, ..) => None,
            (Passing::ShellReference | Passing::EditorReference, Some(text), _) => {
                Some(Passed::Reference(text.clone()))
            }
            (Passing::NameList | Passing::Impossible, ..) if agent.passes_unasked(name) => None,
            (Passing::NameList, ..) => Some(Passed::ByName),
            // A reference would turn an unset variable into an empty one, which a row's default does not replace.
            (_, _, None) => None,
            (Passing::EditorReference, ..) => None,
            (Passing::ShellReference, _, Some(value)) if agent.passes_unasked(name) && !is_secret(name, value) => None,
            (Passing::ShellReference, ..) => Some(Passed::Reference(format!("${{{name}}}"))),
            (Passing::Impossible, _, Some(value)) if is_secret(name, value) => {
                return Err(Obstacle::CannotPass(name.into()));
            }
            (Passing::Impossible, _, Some(value)) => Some(Passed::Value(value.into())),
        })
    }

    /// What the gateway would get from `agent` for these entries, if that ran in `folder` with the user's variables.
    pub fn environment_under(&self, agent: &Agent, launches: &[&Launch], folder: &Path) -> Environment {
        let is_passed = |name: &str| {
            agent.passes_unasked(name) || launches.iter().any(|launch| launch.variables.contains_key(name))
        };
        let variables = self.environment.variables().filter(|(name, _)| is_passed(&name.to_string_lossy()));
        let environment = Environment::new(folder, variables);
        if agent.id == "claude-code" { environment.with("CLAUDE_PROJECT_DIR", folder) } else { environment }
    }
}

impl Launch {
    /// The names of the variables that the entry passes.
    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    is_withheld(name, value) || passwords_in(value).next().is_some()
}

/// A path as a text that the agent leaves as it is.
fn as_text(agent: &Agent, path: &Path) -> Result<String, Obstacle> {
    let expands = !matches!(agent.passing, Passing::NameList | Passing::Impossible);
    let text = path.to_str().filter(|text| !(expands && text.contains(['$', '{'])));
    text.map(Into::into).ok_or_else(|| Obstacle::WouldExpand(path.display().to_string()))
}
