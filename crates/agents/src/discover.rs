//! Finds the configs that clients keep in their usual places.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cordis_os::Environment;

use crate::client::Client;
use crate::clients::CLIENTS;
use crate::convert::{Import, import_file};
use crate::error::FileError;
use crate::places::{UserPlaces, configs_in};

/// A client's file that exists.
pub struct Discovered {
    /// The client whose file it is.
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
        for path in client.project_files() {
            if path.ends_with('/') {
                let files = configs_in(&environment.folder().join(path));
                candidates
                    .extend(files.iter().filter_map(|file| Some((client, Path::new(path).join(file.file_name()?)))));
            } else {
                candidates.push((client, PathBuf::from(path)));
            }
        }
    }
    for &client in CLIENTS {
        candidates.extend(client.user_files(&places).into_iter().map(|file| (client, file)));
    }

    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (client, file) in candidates {
        if environment.folder().join(&file).canonicalize().is_ok_and(|real| seen.insert(real)) {
            // The file is recognized as it will be when the user names it.
            let import = import_file(&file, None, None, environment);
            let client = import.as_ref().map_or(client, |import| import.client);
            found.push(Discovered { client, file, import });
        }
    }
    found
}
