//! Which variables a server inherits.

use std::collections::BTreeMap;
use std::ffi::OsString;

use cordis_os::Environment;
use cordis_secrets::credentials::{is_withheld, passwords_in};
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
    let mut inherited = Variables::new();
    for (name, value) in host.variables() {
        let text = value.to_string_lossy();
        // A proxy's password is passed on, but is still masked in our logs.
        passwords_in(&text).for_each(host_abi::conceal);
        if !is_withheld(&name.to_string_lossy(), &text) {
            inherited.insert(name.into(), value.into());
        }
    }
    inherited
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
