//! Finds the servers that an agent has for single projects. They are not moved, so the user has to be told of them.

use std::path::PathBuf;

use cordis_os::files::is_same_path;
use cordis_os::{Environment, folders};
use serde_json::Value;

use super::agent::Agent;
use super::entry;
use super::file::AgentFile;
use crate::fields::members_of;

/// Entries that an agent runs directly in one project. There, each replaces the user's entry of its name.
pub struct ProjectEntries {
    /// The project's folder.
    pub project: PathBuf,
    /// The file that has them.
    pub file: PathBuf,
    /// Their names.
    pub names: Vec<String>,
}

/// Those in the user's own files, for any project, and those in the files of the current project. A file that cannot be
/// read is passed over.
pub fn project_entries(agent: &'static Agent, environment: &Environment) -> Vec<ProjectEntries> {
    let mut found = Vec::new();
    let user_files = agent.files(environment);
    for file in user_files.iter().filter_map(|path| AgentFile::read(agent, path).ok()) {
        for (project, servers) in agent.client().servers_by_project(&file.document) {
            let names = direct(members_of(servers));
            found.push(ProjectEntries { project: project.into(), file: file.path.clone(), names });
        }
    }
    let project = folders::project_of(environment.folder());
    for path in agent.client().project_files().iter().map(|name| project.join(name)) {
        if !user_files.iter().any(|own| is_same_path(own, &path))
            && let Ok(file) = AgentFile::read(agent, &path)
        {
            found.push(ProjectEntries { project: project.into(), file: path, names: direct(file.entries()) });
        }
    }
    found.retain(|entries| !entries.names.is_empty());
    found
}

fn direct<'a>(entries: impl Iterator<Item = (&'a String, &'a Value)>) -> Vec<String> {
    entries.filter(|(_, entry)| entry::is_direct(entry)).map(|(name, _)| name.clone()).collect()
}
