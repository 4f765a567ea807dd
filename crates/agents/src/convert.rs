//! Turns a client's file into servers.

use std::path::{Path, PathBuf};

use cordis_config::read_text;
use cordis_os::Environment;
use serde_json::Value;

use crate::client::{Client, Evidence};
use crate::clients::CLIENTS;
use crate::entry;
use crate::error::{FileError, MAX_ENTRIES, ServerError};
use crate::names::distinct_names;
use crate::origin::Origin;
use crate::places::UserPlaces;
use crate::scope::{Place, Scope};
use crate::server::Server;
use crate::syntax::Syntax;

/// What was found in a client's file.
pub struct Import {
    /// The client by whose rules the file was read.
    pub client: &'static dyn Client,
    /// The servers that can become rows.
    pub servers: Vec<Server>,
    /// The user's servers that are not among those, because their project's section replaces them or turns them off.
    pub replaced_in_project: Vec<Server>,
    /// The name of each server that cannot, and why.
    pub refused: Vec<(String, ServerError)>,
    /// What the user should know about the file as a whole.
    pub notes: Vec<String>,
}

/// Reads a file and converts it. `client` and `project` override what the file's name, place and shape say.
pub fn import_file(
    file: &Path,
    client: Option<&'static dyn Client>,
    project: Option<&Path>,
    environment: &Environment,
) -> Result<Import, FileError> {
    let absolute = |path: &Path| -> PathBuf { environment.folder().join(path).components().collect() };
    let file = absolute(file);
    let project = project.map(absolute).map(|folder| folder.canonicalize().unwrap_or(folder));
    let home = &environment.home().unwrap_or_default();
    let origin = Origin {
        file: &file,
        project: project.as_deref(),
        current_folder: environment.folder(),
        home,
        read: read_text,
        is_file: Path::is_file,
    };
    let is_users = is_users_file(&file, &UserPlaces { environment, home });
    convert_file(&read_text(&file)?, client, &origin, is_users)
}

/// Whether a client keeps the user's servers at this path. A copy of `~/.config` elsewhere, as among dotfiles, counts.
fn is_users_file(file: &Path, places: &UserPlaces) -> bool {
    let is_copy_of = |usual: &Path| {
        usual.strip_prefix(places.home).is_ok_and(|path| path.starts_with(".config") && file.ends_with(path))
    };
    let mut usual_files =
        CLIENTS.iter().filter(|client| !client.is_plugin()).flat_map(|client| client.user_files(places));
    usual_files.any(|usual| usual == file || is_copy_of(&usual))
}

/// Converts the text of a file. A faulty server is listed in the result; only a fault of the whole file is an error.
pub fn convert(text: &str, client: Option<&'static dyn Client>, origin: &Origin) -> Result<Import, FileError> {
    convert_file(text, client, origin, false)
}

/// `is_users` says that the file is one of the user's, even if a project's file could have the same name.
fn convert_file(
    text: &str,
    named_client: Option<&'static dyn Client>,
    origin: &Origin,
    is_users: bool,
) -> Result<Import, FileError> {
    // Some file systems do not keep the case of a name.
    let lower_case_file = PathBuf::from(origin.file.as_os_str().to_ascii_lowercase());
    let apparent = Syntax::of(&lower_case_file, text);
    let syntax = named_client.filter(|client| !client.reads(apparent)).map_or(apparent, Client::syntax);
    let document = syntax.parse(text)?;
    let (client, evidence) = match named_client {
        Some(client) => (client, Some(Evidence::Explicit)),
        None => recognize(syntax, &lower_case_file, &document, origin),
    };
    // Roots can widen what a server may touch, so they are not given on a mere guess of whose file this is.
    let roots = client.sends_roots() && evidence >= Some(Evidence::Typical);

    let Some(users_part) = client.without_projects(&document) else {
        let by_place = if is_users { None } else { project_of(client, origin, &document) };
        return read_servers(client, &document, origin, origin.project.or(by_place.as_deref()), roots);
    };
    // In a file with sections, a named project chooses the section. The other servers stay the user's.
    let mut import = read_servers(client, &document, origin, None, roots)?;
    let is_listed = |name: &str| import.servers.iter().any(|server| server.name == name && server.project.is_none());
    let users = read_servers(client, &users_part, origin, None, roots)?.servers;
    import.replaced_in_project = users.into_iter().filter(|server| !is_listed(&server.name)).collect();
    Ok(import)
}

/// The project that a file belongs to. Its place counts even if its contents are in another client's form.
fn project_of(client: &dyn Client, origin: &Origin, document: &Value) -> Option<PathBuf> {
    if client.is_plugin() {
        return None;
    }
    let by_place = CLIENTS.iter().find_map(|client| origin.folder_above(client.project_files()));
    // In the home folder the same paths are the user's files.
    by_place.filter(|folder| folder != origin.home).or_else(|| client.project_of(origin, document))
}

fn read_servers(
    client: &'static dyn Client,
    document: &Value,
    origin: &Origin,
    file_project: Option<&Path>,
    roots: bool,
) -> Result<Import, FileError> {
    let mut import =
        Import { client, servers: Vec::new(), replaced_in_project: Vec::new(), refused: Vec::new(), notes: Vec::new() };
    for (name, outcome) in read_entries(client, document, origin, file_project, &mut import.notes)? {
        match outcome {
            Ok(mut server) => {
                server.roots = roots;
                if server.name != name {
                    server.notes.insert(0, format!("renamed from {name:?}"));
                }
                import.servers.push(server);
            }
            Err(error) if error.is_skip() => import.notes.push(format!("{name}: skipped: {error}")),
            Err(error) => import.refused.push((name, error)),
        }
    }
    Ok(import)
}

/// An entry's name in its file, and what has come of it.
pub(crate) type ReadEntry = (String, Result<Server, ServerError>);

/// Reads each entry of a file. `file_project` is the project that the whole file belongs to.
pub(crate) fn read_entries(
    client: &dyn Client,
    document: &Value,
    origin: &Origin,
    file_project: Option<&Path>,
    notes: &mut Vec<String>,
) -> Result<Vec<ReadEntry>, FileError> {
    let entries = client.entries(document, origin, notes)?;
    if entries.len() > MAX_ENTRIES {
        return Err(FileError::TooManyServers);
    }
    if entries.iter().map(|entry| entry.fields.to_string().matches("{file:").count()).sum::<usize>() > MAX_ENTRIES {
        return Err(FileError::TooManyFiles);
    }
    let valid_names = distinct_names(entries.iter().map(|entry| &entry.name));
    let mut outcomes = Vec::new();
    for (entry, server_name) in entries.into_iter().zip(&valid_names) {
        let project = entry.project.as_deref().or(file_project);
        let scope = Scope { server_name, origin, project, document, entry: &entry.fields, place: Place::Other };
        let mut outcome = entry::read(client, &scope);
        if let Ok(server) = &mut outcome {
            server.project = project.map(Into::into);
            server.exclude_tools.extend(entry.denied_tools);
            if entry.is_turned_off {
                server.disabled = true;
                server.notes.push(format!("disabled, as {} has it turned off here", client.name()));
            }
        }
        outcomes.push((entry.name, outcome));
    }
    Ok(outcomes)
}

/// The client with the strongest evidence that the file is its own. Of equals, the one that is listed first.
fn recognize(
    syntax: Syntax,
    file: &Path,
    document: &Value,
    origin: &Origin,
) -> (&'static dyn Client, Option<Evidence>) {
    let candidates = CLIENTS.iter().copied().filter(|client| client.reads(syntax));
    let rated =
        candidates.map(|client| (client, client.recognize(file, document).max(client.recognize_by_neighbours(origin))));
    rated.rev().max_by_key(|(_, evidence)| *evidence).expect("each syntax has a client")
}
