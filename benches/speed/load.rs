//! Clients that write raw bytes, so that they take little of the CPU that a gateway is to be measured on.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::kit::{PRODUCT, Setup};

pub const TOKEN: &str = "a-token-for-the-benchmark";
pub const WINDOW: Duration = Duration::from_secs(2);
const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"speed","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
/// The answer to [`small_call`].
pub const EXPECTED: &str = r#""text":"..........""#;

pub fn request(id: usize, tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
    )
}

/// A request of any method. `params` is JSON.
pub fn other_request(method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#)
}

pub fn small_call(id: usize, tool: &str) -> String {
    request(id, tool, r#"{"n":10}"#)
}

/// The calls that were begun in one window.
pub struct Measured {
    pub latencies: Vec<Duration>,
    /// Until the last of them was answered, which for a slow gateway is long after the window.
    elapsed: Duration,
}

impl Measured {
    pub fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }
}

pub struct StdioClient {
    pub process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl StdioClient {
    pub async fn start(mut command: Command) -> anyhow::Result<Self> {
        let mut process = command.spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("piped")?;
        let mut client = Self { process, input, output: BufReader::with_capacity(1 << 16, output) };
        client.exchange(INITIALIZE).await?;
        client.exchange(&format!("{INITIALIZED}\n{}", r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#)).await?;
        Ok(client)
    }

    pub async fn exchange(&mut self, request: &str) -> anyhow::Result<String> {
        self.input.write_all(format!("{request}\n").as_bytes()).await?;
        loop {
            let mut answer = String::new();
            self.output.read_line(&mut answer).await?;
            if !answer.starts_with(r#"{"jsonrpc":"2.0","method""#) {
                return Ok(answer);
            }
        }
    }

    /// Keeps `in_flight` calls going on the one connection.
    pub async fn load(&mut self, tool: &str, in_flight: usize, window: Duration) -> anyhow::Result<Measured> {
        let start = Instant::now();
        let end = start + window;
        let mut sent = Vec::new();
        let mut latencies = Vec::new();
        let mut answer = String::new();
        while latencies.len() < sent.len() || Instant::now() < end {
            let wanted = if Instant::now() < end { latencies.len() + in_flight } else { sent.len() };
            let batch: String = (sent.len()..wanted).map(|id| small_call(id, tool) + "\n").collect();
            sent.resize(wanted, Instant::now());
            self.input.write_all(batch.as_bytes()).await?;
            while latencies.len() < sent.len() {
                answer.clear();
                self.output.read_line(&mut answer).await?;
                ensure!(answer.contains(EXPECTED), "a wrong answer: {answer}");
                let id: usize = answer
                    .split_once(r#""id":"#)
                    .and_then(|(_, rest)| rest.split([',', '}']).next())
                    .context("an id")?
                    .parse()?;
                latencies.push(sent[id].elapsed());
                if self.output.buffer().is_empty() {
                    break;
                }
            }
        }
        Ok(Measured { latencies, elapsed: start.elapsed() })
    }
}

/// One connection with a session of its own.
pub struct HttpClient {
    stream: BufReader<TcpStream>,
    head: String,
}

impl HttpClient {
    pub async fn connect(port: u16, path: &str) -> anyhow::Result<Self> {
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let types = "content-type: application/json\r\naccept: application/json, text/event-stream";
        let head =
            format!("POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n{types}\r\nauthorization: Bearer {TOKEN}\r\n");
        let mut client = Self { stream: BufReader::new(stream), head };
        let opening = client.post(INITIALIZE).await?;
        let session = opening.lines().find(|line| line.starts_with("mcp-session-id")).map(|line| format!("{line}\r\n"));
        client.head += &(session.unwrap_or_default() + "mcp-protocol-version: 2025-11-25\r\n");
        client.post(INITIALIZED).await.map(|_| client)
    }

    /// The whole response, head and body.
    pub async fn post(&mut self, body: &str) -> anyhow::Result<String> {
        self.stream.write_all(format!("{}content-length: {}\r\n\r\n{body}", self.head, body.len()).as_bytes()).await?;
        let mut response = String::new();
        self.read_until("\r\n\r\n", &mut response).await?;
        match response.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()) {
            Some(length) => drop((&mut self.stream).take(length).read_to_string(&mut response).await?),
            None => self.read_until("\n0\r\n\r\n", &mut response).await?,
        }
        Ok(response)
    }

    async fn read_until(&mut self, end: &str, text: &mut String) -> anyhow::Result<()> {
        while !text.ends_with(end) {
            ensure!(self.stream.read_line(text).await? > 0, "the gateway closed the connection");
        }
        Ok(())
    }
}

/// Starts a gateway on a free port, which `command` is given, and waits until that is open.
pub async fn start_http(command: impl FnOnce(u16) -> anyhow::Result<Command>) -> anyhow::Result<(Child, u16)> {
    let port = TcpListener::bind("127.0.0.1:0").await?.local_addr()?.port();
    let mut gateway = command(port)?.stdout(Stdio::null()).spawn()?;
    while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
        ensure!(gateway.try_wait()?.is_none(), "the gateway has exited");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok((gateway, port))
}

/// `serve` with these options.
pub fn serve(setup: &Setup, options: &[&str]) -> Command {
    let mut command = setup.command(PRODUCT, &["--config", "cordis.yml", "serve"]);
    command.args(options).env("CORDIS_MCP_TOKEN", TOKEN);
    command
}

pub async fn serve_http(setup: &Setup, options: &[&str]) -> anyhow::Result<(Child, u16)> {
    start_http(|port| Ok(serve(setup, &[&["--http", &port.to_string()], options].concat()))).await
}

/// Has each of `clients` make one call after the other.
pub async fn load_http(
    port: u16,
    path: &str,
    tool: &str,
    clients: usize,
    window: Duration,
) -> anyhow::Result<Measured> {
    let mut connected = Vec::new();
    for _ in 0..clients {
        connected.push(HttpClient::connect(port, path).await?);
    }
    let start = Instant::now();
    let end = start + window;
    let call_on = async |mut client: HttpClient| {
        let mut latencies = Vec::new();
        while let Some(began) = Some(Instant::now()).filter(|now| *now < end) {
            let response = client.post(&small_call(latencies.len() + 1, tool)).await?;
            ensure!(response.contains(EXPECTED), "a wrong answer: {response}");
            latencies.push(began.elapsed());
        }
        Ok(latencies)
    };
    let latencies = try_join_all(connected.into_iter().map(call_on)).await?.concat();
    Ok(Measured { latencies, elapsed: start.elapsed() })
}
