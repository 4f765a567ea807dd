//! A plugin that claims ABI 1.0, but in which one parameter has another type.

#[path = "../src/v1_0/plugin.rs"]
mod plugin;

const VERSION: &str = "1.0.0";
type Index = u16;
