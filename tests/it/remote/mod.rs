//! HTTP servers, and both protocol eras.

mod eras;
mod errors;
mod forms;
mod host_load;
mod http_client;
pub mod mcp;
mod network;
mod relaying;
pub mod served;
mod sessions;
pub mod site;
mod sse;
mod streams;

use serde_json::{Value, json};

use crate::support::Scene;

pub const ECHO: [&str; 3] = ["call", "mcp__web__echo", "value=hi"];

/// A scene with the one row `web`. `more` adds to its config.
pub fn scene_at(url: &str, more: Value) -> Scene {
    let scene = Scene::new();
    configure(&scene, url, more);
    scene
}

pub fn configure(scene: &Scene, url: &str, more: Value) {
    let config = merged(json!({"serverName": "web", "transport": "streamable-http", "url": url}), more);
    scene.configure([json!({"name": "mcp-client", "config": config})]);
}

pub fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    object
}
