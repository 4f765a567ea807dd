//! A plugin of another major version.

#[path = "../src/v1_0/plugin.rs"]
mod plugin;

const VERSION: &str = "2.0.0";
type Index = usize;
