//! The command, as a user or a script runs it.

mod attach;
mod call;
mod listing;
mod orphans;
mod prompts;
mod secrets;
mod surroundings;

use serde_json::Value;

use crate::support::Scene;

/// A scene whose config has one row `s` of the scripted fixture.
fn single(options: &[&str], config: Value) -> Scene {
    let scene = Scene::new();
    scene.configure([scene.row("s", options, config)]);
    scene
}
