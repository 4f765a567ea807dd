//! Runs a command that prints a secret.

use std::io;
use std::time::Duration;

use cordis_os::process::{Child, Command, ExitStatus};
use cordis_os::{Environment, files};
use cordis_secrets::store::{MAX_VALUE_BYTES, without_line_ending};
use futures_util::future::try_join;
use host_abi::{Pipe, Runtime};
use tokio::io::AsyncReadExt;

use crate::excerpt::excerpt;
use crate::failure::Failure;

/// After the shell has exited, how long its output gets to end. An agent that it has started may keep the streams open.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);
/// How long the command's processes get to end once we are done with them.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);

/// Each message is the rest of a sentence about the command.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot be run: {0}")]
    Io(#[from] io::Error),
    #[error("has not ended within startupTimeoutMs ({} ms)", .0.as_millis())]
    Timeout(Duration),
    #[error("printed more than {} KiB", MAX_VALUE_BYTES >> 10)]
    TooLong,
    #[error("{status}{}{stderr}", if stderr.is_empty() { "" } else { ": " })]
    Failed { status: ExitStatus, stderr: String },
    #[error("printed nothing")]
    Empty,
    #[error("printed something that is not UTF-8 text")]
    NotText,
}

impl CommandError {
    pub fn into_failure(self, name: &str) -> Failure {
        let message = format!("the command of the secret {name} {self}");
        match self {
            Self::Io(error) if cordis_os::is_caused_by_shortage(&error) => Failure::Local(message),
            _ => Failure::Lost(message),
        }
    }
}

/// What `script` prints, without its last line ending. Dropping the future ends the command.
pub async fn output_of(script: &str, time_limit: Duration, runtime: &Runtime) -> Result<String, CommandError> {
    let environment = crate::environment::of(runtime);
    let spawned = Child::spawn(&shell(script, &environment), &environment, STOP_TIMEOUT)?;
    drop(spawned.streams.stdin);
    let stdout = runtime.pipe(spawned.streams.stdout)?;
    let stderr = runtime.pipe(spawned.streams.stderr)?;
    let mut exited = runtime.pipe(spawned.streams.exited)?;

    let mut output = Vec::new();
    let mut complaints = Vec::new();
    let finish = async {
        let mut read =
            std::pin::pin!(try_join(read_limited(stdout, &mut output), read_limited(stderr, &mut complaints)));
        tokio::select! {
                   ended = &mut read => {
        ended?;
        Ok(exited.readable().await?)
        }
                   _ = exited.readable() => runtime.timeout(LAST_OUTPUT_TIMEOUT, read).await.map_or(Ok(()), |ended| ended.map(drop)),
               }
    };
    runtime.timeout(time_limit, finish).await.map_err(|_| CommandError::Timeout(time_limit))??;

    match spawned.child.exit_status()() {
        // The status is lost if the program that embeds us ignores SIGCHLD.
        Some(ExitStatus::Code(0) | ExitStatus::Unknown) | None => {}
        Some(status) => {
            // It may have printed the secret on both streams before it failed.
            host_abi::conceal(&String::from_utf8_lossy(&output));
            return Err(CommandError::Failed { status, stderr: excerpt(&String::from_utf8_lossy(&complaints)) });
        }
    }
    let text = str::from_utf8(&output).ok().filter(|text| !text.contains('\0')).ok_or(CommandError::NotText)?;
    match without_line_ending(text) {
        "" => Err(CommandError::Empty),
        value => Ok(value.into()),
    }
}

/// The command gets all of the host's variables, because a vault's client needs its own credentials. It runs in the
/// home folder, so that the repository in which an agent has started us cannot supply its scripts or settings.
fn shell(script: &str, environment: &Environment) -> Command {
    Command {
        executable: "/bin/sh".into(),
        arguments: ["sh", "-c", script].map(Into::into).into(),
        variables: environment.variables().map(|(name, value)| (name.into(), value.into())).collect(),
        folder: Some(environment.home().filter(|home| files::can_enter(home)).unwrap_or_else(|| "/".into())),
    }
}

/// Reads until the stream ends. What has been read stays in `bytes` if the future is dropped.
async fn read_limited(mut stream: Pipe, bytes: &mut Vec<u8>) -> Result<(), CommandError> {
    while stream.read_buf(bytes).await? > 0 {
        if bytes.len() > MAX_VALUE_BYTES {
            return Err(CommandError::TooLong);
        }
    }
    Ok(())
}
