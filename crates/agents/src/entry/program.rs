//! The program of a local server: its command, arguments, folder and variables.

use std::path::Path;

use serde_json::Value;

use super::command_line::{Command, classify};
use super::reader::Reader;
use crate::env_file;
use crate::error::ServerError;
use crate::fields::{as_text, wrong_type};
use crate::scope::Place;
use crate::template::{Piece, Template};

pub fn read(reader: &mut Reader) -> Result<(), ServerError> {
    reader.server.cwd = match reader.template(&["cwd"])? {
        Some(cwd) => Some(reader.scope.absolute_path(cwd)),
        None => reader.scope.project.map(Template::of_path),
    };
    let words = command_and_arguments(reader)?;
    let (command, args) = words.split_first().ok_or(ServerError::NoCommand)?;
    if runs_own_gateway(command, args) {
        return Err(ServerError::OwnGateway);
    }
    reader.server.address = reader.expand(command, Place::Other);
    reader.server.args = args.iter().map(|arg| reader.expand(arg, Place::Other)).collect();

    env_file(reader)?;
    let passed_on = reader.fields.take("env_vars").unwrap_or_else(|| Value::Array(Vec::new()));
    for variable in passed_on.as_array().ok_or_else(|| wrong_type("env_vars", "be a list"))? {
        let name = as_text(variable.get("name").unwrap_or(variable), "env_vars")?;
        reader.server.set_variable(name.clone(), Piece::IfSet(name).into())?;
    }
    for (name, value) in reader.fields.pairs("env")? {
        let value = reader.expand(&value, Place::Variable);
        reader.server.set_variable(name, value)?;
    }
    Ok(())
}

fn command_and_arguments(reader: &mut Reader) -> Result<Vec<String>, ServerError> {
    let given = if reader.fields.get("command").is_array() {
        reader.fields.list("command")?.unwrap_or_default()
    } else {
        Vec::from_iter(reader.fields.text("command")?)
    };
    let (command, first_args) = given.split_first().ok_or(ServerError::NoCommand)?;
    let mut words = split(reader, command.trim());
    words.extend_from_slice(first_args);
    words.extend(reader.fields.list("args")?.unwrap_or_default());
    Ok(words)
}

/// A row starts its `command` without a shell, so a whole command line has to become words.
fn split(reader: &mut Reader, command: &str) -> Vec<String> {
    let scope = reader.scope;
    let folder = reader.server.cwd.clone();
    let is_file = |text: &str| {
        let path = reader.expand(text, Place::Other);
        scope.locate_in(folder.as_ref(), &path).is_some_and(|path| (scope.origin.is_file)(&path))
    };
    match classify(command, is_file) {
        Command::Program => {}
        Command::Line(words) => {
            reader.note("its `command` held a whole command line, which was split into `command` and `args`");
            return words;
        }
        Command::Unclear => {
            reader.note("its `command` has spaces and names no file here; if it holds arguments, move them to `args`");
        }
        Command::NeedsShell => {
            reader
                .note("its `command` is a line for a shell, and will not start; use `command: sh`, `args: [-c, LINE]`");
        }
    }
    vec![command.into()]
}

/// Whether a command runs `cordis-mcp serve` on this machine, directly or through a shell.
fn runs_own_gateway(command: &str, args: &[String]) -> bool {
    let is_local = ["cordis-mcp", "env", "sh", "bash", "zsh"].iter().any(|name| Path::new(command).ends_with(name));
    let words = command.split_whitespace().chain(args.iter().flat_map(|arg| arg.split_whitespace()));
    is_local && words.skip_while(|word| !Path::new(word).ends_with("cordis-mcp")).any(|word| word == "serve")
}

fn env_file(reader: &mut Reader) -> Result<(), ServerError> {
    let Some(named) = reader.fields.text("envFile")? else { return Ok(()) };
    let path = reader.expand(&named, Place::Other);
    let located = reader.scope.locate(&path).ok_or_else(|| std::io::Error::other("its path holds a variable"));
    match located.and_then(|path| (reader.scope.origin.read)(&path)) {
        Ok(text) => {
            for (name, value) in env_file::parse(&text) {
                reader.server.set_variable(name, Template::secret(&value))?;
            }
            reader.note(format!("the variables of {named} were copied; later edits of that file have no effect"));
        }
        Err(error) => reader.note(format!("not carried over: envFile {named}: {error}")),
    }
    Ok(())
}
