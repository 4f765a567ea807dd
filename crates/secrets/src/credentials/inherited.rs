//! Which of the host's variables a server does not inherit.

use super::names::is_secret_variable;
use super::values::passwords_in;

/// Whether a server gets this variable only if its row passes it on.
pub fn is_withheld(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // Git refuses to run with a count of settings whose `GIT_CONFIG_KEY_n` are gone.
    let needs_key = name == "GIT_CONFIG_COUNT" || name.starts_with("GIT_CONFIG_VALUE_");
    // Without its proxy a server reaches nothing, so that password is passed on.
    let has_password = || !name.ends_with("_PROXY") && passwords_in(value).next().is_some();
    needs_key || name.starts_with("DSH_") || is_secret_variable(&name) || has_password()
}
