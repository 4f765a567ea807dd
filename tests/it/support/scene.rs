//! One test's folder, which is also its home, and the command run in it.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::fixture;

pub struct Scene {
    folder: TempDir,
    env: Vec<(String, String)>,
}

impl Scene {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    /// Takes text, or a JSON value.
    pub fn write(&self, name: &str, content: impl ToString) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content.to_string()).unwrap();
        path
    }

    /// Writes `cordis.yml`.
    pub fn configure(&self, rows: impl IntoIterator<Item = Value>) -> PathBuf {
        self.write("cordis.yml", format!("{:#}", Value::from_iter(rows)))
    }

    /// A row `row-<name>` of the scripted fixture with these options, which keeps a journal. `config` adds fields.
    pub fn row(&self, name: &str, options: &[&str], config: Value) -> Value {
        self.fixture_row("scripted", name, options, config)
    }

    /// Like [`row`](Self::row), for the fixture that has every feature. Its label is `name`.
    pub fn full_row(&self, name: &str, options: &[&str], config: Value) -> Value {
        self.fixture_row("full", name, &[&["--label", name], options].concat(), config)
    }

    fn fixture_row(&self, side: &str, name: &str, options: &[&str], config: Value) -> Value {
        let journal = self.path(&format!("{name}.journal"));
        let args = [&[side, "--journal", journal.to_str().unwrap()], options].concat();
        let mut fields = json!({"serverName": name, "transport": "stdio", "command": fixture(), "args": args});
        fields.as_object_mut().unwrap().extend(config.as_object().cloned().unwrap_or_default());
        json!({"id": format!("row-{name}"), "name": "mcp-client", "config": fields})
    }

    /// The entries of a row's journal for one event: `start`, `end`, `response` or a method.
    pub fn journal(&self, name: &str, event: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(&format!("{name}.journal"))).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|entry| entry["event"] == event)
            .collect()
    }

    /// The command, with piped streams and nothing of the test's environment but `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_cordis-mcp").as_ref(), args)
    }

    pub fn program(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.folder.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", self.folder.path())
            .env("XDG_RUNTIME_DIR", self.folder.path())
            .envs(self.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Done {
        self.run_with_input(args, "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Done {
        let mut child = self.command(args).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_owned());
        std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap().into()
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Done {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<std::process::Output> for Done {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:?}");
        self
    }

    /// Standard output is this line.
    #[track_caller]
    pub fn prints(self, line: &str) -> Self {
        assert_eq!(self.out.trim_end(), line, "{}", self.err);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.out.contains(words) || self.err.contains(words), "{words:?} is not in {self:?}");
        self
    }

    #[track_caller]
    pub fn hides(self, words: &str) -> Self {
        assert!(!self.out.contains(words) && !self.err.contains(words), "{words:?} is in {self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// The names in the output of `tools --json`.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.json().as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }
}
