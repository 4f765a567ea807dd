//! An HTTP server on loopback whose every byte a test decides.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

trait Wire: Read + Write {}
impl<T: Read + Write> Wire for T {}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    pub target: String,
    headers: HashMap<String, String>,
    pub body: String,
    /// The body, if it is JSON.
    pub message: Value,
    /// The number of its connection.
    pub connection: usize,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// The JSON-RPC method if there is one, or else the HTTP one.
    pub fn kind(&self) -> &str {
        self.message["method"].as_str().unwrap_or(&self.verb)
    }

    /// A field of the query or of a form.
    pub fn field(&self, name: &str) -> Option<String> {
        let fields = self.target.split_once('?').map_or(&*self.body, |(_, query)| query);
        url::form_urlencoded::parse(fields.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
    }
}

/// The way back. A handler that writes nothing hangs up.
pub struct Reply {
    wire: BufReader<Box<dyn Wire>>,
    is_reusable: bool,
}

impl Reply {
    pub fn write(&mut self, text: &str) {
        self.write_bytes(text.as_bytes());
    }

    pub fn write_bytes(&mut self, bytes: &[u8]) {
        let _ = self.try_write(bytes);
    }

    pub fn try_write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.wire.get_mut().write_all(bytes)?;
        self.wire.get_mut().flush()
    }

    pub fn send(&mut self, status: u16, headers: &[(&str, &str)], body: &str) {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.write(&format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()));
        self.is_reusable = true;
    }

    pub fn json(&mut self, status: u16, body: &Value) {
        self.send(status, &[("content-type", "application/json")], &body.to_string());
    }

    /// Starts a body that lasts until the handler returns.
    pub fn open(&mut self, media_type: &str) {
        self.write(&format!("HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\nconnection: close\r\n\r\n"));
    }

    pub fn stream(&mut self) {
        self.open("text/event-stream");
    }

    pub fn event(&mut self, message: &Value) {
        self.write(&format!("data: {message}\n\n"));
    }

    /// Waits until the client hangs up.
    pub fn linger(&mut self) {
        let _ = self.wire.read_to_end(&mut Vec::new());
    }

    fn next_request(&mut self, connection: usize) -> Option<Request> {
        let mut lines = (&mut self.wire).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let (verb, target) = first.rsplit_once(' ')?.0.split_once(' ')?;
        let headers: HashMap<String, String> = lines
            .filter_map(|line| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into())))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        self.wire.read_exact(&mut body).ok()?;
        let body = String::from_utf8(body).unwrap();
        let message = serde_json::from_str(&body).unwrap_or_default();
        Some(Request { verb: verb.into(), target: target.into(), headers, body, message, connection })
    }
}

pub struct Site {
    pub address: SocketAddr,
    pub origin: String,
    requests: Arc<Mutex<Vec<Request>>>,
    is_closed: Arc<AtomicBool>,
}

impl Site {
    pub fn new(handle: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        Self::with_tls(None, handle)
    }

    pub fn with_tls(tls: Option<ServerConfig>, handle: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let origin = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let site = Self { address, origin, requests: Arc::default(), is_closed: Arc::default() };
        let (requests, is_closed) = (site.requests.clone(), site.is_closed.clone());
        let (handle, tls) = (Arc::new(handle), tls.map(Arc::new));
        thread::spawn(move || {
            for (number, socket) in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)).enumerate() {
                let (requests, handle, tls) = (requests.clone(), handle.clone(), tls.clone());
                thread::spawn(move || {
                    let _ = socket.set_nodelay(true);
                    let wire: Box<dyn Wire> = match tls {
                        Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
                        None => Box::new(socket),
                    };
                    let mut reply = Reply { wire: BufReader::new(wire), is_reusable: true };
                    while std::mem::take(&mut reply.is_reusable) {
                        let Some(request) = reply.next_request(number) else { break };
                        requests.lock().unwrap().push(request.clone());
                        handle(&request, &mut reply);
                    }
                });
            }
        });
        site
    }

    pub fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The requests of a [`kind`](Request::kind), or to a path.
    pub fn seen(&self, what: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.kind() == what || request.path() == what).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// Something that a test turns on while its server runs.
#[derive(Clone, Default)]
pub struct Switch(Arc<AtomicBool>);

impl Switch {
    pub fn pair() -> (Self, Self) {
        let switch = Self::default();
        (switch.clone(), switch)
    }

    pub fn set(&self, is_on: bool) {
        self.0.store(is_on, SeqCst);
    }

    pub fn is_on(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn wait(&self) {
        crate::support::until("the switch is on", || self.is_on().then_some(()));
    }
}
