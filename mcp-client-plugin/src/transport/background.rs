//! Finds a shared server's background host, or starts it.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cordis_os::claim::Claim;
use cordis_os::process::{Command, spawn_detached};
use cordis_sharing::{Handover, Purpose, SUBCOMMAND, SocketFolder, VERSION};
use host_abi::Runtime;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::config::SharedServer;
use crate::excerpt::excerpt;

/// How often to look again while another host is starting or ending.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A host takes longer to end only if it is suspended. Whoever connects next reports that.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_ERROR_BYTES: u64 = 4 << 10;

/// The socket of the background host that runs exactly this row, and that is of the same build.
pub fn socket_of(server: &SharedServer, runtime: &Runtime) -> io::Result<PathBuf> {
    let executable = server.executable.metadata().map_err(|error| about(&server.executable, error))?;
    let build = format!("{VERSION} {} {:?}", executable.len(), executable.modified()?);
    // A project that has been deleted and made again must not get the server that runs in the deleted folder.
    let inode = server.folder.metadata().map_err(|error| about(&server.folder, error))?.ino().to_le_bytes();
    let identity = [build.as_bytes(), server.folder.as_os_str().as_encoded_bytes(), &inode, server.identity.as_bytes()];
    Ok(SocketFolder::open(&crate::environment::of(runtime))?.socket(&server.name, &identity))
}

/// `None` if no host listens there. Only the user can enter the socket's folder, so whoever listens is one of theirs.
pub fn connect(socket: &Path, purpose: Purpose) -> io::Result<Option<UnixStream>> {
    use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound};
    let opened = UnixStream::connect(socket).and_then(|mut stream| {
        stream.write_all(purpose.line().as_bytes())?;
        Ok(stream)
    });
    match opened {
        Err(error) if matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset | BrokenPipe) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// For a client that has found nobody listening. It starts a host, or pauses if one is just starting or ending.
/// Returns whether it has started one, which may still have lost the socket to another client's.
pub async fn start_or_wait(server: &SharedServer, socket: &Path, runtime: &Runtime) -> io::Result<bool> {
    if Claim::is_taken(socket) {
        runtime.sleep(POLL_INTERVAL).await;
        return Ok(false);
    }
    let handover = serde_json::to_vec(&Handover {
        version: VERSION.into(),
        socket: socket.into(),
        config: server.config.clone(),
        secrets: server.secrets.clone(),
        idling: server.idling,
        state_folder: crate::environment::of(runtime).state_folder(),
    })?;
    let command = Command {
        executable: server.executable.clone(),
        arguments: ["cordis-mcp", SUBCOMMAND, "--", &server.name].map(Into::into).into(),
        variables: server.variables.clone(),
        folder: Some(server.folder.clone()),
    };
    let (input, output) = spawn_detached(&command).map_err(|error| about(&server.executable, error))?;
    let (mut input, output) = (runtime.pipe(input)?, runtime.pipe(output)?);
    // If this fails, the host has exited, and its output says why.
    let _ = input.write_all(&handover).await;
    drop(input);
    // The host closes its output once it listens.
    let mut complaint = Vec::new();
    output.take(MAX_ERROR_BYTES).read_to_end(&mut complaint).await?;
    if complaint.is_empty() { Ok(true) } else { Err(io::Error::other(excerpt(&String::from_utf8_lossy(&complaint)))) }
}

/// Ends the row's shared server once its requests have finished, and waits for that. Returns whether it was running.
pub async fn drain(server: &SharedServer, runtime: &Runtime) -> io::Result<bool> {
    let Some(stream) = connect(&socket_of(server, runtime)?, Purpose::Drain)? else { return Ok(false) };
    // The connection ends, or is reset, when the host exits.
    let _ = runtime.timeout(DRAIN_TIMEOUT, runtime.pipe(stream)?.read_to_end(&mut Vec::new())).await;
    Ok(true)
}

/// Has the row's shared server end with its last client, so that it frees what a server with new settings may need.
pub fn release(server: &SharedServer, runtime: &Runtime) -> io::Result<()> {
    connect(&socket_of(server, runtime)?, Purpose::Release).map(drop)
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
