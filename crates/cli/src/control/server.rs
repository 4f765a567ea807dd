//! The running host's end of the control socket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cordis_gateway::{Extension, Gateway, RpcError, StreamOptions};
use cordis_host::{Host, Listener};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_wire::json;
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::execute::{execute, find_tool};
use super::message::{METHOD, ROW_KEY, Request};
use super::roster::{self, Entry, Identity};
use crate::app::App;
use crate::paths;
use crate::sources::Trust;

/// How often the socket is made again if it is missing, as after a clean-up of its folder.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// How long a request waits for the watcher to apply an edit that was saved just before it.
const EDIT_TIMEOUT: Duration = Duration::from_secs(2);
const EDIT_POLL: Duration = Duration::from_millis(20);
/// How long a request waits for the rows' first attempts.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(8);

/// Lets commands find this process. They wait until it is [served](Self::serve).
pub struct Socket {
    identity: Identity,
    entry: Option<Entry>,
}

impl Socket {
    /// `row` is the one row that the host runs, if it does not run all.
    pub fn open(app: &App, trust: Trust, row: Option<String>) -> Self {
        let absolute = |path: &PathBuf| std::path::absolute(path).ok();
        let identity = Identity {
            pid: std::process::id(),
            config: app.config_path(trust).as_ref().and_then(absolute),
            patches: app.sources.patches.iter().filter_map(absolute).collect(),
            row,
            project: Some(app.project().to_string_lossy().into()),
            follows_trust: app.sources.config.is_none(),
        };
        let entry = enter(&identity);
        if entry.is_none() {
            tracing::warn!(
                "no private folder takes a control socket, so `reload` and `--attach` cannot reach this host; set XDG_RUNTIME_DIR"
            );
        }
        Self { identity, entry }
    }

    /// Answers commands until the result is dropped.
    pub fn serve(self, gateway: &Gateway) -> Serving {
        let entry = Arc::new(parking_lot::Mutex::new(self.entry.map(Arc::new)));
        let task = tokio::spawn(accept_all(self.identity, Arc::clone(&entry), gateway.clone()));
        Serving { entry, _task: AbortOnDropHandle::new(task) }
    }
}

type CurrentEntry = Arc<parking_lot::Mutex<Option<Arc<Entry>>>>;

pub struct Serving {
    entry: CurrentEntry,
    _task: AbortOnDropHandle<()>,
}

impl Drop for Serving {
    /// The process may exit before the task has been dropped, so the files are removed here.
    fn drop(&mut self) {
        if let Some(entry) = self.entry.lock().take() {
            entry.remove();
        }
    }
}

fn enter(identity: &Identity) -> Option<Entry> {
    paths::socket_folders().find_map(|folder| roster::enter(&folder, identity).ok())
}

async fn accept_all(identity: Identity, current: CurrentEntry, gateway: Gateway) {
    loop {
        let entry = {
            let mut current = current.lock();
            if !current.as_ref().is_some_and(|entry| entry.is_in_place()) {
                *current = enter(&identity).map(Arc::new);
            }
            current.clone()
        };
        let accept = async {
            // Accepting fails for a lack of descriptors, which waiting may mend.
            while let Some(entry) = &entry
                && let Ok((stream, _)) = entry.listener.accept().await
            {
                tokio::spawn(serve_command(stream, gateway.clone()));
            }
            std::future::pending::<()>().await;
        };
        let _ = timeout(CHECK_INTERVAL, accept).await;
    }
}

async fn serve_command(stream: UnixStream, gateway: Gateway) {
    if cordis_os::sockets::is_peer_own_user(&stream) {
        let (input, output) = stream.into_split();
        let extension = Arc::new(Commands(gateway.host().clone()));
        let _ = gateway
            .serve(input, output, StreamOptions { extension: Some(extension), ..StreamOptions::default() })
            .await;
    }
}

struct Commands(Host);

impl Extension for Commands {
    fn answer(
        &self,
        method: &str,
        params: &str,
        listener: Listener,
    ) -> Option<BoxFuture<'static, Result<String, RpcError>>> {
        if method != METHOD {
            return None;
        }
        let request = serde_json::from_str(json::get(params, &["request"]).unwrap_or_default());
        let host = self.0.clone();
        let answer = async move {
            let request =
                request.map_err(|_| RpcError::new(RpcError::INTERNAL, "it is of another version; restart it"))?;
            catch_up(&host, &request).await;
            let reply = execute(&host, request, as_at_a_terminal(listener)).await;
            serde_json::to_string(&reply).map_err(|error| RpcError::new(RpcError::INTERNAL, error.to_string()))
        };
        Some(answer.boxed())
    }
}

/// Waits for what a command with a host of its own would have: the config as it is now, and current lists.
async fn catch_up(host: &Host, request: &Request) {
    let edit_applied = async {
        while host.is_outdated() {
            sleep(EDIT_POLL).await;
        }
    };
    let _ = timeout(EDIT_TIMEOUT, edit_applied).await;
    let needs_lists = match request {
        Request::Tools { .. } | Request::SearchableTools => true,
        Request::Call(call) => find_tool(host, &call.name).is_err(),
        _ => false,
    };
    if needs_lists {
        let current = async {
            let _ = host.settled().await;
            host.refresh().await;
        };
        let _ = timeout(FIRST_LIST_TIMEOUT, current).await;
    }
}

/// A listener that passes on only what a terminal takes, progress and forms, and says which row each form is from.
fn as_at_a_terminal(client: Listener) -> Listener {
    let mut listener = Listener::default();
    if client.takes_progress() {
        let client = client.clone();
        listener = listener.on_progress(move |progress| client.show(progress));
    }
    listener.on_question_from(move |row, mut form: Value| {
        let client = client.clone();
        async move {
            form.as_object_mut()?.insert(ROW_KEY.into(), row.as_str().into());
            client.answer_from(row, form).await
        }
    })
}
