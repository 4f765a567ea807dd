//! `login` and `logout`, and rows that use a login.

mod catalogs;
mod clients;
mod discovery;
mod dsh;
mod login;
mod provider;
mod renewal;
mod rotation;
mod scopes;
mod storage;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, ChildStderr, Command};

use serde_json::Value;
use url::{Position, Url};

use crate::support::{Done, Scene};

const ADVICE: &str = "`cordis-mcp login web`";
/// Each code, token and client secret of the tests has this in it.
const SECRET: &str = "s3cret";

/// A browser's request: the head and body of the response.
fn get(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    let mut socket = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    let (target, host) = (&url[Position::BeforePath..], url.authority());
    socket.write_all(format!("GET {target} HTTP/1.1\r\nhost: {host}\r\n\r\n").as_bytes()).unwrap();
    std::io::read_to_string(socket).unwrap()
}

fn redirect_of(page: &str) -> String {
    get(page).lines().find_map(|line| line.strip_prefix("location: ")).unwrap().into()
}

/// A `login` that runs.
struct Login {
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
    /// `None` if it has ended without showing one.
    page: Option<String>,
}

impl Login {
    fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut stderr, mut said) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        let page_in = |said: &str| said.lines().last().filter(|line| line.starts_with("http")).map(String::from);
        while page_in(&said).is_none() && stderr.read_line(&mut said).unwrap() > 0 {}
        Self { page: page_in(&said), child, stderr, said }
    }

    /// Where the login page sends the browser.
    fn redirect(&self) -> Option<String> {
        self.page.as_deref().map(redirect_of)
    }

    fn finish(mut self) -> Done {
        self.redirect().map(|redirect| get(&redirect));
        self.stderr.read_to_string(&mut self.said).unwrap();
        Done { err: self.said, ..self.child.wait_with_output().unwrap().into() }.hides(SECRET)
    }
}

const LOGIN: [&str; 4] = ["-vv", "login", "web", "--no-browser"];

fn log_in(scene: &Scene) -> Done {
    Login::start(scene.command(&LOGIN)).finish()
}

fn stored_files(scene: &Scene) -> Vec<PathBuf> {
    let entries = fs::read_dir(scene.path(".local/state/cordis-mcp/oauth")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn token_file(scene: &Scene) -> PathBuf {
    stored_files(scene).into_iter().find(|path| path.extension().unwrap() == "json").unwrap()
}

fn stored(scene: &Scene) -> Value {
    fs::read_to_string(token_file(scene)).unwrap().parse().unwrap()
}
