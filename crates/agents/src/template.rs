//! Texts that are completed when their row is loaded, and the `!!js` expressions that they become.

use std::borrow::Cow;
use std::path::Path;

use cordis_config::Value;

/// Stands in a template's outline for what is known only when the row is loaded.
pub const UNKNOWN: char = '\u{fffc}';

/// A part of a [`Template`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    /// Text that is used as it is.
    Text(String),
    /// The value of an environment variable.
    Variable {
        /// The variable's name.
        name: String,
        /// Without a default, the row fails while the variable is unset.
        default: Option<String>,
    },
    /// A variable that is a whole value, which is left out while the variable is unset.
    IfSet(String),
    /// The user's home folder.
    Home,
    /// The folder that the host runs in.
    CurrentFolder,
    /// The last part of that folder's path.
    CurrentFolderName,
}

impl Piece {
    /// A variable without a default.
    pub fn variable(name: String) -> Self {
        Self::Variable { name, default: None }
    }

    /// Imported text gets into the code only through [`string_literal`], or as a name that is an identifier.
    fn source(&self) -> String {
        match self {
            Self::Text(text) => string_literal(text),
            Self::Variable { name, default: None } => lookup(name),
            Self::Variable { name, default: Some(default) } => {
                format!("({} ?? {})", lookup(name), string_literal(default))
            }
            Self::IfSet(name) => format!("{} ?? undefined", lookup(name)),
            Self::Home => "process.getBuiltinModule('node:os').homedir()".into(),
            Self::CurrentFolder => "process.cwd()".into(),
            Self::CurrentFolderName => "process.getBuiltinModule('node:path').basename(process.cwd())".into(),
        }
    }
}

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn lookup(name: &str) -> String {
    if is_identifier(name) { format!("process.env.{name}") } else { format!("process.env[{}]", string_literal(name)) }
}

/// Each escape that Rust writes here means the same in JavaScript.
fn string_literal(text: &str) -> String {
    format!("'{}'", text.escape_default())
}

/// A text of a server's config, parts of which may be known only when its row is loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    /// The parts, in order.
    pub pieces: Vec<Piece>,
    /// Whether the user kept it apart from the config, as in a `.env` file. It is then treated as a secret.
    pub is_confidential: bool,
}

impl Template {
    /// A text without references.
    pub fn literal(text: &str) -> Self {
        Piece::Text(text.into()).into()
    }

    pub(crate) fn secret(text: &str) -> Self {
        Self { is_confidential: true, ..Self::literal(text) }
    }

    pub(crate) fn of_path(path: &Path) -> Self {
        Self::literal(&path.to_string_lossy())
    }

    /// The texts one after another. The whole is confidential if any of them is.
    pub(crate) fn join(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts: Vec<_> = parts.into_iter().collect();
        let is_confidential = parts.iter().any(|part| part.is_confidential);
        Self { is_confidential, ..parts.into_iter().flat_map(|part| part.pieces).collect() }
    }

    /// This text as a path, with `~` expanded. If it is relative, it counts from `folder`.
    pub(crate) fn counted_from(self, folder: Option<&Path>) -> Self {
        let [Piece::Text(start), rest @ ..] = &self.pieces[..] else { return self };
        let new_start = if start == "~" || start.starts_with("~/") {
            vec![Piece::Home, Piece::Text(start[1..].into())]
        } else if let Some(folder) = folder.filter(|_| !start.starts_with('/')) {
            let below = if start == "." && rest.is_empty() { "" } else { start.trim_start_matches("./") };
            let path = if below.is_empty() && rest.is_empty() { folder.into() } else { folder.join(below) };
            vec![Piece::Text(path.to_string_lossy().into())]
        } else {
            return self;
        };
        new_start.into_iter().chain(rest.iter().cloned()).collect()
    }

    /// The text, if it has no other parts.
    pub fn as_literal(&self) -> Option<&str> {
        match &self.pieces[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// All that is written down, defaults included, with [`UNKNOWN`] for the rest.
    pub(crate) fn outline(&self) -> String {
        let written = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) | Piece::Variable { default: Some(text), .. } if !text.is_empty() => Cow::from(text),
            _ => UNKNOWN.to_string().into(),
        });
        written.collect()
    }

    /// Plain text if possible, and else a `!!js` expression.
    pub fn to_value(&self) -> Value {
        match self.as_literal() {
            Some(text) => Value::Text(text.into()),
            None => Value::Expression(self.pieces.iter().map(Piece::source).collect::<Vec<_>>().join(" + ")),
        }
    }
}

impl From<Piece> for Template {
    fn from(piece: Piece) -> Self {
        [piece].into_iter().collect()
    }
}

impl FromIterator<Piece> for Template {
    fn from_iter<I: IntoIterator<Item = Piece>>(all: I) -> Self {
        let mut pieces = Vec::new();
        for piece in all {
            match (pieces.last_mut(), piece) {
                (_, Piece::Text(text)) if text.is_empty() => {}
                (Some(Piece::Text(before)), Piece::Text(text)) => before.push_str(&text),
                (_, piece) => pieces.push(piece),
            }
        }
        Self { pieces, is_confidential: false }
    }
}
