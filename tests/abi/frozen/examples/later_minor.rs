//! A plugin that may need what this host does not have yet.

#[path = "../src/v1_0/plugin.rs"]
mod plugin;

const VERSION: &str = "1.999.0";
type Index = usize;
