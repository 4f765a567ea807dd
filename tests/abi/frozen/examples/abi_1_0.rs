//! A plugin built for ABI 1.0, which every 1.x host must load.

#[path = "../src/v1_0/plugin.rs"]
mod plugin;

const VERSION: &str = "1.0.0";
type Index = usize;
