//! What the references and relative paths in one server's entry can refer to.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::env_file;
use crate::names::variable_name;
use crate::origin::Origin;
use crate::template::{Piece, Template};

/// The limit on a file whose text takes the place of a reference.
const MAX_COPIED_BYTES: usize = 64 << 10;

/// The kind of field that a text is in. Some clients expand these differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Variable,
    Header,
    Other,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub server_name: &'a str,
    pub origin: &'a Origin<'a>,
    /// The project that the server belongs to, if it belongs to one.
    pub project: Option<&'a Path>,
    /// The whole file.
    pub document: &'a Value,
    /// The server's entry, as it stands in the file.
    pub entry: &'a Value,
    pub place: Place,
}

impl Scope<'_> {
    /// The server's project, or else whichever folder the host runs in.
    pub fn project_folder(&self) -> Template {
        self.project.map_or_else(|| Piece::CurrentFolder.into(), Template::of_path)
    }

    /// Expands `~`, and makes a relative path count from the project, wherever the host is started.
    pub fn absolute_path(&self, path: Template) -> Template {
        path.counted_from(self.project)
    }

    /// The file that a path names now; `None` if that depends on a variable.
    pub fn locate(&self, path: &Template) -> Option<PathBuf> {
        self.locate_in(None, path)
    }

    /// The same for a path that counts from `folder`, if that is given.
    pub fn locate_in(&self, folder: Option<&Template>, path: &Template) -> Option<PathBuf> {
        let known = path.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Home => self.origin.home.to_str(),
            Piece::CurrentFolder => self.origin.current_folder.to_str(),
            _ => None,
        });
        let folder = folder.and_then(|folder| self.locate(folder));
        let folder = folder.as_deref().or(self.project).unwrap_or(self.origin.current_folder);
        Some(folder.join(known.collect::<Option<String>>()?))
    }

    /// A variable in place of a value that the client asks its user for. `reference` is how the entry names it.
    pub fn prompted(&self, reference: &str, id: &str, is_secret: bool, notes: &mut Vec<String>) -> String {
        // The server's name is included, because a value called `token` in another file is another secret.
        let name = variable_name(&format!("MCP {} {id}", self.server_name), is_secret);
        notes.push(format!("{reference} is now read from the environment variable {name}"));
        name
    }

    /// The trimmed text of a file, whose path counts from the config's folder.
    pub fn file_text(&self, path: &str, notes: &mut Vec<String>) -> Template {
        let file = match path.strip_prefix("~/") {
            Some(rest) => self.origin.home.join(rest),
            None => self.origin.folder().join(path),
        };
        let check_length = |text: String| match text.len() {
            0..=MAX_COPIED_BYTES => Ok(text),
            _ => Err(io::Error::other(format!("it is larger than {} KiB", MAX_COPIED_BYTES >> 10))),
        };
        match self.origin.read_regular(&file).and_then(check_length) {
            Ok(text) => {
                notes.push(format!("the text of {path} was copied; later edits of that file have no effect"));
                Template::secret(text.trim())
            }
            Err(error) => {
                let what = format!("the text of {path} could not be copied ({error}), and");
                Piece::variable(self.prompted(&what, path.rsplit('/').next().unwrap_or(path), true, notes)).into()
            }
        }
    }

    /// A variable that the client finds in the first of these `.env` files that sets it. That value is its default.
    pub fn variable_from_files(&self, name: &str, files: &[PathBuf], notes: &mut Vec<String>) -> Option<Template> {
        files.iter().find_map(|file| {
            let variables = env_file::parse(&self.origin.read_regular(file).ok()?);
            let (name, value) = variables.into_iter().rfind(|(known, _)| known == name)?;
            notes.push(format!("{name} was copied from {}; later edits of that file have no effect", file.display()));
            Some(Template { pieces: vec![Piece::Variable { name, default: Some(value) }], is_confidential: true })
        })
    }
}
