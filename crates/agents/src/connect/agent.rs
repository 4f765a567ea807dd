//! How each agent starts a local server, and how its file describes one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cordis_os::Environment;
use cordis_secrets::credentials::is_withheld;

use crate::client::Client;
use crate::clients::CLIENTS;
use crate::places::UserPlaces;

/// An agent that can be connected.
pub struct Agent {
    /// The name for a command line, which is also that of the [`Client`] that reads its files.
    pub id: &'static str,
    /// The key under which its file has the entries.
    section: &'static str,
    /// The `type` that a local entry must have, if the agent wants one.
    pub(super) local_type: Option<&'static str>,
    /// Whether `command` is a list that also holds the arguments.
    pub(super) has_command_list: bool,
    /// The key of an entry's variables.
    pub(super) env_key: &'static str,
    inherited: Inherited,
    pub(super) passing: Passing,
    /// Whether it merges the entries of one name from all its files.
    pub(super) merges_files: bool,
}

/// Which of an agent's variables its servers get unasked.
enum Inherited {
    All,
    Only(&'static [&'static str]),
    /// All but those whose names hold one of these, in any case.
    AllBut(&'static [&'static str]),
}

/// How an entry passes on a variable of the agent's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    NotNeeded,
    /// By its name, in `env_vars`.
    NameList,
    /// As `${NAME}`.
    ShellReference,
    /// As `${env:NAME}`. These agents also have references to the open folder, and to values that they prompt for.
    EditorReference,
    /// Only values can be written.
    Impossible,
}

const USUAL: Agent = Agent {
    id: "",
    section: "mcpServers",
    local_type: None,
    has_command_list: false,
    env_key: "env",
    inherited: Inherited::All,
    passing: Passing::NotNeeded,
    merges_files: false,
};

/// All agents that can be connected. Those that send roots come first, so that a row which they share with the others
/// is made with `roots: true`.
pub const AGENTS: &[Agent] = &[
    Agent { id: "claude-code", local_type: Some("stdio"), ..USUAL },
    Agent { id: "cursor", passing: Passing::EditorReference, ..USUAL },
    Agent {
        id: "gemini",
        inherited: Inherited::AllBut(&[
            "TOKEN",
            "SECRET",
            "PASSWORD",
            "PASSWD",
            "KEY",
            "AUTH",
            "CREDENTIAL",
            "CREDS",
            "PRIVATE",
            "CERT",
        ]),
        passing: Passing::ShellReference,
        ..USUAL
    },
    Agent {
        id: "opencode",
        section: "mcp",
        local_type: Some("local"),
        has_command_list: true,
        env_key: "environment",
        merges_files: true,
        ..USUAL
    },
    Agent { id: "vscode", section: "servers", local_type: Some("stdio"), passing: Passing::EditorReference, ..USUAL },
    Agent {
        id: "codex",
        section: "mcp_servers",
        inherited: Inherited::Only(&[
            "HOME", "PATH", "SHELL", "USER", "LOGNAME", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ",
        ]),
        passing: Passing::NameList,
        ..USUAL
    },
    Agent {
        id: "claude-desktop",
        inherited: Inherited::Only(&["HOME", "PATH", "SHELL", "USER", "LOGNAME", "TERM"]),
        passing: Passing::Impossible,
        ..USUAL
    },
];

impl Agent {
    /// The agent with this id.
    pub fn with_id(id: &str) -> Option<&'static Self> {
        AGENTS.iter().find(|agent| agent.id == id)
    }

    /// The name for messages.
    pub fn name(&self) -> &'static str {
        self.client().name()
    }

    pub(super) fn client(&self) -> &'static dyn Client {
        *CLIENTS.iter().find(|client| client.id() == self.id).expect("each agent has a reader")
    }

    /// The user's files of this agent that exist. A file with several names is listed once.
    pub fn files(&self, environment: &Environment) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let mut files = self.usual_files(environment);
        files.retain(|file| file.canonicalize().is_ok_and(|real| seen.insert(real)));
        files
    }

    /// The file that gets new entries. It need not exist.
    pub fn main_file(&self, environment: &Environment) -> Option<PathBuf> {
        let mut files = self.usual_files(environment);
        // opencode still reads `config.json`, but no longer documents it.
        files.retain(|file| !self.is_legacy_file(file) && !file.ends_with("opencode/config.json"));
        let existing = files.iter().find(|file| file.exists());
        let in_existing_folder = files.iter().find(|file| file.parent().is_some_and(Path::is_dir));
        existing.or(in_existing_folder).or(files.first()).cloned()
    }

    fn usual_files(&self, environment: &Environment) -> Vec<PathBuf> {
        let Some(home) = environment.home() else { return Vec::new() };
        let files = self.client().user_files(&UserPlaces { environment, home: &home });
        files.into_iter().map(|file| environment.folder().join(file)).collect()
    }

    /// VS Code used to keep servers among its settings.
    fn is_legacy_file(&self, file: &Path) -> bool {
        self.id == "vscode" && file.ends_with("settings.json")
    }

    /// The keys that lead to the entries in one of its files.
    pub(super) fn section_of(&self, file: &Path) -> Vec<&'static str> {
        if self.is_legacy_file(file) { vec!["mcp", self.section] } else { vec![self.section] }
    }

    pub(super) fn passes_unasked(&self, name: &str) -> bool {
        match self.inherited {
            Inherited::All => true,
            Inherited::Only(names) => names.contains(&name),
            Inherited::AllBut(fragments) => !fragments.iter().any(|part| name.to_ascii_uppercase().contains(part)),
        }
    }

    /// What an entry has among its variables in order to give its server this one of the agent's.
    pub fn example_of_passing(&self, name: &str) -> String {
        let reference = match self.passing {
            Passing::EditorReference => format!("${{env:{name}}}"),
            _ if self.id == "opencode" => format!("{{env:{name}}}"),
            _ => format!("${{{name}}}"),
        };
        format!("`\"{name}\": \"{reference}\"` under `{}`", self.env_key)
    }

    /// The variables of `environment` that this agent gives its servers, and that a host keeps from them.
    pub fn withheld_variables(&self, environment: &Environment) -> Vec<String> {
        let variables = environment.variables().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        let withheld = variables.filter(|(name, value)| self.passes_unasked(name) && is_withheld(name, value));
        withheld.map(|(name, _)| name.into_owned()).collect()
    }
}
