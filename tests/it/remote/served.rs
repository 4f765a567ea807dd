//! A host that stays up, and the tool `echo` of its row `web`.

use serde_json::{Value, json};

use crate::gateway::client::{Client, Era};
use crate::gateway::served::{Served as Gateway, Transport};
use crate::support::{Scene, until};

pub struct Served {
    gateway: Gateway,
    pub client: Client,
}

impl Served {
    /// Returns once the row has made its first attempt.
    pub fn start(scene: &Scene) -> Self {
        // With a stored catalogue, the list would come before that attempt.
        let _ = std::fs::remove_dir_all(scene.path(".cache"));
        let mut gateway = Gateway::start(scene, Transport::Stdio, &["-vv"]);
        let mut client = gateway.connect_with(Era::Legacy, json!({"elicitation": {}}));
        client.names();
        Self { gateway, client }
    }

    /// For a second host of one scene, which may begin with a catalogue that the first has only just stored.
    pub fn start_connected(scene: &Scene) -> Self {
        let served = Self::start(scene);
        until("it has connected", || served.log().contains("ready, with").then_some(()));
        served
    }

    pub fn tools(&mut self) -> Vec<String> {
        self.client.names()
    }

    pub fn await_tool(&mut self, name: &str) {
        until("the tool is listed", || self.tools().iter().any(|listed| listed == name).then_some(()));
    }

    /// Starts a call, and returns its id.
    pub fn begin(&mut self, value: &str) -> Value {
        self.client.begin_call("web__echo", json!({"value": value}))
    }

    /// The text of a call's result, or of its failure.
    pub fn outcome(&mut self, id: Value) -> Result<String, String> {
        let response = self.client.wait(&id);
        let text = response["result"]["content"][0]["text"].as_str().ok_or_else(|| response.to_string())?.into();
        if response["result"]["isError"] == true { Err(text) } else { Ok(text) }
    }

    pub fn echo(&mut self, value: &str) -> Result<String, String> {
        let id = self.begin(value);
        self.outcome(id)
    }

    #[track_caller]
    pub fn works(&mut self) {
        assert_eq!(self.echo("hi").as_deref(), Ok("hi"));
    }

    #[track_caller]
    pub fn fails_with(&mut self, words: &str) {
        let outcome = self.echo("hi");
        assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{words:?} is not the error {outcome:?}");
    }

    pub fn pid(&self) -> nix::unistd::Pid {
        nix::unistd::Pid::from_raw(self.gateway.child.id().cast_signed())
    }

    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        self.gateway.child.signal(signal);
    }

    pub fn log(&self) -> String {
        self.gateway.log()
    }

    /// Ends its input, which tells it to stop.
    pub fn dismiss(&mut self) {
        self.client.hang_up(&Value::Null);
    }

    pub fn wait(mut self) {
        assert_eq!(self.gateway.child.exit_code(), Some(0));
    }
}

/// Waits until the row of the scene's running host is in this state, and returns its status.
#[track_caller]
pub fn await_state(scene: &Scene, state: &str) -> Value {
    until(state, || {
        let rows: Value = scene.run(&["status", "--attach", "--json"]).out.parse().ok()?;
        Some(rows[0].clone()).filter(|row| row["state"] == state)
    })
}
