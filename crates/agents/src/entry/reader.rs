//! An entry that is being read, and the server that it is becoming.

use crate::client::Client;
use crate::error::ServerError;
use crate::fields::Fields;
use crate::references::{self, Reference};
use crate::scope::{Place, Scope};
use crate::server::Server;
use crate::template::{Piece, Template, is_identifier};

pub struct Reader<'a> {
    pub fields: Fields,
    pub client: &'a dyn Client,
    pub scope: &'a Scope<'a>,
    pub server: Server,
}

impl Reader<'_> {
    pub fn note(&mut self, note: impl Into<String>) {
        self.server.notes.push(note.into());
    }

    /// The first of these fields that is given, with its references resolved.
    pub fn template(&mut self, keys: &[&str]) -> Result<Option<Template>, ServerError> {
        Ok(self.fields.first_text(keys)?.map(|text| self.expand(&text, Place::Other)))
    }

    /// Resolves the references in a text as the client does.
    pub fn expand(&mut self, text: &str, place: Place) -> Template {
        // These come along when a config is copied from a web page, and the server's error would not show them.
        if text.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
            self.note("one of its texts holds a no-break or zero-width space, which was kept");
        }
        let under_home = text.strip_prefix('~').filter(|rest| rest.starts_with('/') && self.client.expands_tilde());
        let scope = Scope { place, ..*self.scope };
        let notes = &mut self.server.notes;
        let mut template = references::expand(under_home.unwrap_or(text), |reference| {
            let resolved = self.client.resolve(reference, &scope, notes);
            let looks_intended = match reference {
                Reference::Braced(_) | Reference::DoubleBraced(_) | Reference::PowerShell(_) => true,
                Reference::Bare(word) => is_identifier(word) && text.strip_prefix('$') == Some(word),
                Reference::Tagged(..) => false,
            };
            // The note does not repeat the reference, which may be part of a password.
            if resolved.is_none() && looks_intended {
                notes.push(format!("a `$` reference stays text, as {} does not expand that form", self.client.name()));
            }
            resolved
        });
        if under_home.is_some() {
            template.pieces.insert(0, Piece::Home);
        }
        template
    }
}
