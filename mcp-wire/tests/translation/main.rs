//! Editing JSON text, translating between revisions, repairing definitions and matching URI templates.

mod editing;
mod generate;
#[cfg(feature = "repair")]
mod repair;
mod requests;
mod results;
mod templates;
