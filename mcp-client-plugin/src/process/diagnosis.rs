//! Says why a program cannot be started, where the system's own error would mislead.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cordis_os::process::{Command, is_unknown_format};

/// How much of a `#!` line the system reads.
const MAX_SHEBANG_BYTES: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum Diagnosis {
    #[error("its cwd {} is not a folder", .0.display())]
    NoFolder(PathBuf),
    #[error("it is not on the PATH; install it, or give its full path")]
    NotOnPath,
    #[error("it is not on the PATH; no shell is used, so put its arguments in `args`")]
    ArgumentsInCommand,
    #[error("there is no such file; no shell is used, so write out `~` and variables, and put its arguments in `args`")]
    ShellSyntax,
    #[error(
        "it is no program for this machine; a script needs a first line such as #!/bin/sh that names its interpreter"
    )]
    UnknownFormat,
    #[error("its interpreter is not found, as its lines end in CRLF; save it with LF")]
    CarriageReturn,
    #[error("its interpreter {0} is missing; reinstall it, or mend its first line")]
    MissingInterpreter(String),
    #[error("it is there, but the loader that it was built for is missing")]
    MissingLoader,
}

impl Diagnosis {
    pub fn not_on_path(command: &str) -> Self {
        if command.contains(' ') { Self::ArgumentsInCommand } else { Self::NotOnPath }
    }
}

impl From<Diagnosis> for io::Error {
    fn from(diagnosis: Diagnosis) -> Self {
        Self::other(diagnosis)
    }
}

/// Replaces the error of a spawn with a better one, if there is one.
pub fn explain(error: io::Error, command: &Command) -> io::Error {
    if is_unknown_format(&error) {
        return Diagnosis::UnknownFormat.into();
    }
    if error.kind() != io::ErrorKind::NotFound {
        return error;
    }
    // The system says "not found" also if the file is there and what is to run it is missing.
    let file = command.folder.clone().unwrap_or_default().join(&command.executable);
    match read_start(&file) {
        Ok(start) => diagnose_interpreter(&start).into(),
        Err(_) if has_shell_syntax(&command.executable.to_string_lossy()) => Diagnosis::ShellSyntax.into(),
        Err(_) => error,
    }
}

fn read_start(file: &Path) -> io::Result<String> {
    let mut start = Vec::new();
    File::open(file)?.take(MAX_SHEBANG_BYTES).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

fn diagnose_interpreter(start_of_file: &str) -> Diagnosis {
    let shebang = start_of_file.strip_prefix("#!");
    match shebang.and_then(|line| line.trim_start().split([' ', '\t', '\n']).next()) {
        Some(interpreter) if interpreter.ends_with('\r') => Diagnosis::CarriageReturn,
        Some(interpreter) => Diagnosis::MissingInterpreter(interpreter.into()),
        None => Diagnosis::MissingLoader,
    }
}

fn has_shell_syntax(command: &str) -> bool {
    command.starts_with('~') || command.contains([' ', '$'])
}
