//! Parses and edits config files.

pub use cordis_config::{ConfigError, Location, Member, Node, Value, append_rows, is_json, parse, read_text, to_yaml};
