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
use crate::references::Scope;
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
    let origin = Origin {
        file: &file,
        project: project.as_deref(),
        current_folder: environment.folder(),
        home: &environment.home().unwrap_or_default(),
        read: read_text,
    };
    convert(&read_text(&file)?, client, &origin)
}

/// Converts the text of a file. A faulty server is listed in the result; only a fault of the whole file is an error.
pub fn convert(text: &str, client: Option<&'static dyn Client>, origin: &Origin) -> Result<Import, FileError> {
    // Some file systems do not keep the case of a name.
    let lower_case_file = PathBuf::from(origin.file.as_os_str().to_ascii_lowercase());
    let syntax = client.map_or_else(|| Syntax::of(&lower_case_file, text), Client::syntax);
    let document = syntax.parse(text)?;
    let is_named = client.is_some();
    let client = client.unwrap_or_else(|| recognize(syntax, &lower_case_file, &document));
    // Roots can widen what a server may touch, so they are not given on a mere guess of whose file this is.
    let is_guessed = !is_named && client.recognize(&lower_case_file, &document) == Some(Evidence::Fallback);
    let roots = client.sends_roots() && !is_guessed;

    let Some(users_part) = client.without_projects(&document) else {
        let project = origin.project.map(PathBuf::from).or_else(|| client.project_of(origin, &document));
        return read_servers(client, &document, origin, project.as_deref(), roots);
    };
    // In a file with sections, a named project chooses the section. The other servers stay the user's.
    let mut import = read_servers(client, &document, origin, None, roots)?;
    let is_listed = |name: &str| import.servers.iter().any(|server| server.name == name && server.project.is_none());
    let users = read_servers(client, &users_part, origin, None, roots)?.servers;
    import.replaced_in_project = users.into_iter().filter(|server| !is_listed(&server.name)).collect();
    Ok(import)
}

/// `file_project` is the project that the whole file belongs to.
fn read_servers(
    client: &'static dyn Client,
    document: &Value,
    origin: &Origin,
    file_project: Option<&Path>,
    roots: bool,
) -> Result<Import, FileError> {
    let mut import =
        Import { client, servers: Vec::new(), replaced_in_project: Vec::new(), refused: Vec::new(), notes: Vec::new() };
    let entries = client.entries(document, origin, &mut import.notes)?;
    if entries.len() > MAX_ENTRIES {
        return Err(FileError::TooManyServers);
    }
    let valid_names = distinct_names(entries.iter().map(|entry| &entry.name));
    for (entry, valid_name) in entries.into_iter().zip(valid_names) {
        let project = entry.project.as_deref().or(file_project);
        let scope = Scope { server_name: &valid_name, origin, project, document };
        match entry::read(entry.fields, client, &scope) {
            Ok(mut server) => {
                server.roots = roots;
                server.project = project.map(Into::into);
                if entry.is_turned_off {
                    server.disabled = true;
                    server.notes.push(format!("disabled, as {} has it turned off here", client.name()));
                }
                if server.name != entry.name {
                    server.notes.insert(0, format!("renamed from {:?}", entry.name));
                }
                import.servers.push(server);
            }
            Err(error @ ServerError::OwnGateway) => import.notes.push(format!("{}: skipped: {error}", entry.name)),
            Err(error) => import.refused.push((entry.name, error)),
        }
    }
    Ok(import)
}

/// The client with the strongest evidence that the file is its own.
fn recognize(syntax: Syntax, file: &Path, document: &Value) -> &'static dyn Client {
    let candidates = CLIENTS.iter().copied().filter(|client| client.syntax() == syntax);
    candidates.max_by_key(|client| client.recognize(file, document)).expect("each syntax has a client")
}
