//! A command's end of the control socket: a small MCP client that makes one request.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cordis_host::Listener;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use mcp_wire::protocol::{meta, method};
use mcp_wire::{Kind, Message, Object, Revision, append_line, encode, json};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Split};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::choice::choose_hosts;
use super::message::{METHOD, ROW_KEY, Reply, Request};
use super::roster::{self, Identity};
use crate::app::App;
use crate::exit::Exit;

/// A host that is suspended must not hold up the command for good.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Running {
    pub identity: Identity,
    socket: PathBuf,
}

/// The hosts that this command is meant for, the best first. Fails if there is none.
pub fn running_hosts(app: &App) -> anyhow::Result<Vec<Running>> {
    let hosts = choose_hosts(app, roster::hosts())?;
    Ok(hosts.into_iter().map(|(identity, socket)| Running { identity, socket }).collect())
}

impl Running {
    pub async fn ask(&self, request: &Request, listener: &Listener) -> Reply {
        self.converse(request, listener).await.unwrap_or_else(|error| {
            Reply::refusal(Exit::Failed, format!("host {} did not answer: {error}", self.identity.pid))
        })
    }

    async fn converse(&self, request: &Request, listener: &Listener) -> io::Result<Reply> {
        let mut connection = Connection::open(&self.socket, listener).await?;
        let (method, params) = match request {
            Request::Mcp { method, params } => (method.as_str(), params.clone()),
            _ => (METHOD, Object::new().with("request", serde_json::to_string(request)?).to_json()),
        };
        let params =
            if listener.takes_progress() { json::set(&params, &["_meta", meta::PROGRESS_TOKEN], "0") } else { params };
        let response = connection.request(method, &params).await?;
        Ok(match (response.error(), request) {
            (Some(error), _) => error.into(),
            (None, Request::Mcp { .. }) => Reply::Mcp(response.body().into()),
            (None, _) => serde_json::from_str(response.body())?,
        })
    }
}

struct Connection<'a> {
    lines: Split<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
    listener: &'a Listener,
}

/// A form that the person has before them: the id of its request, and their answer to come.
type OpenForm<'a> = (String, BoxFuture<'a, Option<Value>>);

impl<'a> Connection<'a> {
    async fn open(socket: &Path, listener: &'a Listener) -> io::Result<Self> {
        let stream = UnixStream::connect(socket).await?;
        if !cordis_os::sockets::is_peer_own_user(&stream) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let (reader, writer) = stream.into_split();
        let mut connection = Self { lines: BufReader::new(reader).split(b'\n'), writer, listener };
        let ping = tokio::time::timeout(PING_TIMEOUT, connection.request(method::PING, "{}")).await;
        ping.map_err(|_| io::Error::other("it seems to be suspended"))??;
        // A handshake may wait for rows that are starting, and all that it would tell the host is that we take forms.
        if listener.takes_questions() {
            let hello = json!({
                "protocolVersion": Revision::LATEST_LEGACY.as_str(),
                "capabilities": {"elicitation": {}},
                "clientInfo": {"name": "cordis-mcp", "version": env!("CARGO_PKG_VERSION")},
            });
            connection.request(method::INITIALIZE, &hello.to_string()).await?;
        }
        Ok(connection)
    }

    async fn send(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let mut line = Vec::new();
        append_line(&mut line, encode);
        self.writer.write_all(&line).await
    }

    /// Sends a request, and shows its progress and its forms until the response comes.
    async fn request(&mut self, method: &str, params: &str) -> io::Result<Message> {
        self.send(|out| encode::request(out, 0, method, &[params])).await?;
        let mut forms: Vec<OpenForm<'a>> = Vec::new();
        loop {
            let line = tokio::select! {
                line = self.lines.next_segment() => line?.ok_or(io::ErrorKind::UnexpectedEof)?,
                Some(answer) = async { Some(forms.first_mut()?.1.as_mut().await) } => {
                    let (id, _) = forms.remove(0);
                    let answer = answer.unwrap_or_else(|| json!({"action": "cancel"})).to_string();
                    self.send(|out| encode::result(out, &id, &[&answer])).await?;
                    continue;
                }
            };
            let message = Message::parse(line).map_err(|_| io::Error::other("it is of another version; restart it"))?;
            match (message.kind(), &*message.method()) {
                (Kind::Result | Kind::Error, _) => return Ok(message),
                (Kind::Request, method::ELICIT) => forms.push(self.show_form(&message)?),
                (_, method::CANCELLED) => forms.retain(|(id, _)| json::get(message.body(), &["requestId"]) != Some(id)),
                (_, method::PROGRESS) => {
                    serde_json::from_str(message.body()).into_iter().for_each(|step| self.listener.show(step))
                }
                _ => {}
            }
        }
    }

    fn show_form(&self, request: &Message) -> io::Result<OpenForm<'a>> {
        let form: Value = serde_json::from_str(request.body())?;
        let row = form[ROW_KEY].as_str().unwrap_or("a server").into();
        Ok((request.id().unwrap_or_default().into(), self.listener.answer_from(row, form).boxed()))
    }
}
