//! The folders in which clients keep a user's files.

use std::path::{Path, PathBuf};

use cordis_os::Environment;

/// The editors of the VS Code family, by the names of their folders.
const EDITORS: [&str; 5] = ["Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"];

pub struct UserPlaces<'a> {
    pub environment: &'a Environment,
    pub home: &'a Path,
}

impl UserPlaces<'_> {
    /// The folder that `variable` names, or else `default` in the home folder.
    pub fn folder(&self, variable: &str, default: &str) -> PathBuf {
        match self.environment.var(variable) {
            Some(named) if !named.is_empty() => named.into(),
            _ => self.home.join(default),
        }
    }

    /// A path in `~/.config`, which some programs use on every system.
    pub fn config_file(&self, relative: &str) -> PathBuf {
        self.folder("XDG_CONFIG_HOME", ".config").join(relative)
    }

    /// Where a desktop application keeps this file, on Linux and on macOS.
    pub fn application_files(&self, relative: &str) -> Vec<PathBuf> {
        vec![self.config_file(relative), self.home.join("Library/Application Support").join(relative)]
    }

    /// Where an extension of VS Code keeps this file, in each editor that can run it.
    pub fn extension_files(&self, relative: &str) -> Vec<PathBuf> {
        let stored = format!("User/globalStorage/{relative}");
        let desktop = EDITORS.iter().flat_map(|editor| self.application_files(&format!("{editor}/{stored}")));
        desktop.chain([self.home.join(".vscode-server/data").join(&stored)]).collect()
    }
}

/// What is in a folder, sorted; nothing if it cannot be listed.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The JSON and YAML files in a folder.
pub fn configs_in(folder: &Path) -> Vec<PathBuf> {
    let is_config = |path: &PathBuf| path.extension().is_some_and(|it| it == "json" || it == "yaml" || it == "yml");
    children(folder).into_iter().filter(is_config).collect()
}
