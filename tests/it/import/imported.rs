//! Imports one of the files in `samples/`, and runs what comes of it.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::Value;

use super::{USER_CONFIG, env_of, read, rows_in};
use crate::support::{Done, Scene, fixture, root};

pub fn sample(name: &str) -> String {
    read(&root().join("tests/it/import/samples").join(name))
}

/// A sample that has been imported, with the fixture as its local and its remote server.
pub struct Imported {
    pub scene: Scene,
    pub said: String,
    remote: Child,
}

impl Imported {
    pub fn new(name: &str, place: &str) -> Self {
        let mut scene = Scene::new();
        let mut remote = scene.program(fixture(), &["--http", "127.0.0.1:0"]).spawn().unwrap();
        scene.set_env("REMOTE", BufReader::new(remote.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap());
        scene.set_env("PATH", fixture().parent().unwrap().display());
        scene.set_env("MY_TOKEN", "t0ken");
        scene.set_env("MCP_IO_EXAMPLE_LOCAL_LOGIN_SECRET", "l0gin");
        scene.write("app/.env", "FROM_FILE='pa$$ w0rd'\nPORT=1\n");
        scene.write("app/tools/README", "");
        scene.write("app/note.txt", "n0te-n0te\n");
        scene.write(place, sample(name));
        let mut imported = Self { scene, said: String::new(), remote };
        let Done { out, err, .. } = imported.scene.run(&["-c", USER_CONFIG, "import", place, "--write"]).exits(0);
        imported.said = out + &err;
        imported.scene.run(&["status"]).exits(0);
        imported
    }

    pub fn rows(&self) -> Value {
        rows_in(&read(&self.scene.path(USER_CONFIG)))
    }

    /// One field of each row's config.
    pub fn configs(&self, field: &str) -> Value {
        self.rows().as_array().unwrap().iter().map(|row| row["config"][field].clone()).collect()
    }

    #[track_caller]
    pub fn gives(&self, server: &str, expected: Value) {
        let env = env_of(&self.scene, server);
        expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&env[name], value, "{name}"));
    }

    pub fn reaches_the_remote_server(&self) {
        self.scene.run(&["call", "mcp__remote__echo", "text=hi"]).exits(0).prints("hi");
    }

    pub fn folder(&self, name: &str) -> String {
        self.scene.path(name).canonicalize().unwrap().to_str().unwrap().into()
    }
}

impl Drop for Imported {
    fn drop(&mut self) {
        let _ = (self.remote.kill(), self.remote.wait());
    }
}
