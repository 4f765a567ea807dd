//! VS Code's sandbox. It lets a server read all but `denyRead` and reach chosen domains, while ours lists what may be
//! read and has one switch for the network. A server whose row would allow more than it had there is disabled.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::reader::Reader;
use crate::error::ServerError;
use crate::fields::{SHARED_SANDBOX, texts_in};
use crate::scope::Place;
use crate::server::Sandbox;
use crate::template::{Piece, Template};

pub fn read(reader: &mut Reader) -> Result<(), ServerError> {
    if reader.fields.flag("sandboxEnabled")? != Some(true) {
        return Ok(());
    }
    let own = reader.fields.take("sandbox").unwrap_or_default();
    // The file's own `sandbox` adds only its denials.
    let shared = &reader.fields.take(SHARED_SANDBOX).unwrap_or_default();
    if !shared["filesystem"]["allowWrite"].is_null() || !shared["network"]["allowedDomains"].is_null() {
        reader.note("not carried over: what the file's top-level `sandbox` allows, which VS Code ignores");
    }
    let sandbox = Sandbox {
        read: Vec::from_iter(reader.scope.project.map(Template::of_path)),
        write: paths(reader, &[&own], "allowWrite"),
        network: texts_in(&own["network"]["allowedDomains"]).next().is_some(),
    };

    let mut lost = Vec::new();
    let readable = [&sandbox.read[..], &sandbox.write[..]].concat();
    let denied_reads = paths(reader, &[&own, shared], "denyRead");
    // Outside the home folder, a denied path may be among the system's folders, which every sandbox can read.
    let is_outside_home =
        |path| fixed_part(reader, path).is_none_or(|path| !path.starts_with(reader.scope.origin.home));
    if denied_reads.iter().any(is_outside_home) || overlap(reader, &denied_reads, &readable) {
        lost.push("denyRead");
    }
    let denied_writes = paths(reader, &[&own, shared], "denyWrite");
    if overlap(reader, &denied_writes, &sandbox.write) {
        lost.push("denyWrite");
    }
    if sandbox.network && !texts_in(&own["network"]["allowedDomains"]).any(|domain| domain == "*") {
        lost.push("allowedDomains");
    }
    if sandbox.network && [&own, shared].iter().any(|rules| texts_in(&rules["network"]["deniedDomains"]).count() > 0) {
        lost.push("deniedDomains");
    }

    reader.note("its sandbox now lets it read only listed paths; add others that it needs to `sandbox.read`");
    if !lost.is_empty() {
        reader.server.disabled = true;
        let lost = lost.join(" and ");
        reader
            .note(format!("disabled, because its sandbox here cannot enforce {lost}; review the row, then enable it"));
    }
    reader.server.sandbox = Some(sandbox);
    Ok(())
}

fn paths(reader: &mut Reader, rule_sets: &[&Value], key: &str) -> Vec<Template> {
    let texts = rule_sets.iter().flat_map(|rules| texts_in(&rules["filesystem"][key]));
    texts.map(|text| reader.scope.absolute_path(reader.expand(text, Place::Other))).collect()
}

/// Whether a denied path may be inside an allowed one, or around it.
fn overlap(reader: &Reader, denied: &[Template], allowed: &[Template]) -> bool {
    let allowed: Vec<_> = allowed.iter().map(|path| fixed_part(reader, path)).collect();
    denied.iter().map(|path| fixed_part(reader, path)).any(|denied| {
        allowed.iter().any(|allowed| match (&denied, allowed) {
            (Some(denied), Some(allowed)) => denied.starts_with(allowed) || allowed.starts_with(denied),
            _ => true,
        })
    })
}

/// A path up to its first wildcard; `None` if it is not known now, or cannot be compared as text.
fn fixed_part(reader: &Reader, path: &Template) -> Option<PathBuf> {
    let is_absolute = match path.pieces.first()? {
        Piece::Text(start) => start.starts_with('/'),
        other => *other == Piece::Home,
    };
    let path = reader.scope.locate(path).filter(|path| is_absolute && !path.iter().any(|part| part == ".."))?;
    let has_wildcard = |path: &&Path| path.to_string_lossy().contains(['*', '?', '[']);
    path.ancestors().find(|path| !has_wildcard(path)).map(Into::into)
}
