//! Which variables a server inherits.

use std::collections::BTreeMap;
use std::ffi::OsString;

use cordis_os::Environment;
use cordis_secrets::credentials::{is_secret_variable, passwords_in};
use parking_lot::Mutex;

type Variables = BTreeMap<OsString, OsString>;

/// The environment that was last searched for credentials, and its variables that are none. All rows of a host have
/// the same one, so one search serves them all.
static INHERITED: Mutex<Option<(Environment, Variables)>> = Mutex::new(None);

/// The host's variables that are no credentials, and then the row's own.
pub fn for_child(host: &Environment, own: &BTreeMap<String, String>) -> Variables {
    let mut known = INHERITED.lock();
    known.take_if(|(environment, _)| environment != host);
    let (_, inherited) = known.get_or_insert_with(|| (host.clone(), inherited_from(host)));
    let mut variables = inherited.clone();
    variables.extend(own.iter().map(|(name, value)| (name.into(), value.into())));
    variables
}

fn inherited_from(host: &Environment) -> Variables {
    let inherited = host
        .variables()
        .filter(|(name, value)| is_inherited(&name.to_string_lossy().to_ascii_uppercase(), &value.to_string_lossy()));
    inherited.map(|(name, value)| (name.into(), value.into())).collect()
}

fn is_inherited(upper_name: &str, value: &str) -> bool {
    // Git refuses to run with a count of settings whose `GIT_CONFIG_KEY_n` are gone.
    let needs_key = upper_name == "GIT_CONFIG_COUNT" || upper_name.starts_with("GIT_CONFIG_VALUE_");
    if needs_key || upper_name.starts_with("DSH_") || is_secret_variable(upper_name) {
        return false;
    }
    let mut has_password = false;
    for password in passwords_in(value) {
        host_abi::conceal(password);
        has_password = true;
    }
    // Without its proxy a server reaches nothing, so that password is passed on. It is still masked in our logs.
    !has_password || upper_name.ends_with("_PROXY")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_behind_unless_the_row_gives_them() {
        let hidden = [
            "OPENAI_API_KEY",
            "my_secret",
            "dsh_home",
            "GH_PAT",
            "PASS",
            "SSH_AUTH_SOCK",
            "Cookie_Jar",
            "PGPASSWD",
            "MYSQL_PWD",
            "DB_PW",
        ];
        let kept = ["PATH", "XAUTHORITY", "PASSENGER", "COMPAT", "PWD"];
        let urls = [
            ("DATABASE_URL", "postgres://me:pw@db"),
            ("DOCS", "http://docs/a@b"),
            ("https_proxy", "http://me:pw@proxy"),
        ];
        let variables = hidden.iter().chain(&kept).map(|name| (*name, "x")).chain(urls);
        let child = for_child(&Environment::new("/", variables), &[("GH_PAT".into(), "given".into())].into());
        let names: Vec<_> = child.keys().map(|name| name.to_str().unwrap()).collect();
        assert_eq!(names, ["COMPAT", "DOCS", "GH_PAT", "PASSENGER", "PATH", "PWD", "XAUTHORITY", "https_proxy"]);
        assert_eq!(child[&OsString::from("GH_PAT")], "given");
    }
}
