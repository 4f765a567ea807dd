//! What a child inherits, and where its program is found.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use cordis_secrets::credentials::{is_secret_variable, url_passwords};
use nix::unistd::{AccessFlags, access};

use crate::config::Program;

pub type Environment = BTreeMap<OsString, OsString>;

pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The ambient variables that are no credentials, and then the row's own.
pub fn for_child(ambient: impl Iterator<Item = (OsString, OsString)>, own: &BTreeMap<String, String>) -> Environment {
    let inherited = ambient
        .filter(|(name, value)| is_inherited(&name.to_string_lossy().to_ascii_uppercase(), &value.to_string_lossy()));
    inherited.chain(own.iter().map(|(name, value)| (name.into(), value.into()))).collect()
}

fn is_inherited(upper_name: &str, value: &str) -> bool {
    // Git refuses to run with a count of settings whose `GIT_CONFIG_KEY_n` are gone.
    let needs_key = upper_name == "GIT_CONFIG_COUNT" || upper_name.starts_with("GIT_CONFIG_VALUE_");
    if needs_key || upper_name.starts_with("DSH_") || is_secret_variable(upper_name) {
        return false;
    }
    // Without its proxy a server reaches nothing, so that password goes along; but not into our logs.
    let is_proxy = upper_name.ends_with("_PROXY");
    url_passwords(value).inspect(|password| host_abi::conceal(password)).count() == 0 || is_proxy
}

/// The file to execute, as seen from the child's working directory.
pub fn locate(program: &Program, environment: &Environment) -> io::Result<PathBuf> {
    let cwd = Path::new(program.cwd.as_deref().unwrap_or(""));
    if program.cwd.is_some() && !cwd.is_dir() {
        return Err(io::Error::other(format!("its cwd {} is not a folder", cwd.display())));
    }
    if program.command.contains('/') {
        let is_for_a_shell = program.command.starts_with('~') || program.command.contains([' ', '$']);
        if is_for_a_shell && !cwd.join(&program.command).exists() {
            let advice = "no shell is used, so write out `~` and variables, and put its arguments in `args`";
            return Err(io::Error::other(format!("there is no such file; {advice}")));
        }
        return Ok(program.command.clone().into());
    }
    let path = environment.get(OsStr::new("PATH")).map_or(DEFAULT_PATH.as_ref(), OsString::as_os_str);
    let is_executable = |file: &Path| file.is_file() && access(file, AccessFlags::X_OK).is_ok();
    let found = std::env::split_paths(path)
        .map(|folder| folder.join(&program.command))
        .find(|file| is_executable(&cwd.join(file)));
    let advice = if program.command.contains(' ') {
        "no shell is used, so put its arguments in `args`"
    } else {
        "install it, or give its full path"
    };
    found.ok_or_else(|| io::Error::other(format!("it is not on the PATH; {advice}")))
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
            ("DOCS", "http://docs:80/a@b"),
            ("https_proxy", "http://me:pw@proxy"),
        ];
        let ambient = hidden
            .iter()
            .chain(&kept)
            .map(|name| (*name, "x"))
            .chain(urls)
            .map(|(name, value)| (name.into(), value.into()));
        let child = for_child(ambient, &[("GH_PAT".into(), "given".into())].into());
        let names: Vec<_> = child.keys().map(|name| name.to_str().unwrap()).collect();
        assert_eq!(names, ["COMPAT", "DOCS", "GH_PAT", "PASSENGER", "PATH", "PWD", "XAUTHORITY", "https_proxy"]);
        assert_eq!(child[OsStr::new("GH_PAT")], "given");
    }
}
