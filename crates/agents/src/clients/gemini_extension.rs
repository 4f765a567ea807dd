//! An extension of Gemini CLI. Its entries are those of the settings, and can also refer to the extension's folder.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::gemini::Gemini;
use crate::client::{Client, Evidence, Timeouts};
use crate::error::{FileError, MAX_ENTRIES, ServerError};
use crate::fields::Fields;
use crate::origin::Origin;
use crate::places::{UserPlaces, children};
use crate::references::Reference;
use crate::scope::Scope;
use crate::sections::{Entry, mentions};
use crate::template::{Piece, Template, is_identifier};

const MANIFEST: &str = "gemini-extension.json";

pub struct GeminiExtension;

impl Client for GeminiExtension {
    fn id(&self) -> &'static str {
        "gemini-extension"
    }

    fn name(&self) -> &'static str {
        "a Gemini CLI extension"
    }

    fn user_files(&self, places: &UserPlaces) -> Vec<PathBuf> {
        let installed = children(&places.folder("GEMINI_CLI_HOME", "").join(".gemini/extensions"));
        installed.iter().map(|folder| folder.join(MANIFEST)).collect()
    }

    fn is_plugin(&self) -> bool {
        true
    }

    fn recognize(&self, file: &Path, document: &Value) -> Option<Evidence> {
        if file.ends_with(MANIFEST) {
            return Some(Evidence::Explicit);
        }
        mentions(&document["mcpServers"], &["${extensionPath}", "${workspacePath}"]).then_some(Evidence::References)
    }

    fn entries(&self, document: &Value, origin: &Origin, notes: &mut Vec<String>) -> Result<Vec<Entry>, FileError> {
        Gemini.entries(document, origin, notes)
    }

    fn translate(&self, fields: &mut Fields, scope: &Scope) -> Result<(), ServerError> {
        Gemini.translate(fields, scope)?;
        // Each of the extension's settings becomes a variable of its programs.
        if fields.has("command") {
            let mut variables: serde_json::Map<_, _> =
                settings(scope).map(|name| (name.into(), json!(format!("${{{name}}}")))).collect();
            variables.extend(fields.pairs("env")?.into_iter().map(|(name, value)| (name, value.into())));
            fields.set("env", variables);
        }
        Ok(())
    }

    fn sends_roots(&self) -> bool {
        true
    }

    fn timeouts(&self) -> Timeouts {
        Gemini.timeouts()
    }

    fn resolve(&self, reference: Reference, scope: &Scope, notes: &mut Vec<String>) -> Option<Template> {
        let (Reference::Braced(name) | Reference::Bare(name)) = reference else { return None };
        let folder = scope.origin.folder();
        match name {
            "extensionPath" => Some(Template::of_path(folder)),
            "workspacePath" => Some(scope.project_folder()),
            "/" | "pathSeparator" => Some(Template::literal("/")),
            _ if settings(scope).any(|setting| setting == name) => {
                let stored = scope.variable_from_files(name, &[folder.join(".env")], notes);
                stored.or_else(|| {
                    notes.push(format!("the extension's setting {name} is now read from that environment variable"));
                    // A user may leave any setting unanswered, so even a credential is optional.
                    Some(Piece::Variable { name: name.into(), default: Some(String::new()) }.into())
                })
            }
            _ => Gemini.resolve(reference, scope, notes),
        }
    }

    fn redirect_uri(&self, port: Option<u16>) -> Option<String> {
        Gemini.redirect_uri(port)
    }
}

/// The variables whose values Gemini CLI asks for when the extension is installed.
fn settings<'a>(scope: &Scope<'a>) -> impl Iterator<Item = &'a str> {
    let declared = scope.document["settings"].as_array().into_iter().flatten().take(MAX_ENTRIES + 1);
    declared.filter_map(|setting| setting["envVar"].as_str()).filter(|name| is_identifier(name))
}
