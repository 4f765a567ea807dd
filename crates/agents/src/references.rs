//! Finds the references to variables in a text, and holds what they can refer to.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::origin::Origin;
use crate::template::{Piece, Template, is_identifier};

/// Bounds the search for a closing brace, which would otherwise make a text of many `${` quadratic.
const MAX_REFERENCE_BYTES: usize = 4096;

/// What follows a `$` in a text.
#[derive(Clone, Copy)]
pub enum Reference<'a> {
    /// The inside of `${...}`.
    Braced(&'a str),
    /// The word of `$WORD`, which may be empty.
    Bare(&'a str),
}

impl<'a> Reference<'a> {
    pub fn braced(self) -> Option<&'a str> {
        match self {
            Self::Braced(inside) => Some(inside),
            Self::Bare(_) => None,
        }
    }

    /// The reference at the start of `text`, which follows a `$`, and the text after it.
    fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        if let Some(inside) = text.strip_prefix('{') {
            let end = inside.bytes().take(MAX_REFERENCE_BYTES).position(|byte| byte == b'}')?;
            return Some((Self::Braced(&inside[..end]), &inside[end + 1..]));
        }
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        Some((Self::Bare(&text[..end]), &text[end..]))
    }
}

/// Reads `${NAME}` and `${NAME:-default}`.
pub fn with_variables(text: &str) -> Template {
    expand(text, |reference| shell_variable(reference.braced()?))
}

/// Reads `NAME` or `NAME:-default`.
pub fn shell_variable(text: &str) -> Option<Piece> {
    let (name, default) = match text.split_once(":-") {
        Some((name, default)) => (name, Some(default.into())),
        None => (text, None),
    };
    is_identifier(name).then(|| Piece::Variable { name: name.into(), default })
}

/// Replaces each reference that `resolve` knows. The others stay text.
pub fn expand(text: &str, mut resolve: impl FnMut(Reference) -> Option<Piece>) -> Template {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        pieces.push(Piece::Text(before.into()));
        if let Some((reference, remainder)) = Reference::parse(after)
            && let Some(piece) = resolve(reference)
        {
            pieces.push(piece);
            rest = remainder;
        } else {
            pieces.push(Piece::Text("$".into()));
            rest = after;
        }
    }
    pieces.push(Piece::Text(rest.into()));
    pieces.into_iter().collect()
}

/// What the references and relative paths in one server's entry can refer to.
pub struct Scope<'a> {
    pub server_name: &'a str,
    pub origin: &'a Origin<'a>,
    /// The project that the server belongs to, if it belongs to one.
    pub project: Option<&'a Path>,
    /// The whole file.
    pub document: &'a Value,
}

impl Scope<'_> {
    /// The server's project, or else whichever folder the host runs in.
    pub fn project_folder(&self) -> Piece {
        self.project.map_or(Piece::CurrentFolder, |folder| Piece::Text(folder.to_string_lossy().into()))
    }

    /// Expands `~`, and makes a relative path count from the project, wherever the host is started.
    pub fn absolute_path(&self, path: Template) -> Template {
        let [Piece::Text(start), rest @ ..] = &path.pieces[..] else { return path };
        let new_start = if start == "~" || start.starts_with("~/") {
            vec![Piece::Home, Piece::Text(start[1..].into())]
        } else if let Some(project) = self.project.filter(|_| !start.starts_with('/')) {
            vec![Piece::Text(project.join(start.trim_start_matches("./")).to_string_lossy().into())]
        } else {
            return path;
        };
        new_start.into_iter().chain(rest.iter().cloned()).collect()
    }

    /// The file that a path names now; `None` if that depends on a variable.
    pub fn locate(&self, path: &Template) -> Option<PathBuf> {
        let known = path.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Some(text.as_str()),
            Piece::Home => self.origin.home.to_str(),
            Piece::CurrentFolder => self.origin.current_folder.to_str(),
            _ => None,
        });
        Some(self.project.unwrap_or(self.origin.current_folder).join(known.collect::<Option<String>>()?))
    }
}
