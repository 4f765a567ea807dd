//! Parses a client's file.

use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::error::FileError;

/// The keys under which clients keep their servers.
pub const SECTIONS: [&str; 4] = ["mcpServers", "servers", "mcp_servers", "context_servers"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
    Yaml,
}

impl Syntax {
    /// By the file's extension, or else by how its text starts.
    pub fn of(file: &Path, text: &str) -> Self {
        match file.extension().and_then(|extension| extension.to_str()) {
            Some("toml") => Self::Toml,
            Some("json" | "jsonc") => Self::Json,
            Some("yaml" | "yml") => Self::Yaml,
            _ => Self::of_text(text),
        }
    }

    fn of_text(text: &str) -> Self {
        let first_line = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let line = first_line.unwrap_or_default();
        let before_colon = line.split(':').next().unwrap_or_default();
        if line.starts_with(['{', '/']) {
            Self::Json
        } else if line.starts_with('[') || before_colon.contains('=') {
            Self::Toml
        } else {
            Self::Yaml
        }
    }

    pub fn parse(self, text: &str) -> Result<Value, FileError> {
        if text.trim_start().starts_with("```") {
            return Err(FileError::MarkdownFence);
        }
        match self {
            Self::Json => parse_json(text),
            Self::Toml => parse_toml(text),
            Self::Yaml => parse_yaml(text),
        }
    }
}

fn parse_json(text: &str) -> Result<Value, FileError> {
    // A missing comma, as in `args`, is a mistake that the user should hear of.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let tree = jsonc_parser::parse_to_ast(text, &Default::default(), &options).map_err(|error| FileError::Syntax {
        line: error.line_display(),
        language: "JSON",
        cause: error.kind().to_string(),
    })?;
    let Some(root) = tree.value else { return Ok(Value::Null) };
    if let Some(object) = root.as_object() {
        for key in SECTIONS.into_iter().chain(["mcp"]) {
            // The client would take only the last, although the user has pasted both in to use them.
            if object.properties.iter().filter(|member| member.name.as_str() == key).count() > 1 {
                return Err(FileError::RepeatedSection(key));
            }
        }
    }
    Ok(root.into())
}

/// The parser's own message is not used, because it quotes the line, which may hold a secret.
fn parse_toml(text: &str) -> Result<Value, FileError> {
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        FileError::Syntax { line, language: "TOML", cause: error.message().into() }
    })
}

/// Each number and boolean becomes the text that was typed, so that an argument such as `1.10` stays as it is.
fn parse_yaml(text: &str) -> Result<Value, FileError> {
    let fault = |line, cause| FileError::Syntax { line, language: "YAML", cause };
    let root = cordis_config::parse(text, Path::new(""))
        .map_err(|error| fault(error.at.line, error.message.trim_start_matches("not valid YAML: ").into()))?;
    let mut expression_line = None;
    let json = cordis_config::to_json(&root, |_, at, _| {
        expression_line = Some(at.line);
        None
    });
    match expression_line {
        Some(line) => Err(fault(line, "only cordis-mcp's own configs can have `!!js`".into())),
        None => Ok(json.unwrap_or_default().as_typed),
    }
}
