//! Finds the configs that clients keep in their usual places.

use std::collections::HashSet;
use std::path::PathBuf;

use cordis_os::Environment;

use crate::client::{Client, UserPlaces};
use crate::clients::CLIENTS;
use crate::convert::{Import, import_file};
use crate::error::FileError;

/// A client's file that exists.
pub struct Discovered {
    /// The client in whose usual place it is.
    pub client: &'static dyn Client,
    /// Relative if it belongs to the project in the working folder.
    pub file: PathBuf,
    /// What it holds.
    pub import: Result<Import, FileError>,
}

/// The files of the project in the working folder, and then the user's. A file with several names is listed once.
pub fn discover(environment: &Environment) -> Vec<Discovered> {
    let places = UserPlaces { environment, home: &environment.home().unwrap_or_default() };
    let mut candidates = Vec::new();
    for &client in CLIENTS {
        candidates.extend(client.project_files().iter().map(|file| (client, PathBuf::from(file))));
    }
    for &client in CLIENTS {
        candidates.extend(client.user_files(&places).into_iter().map(|file| (client, file)));
    }

    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (client, file) in candidates {
        if environment.folder().join(&file).canonicalize().is_ok_and(|real| seen.insert(real)) {
            let import = import_file(&file, Some(client), None, environment);
            found.push(Discovered { client, file, import });
        }
    }
    found
}
