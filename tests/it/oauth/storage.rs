//! The token file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::provider::Provider;
use super::{ADVICE, LOGIN, Login, SECRET, log_in, stored, stored_files, token_file};
use crate::remote::ECHO;
use crate::support::Scene;

#[test]
fn only_the_user_can_read_it() {
    let provider = Provider::new();
    let scene = provider.scene(json!({}));
    start_after(&scene, "umask 0").finish().exits(0);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert!(stored_files(&scene).iter().all(|path| mode(path) == 0o600));
    assert_eq!(mode(token_file(&scene).parent().unwrap()), 0o700);
}

/// Users have such files, under such names: never edit the fixture.
#[test]
fn version_1_always_opens() {
    let provider = Provider::new();
    let scene = provider.scene(json!({}));
    let content = include_str!("version-1.json")
        .replace("http://issuer.test", &provider.authority.origin)
        .replace("http://resource.test", &provider.server.origin);
    let digest = hex::encode(&Sha256::digest(provider.server.url())[..16]);
    scene.write(&format!(".local/state/cordis-mcp/oauth/web-{digest}.json"), content);
    scene.run(&ECHO).exits(0).prints("hi");
    assert!(provider.authority.requests().is_empty());
    provider.rules().is_access_dead = true;
    scene.run(&ECHO).exits(0).prints("hi");
    assert_eq!(stored(&scene)["wantedScopes"], json!(["write"]));
}

#[test]
fn a_login_that_the_release_stored_opens_and_is_renewed() {
    let provider = Provider::new();
    let scene = provider.scene(json!({}));
    provider.rules().issued = 1;
    let path = crate::released::stored_file("oauth");
    let name_for = |url: &str| format!("web-{}.json", hex::encode(&Sha256::digest(url)[..16]));
    let (old_issuer, old_server) = ("http://127.0.0.1:38563", "http://127.0.0.1:34921");
    assert!(path.ends_with(name_for(&provider.server.url().replace(&provider.server.origin, old_server))));
    let content = fs::read_to_string(path).unwrap();
    let content = content.replace(old_issuer, &provider.authority.origin).replace(old_server, &provider.server.origin);
    scene.write(&format!(".local/state/cordis-mcp/oauth/{}", name_for(&provider.server.url())), content);
    provider.rules().is_access_dead = true;
    scene.run(&ECHO).exits(0).prints("hi");
    assert_eq!(stored(&scene)["grant"]["tokens"]["refresh"], "refresh-s3cret-2");
}

/// Starts a login after a shell command.
fn start_after(scene: &Scene, preparation: &str) -> Login {
    let script = format!(r#"{preparation}; exec "$0" "$@""#);
    let args = [&["-c", &script, env!("CARGO_BIN_EXE_cordis-mcp")][..], &LOGIN].concat();
    Login::start(scene.program("sh".as_ref(), &args))
}

/// Stops a login in the middle of writing, by a limit on file sizes that is set once the plugin has been loaded.
#[cfg(target_os = "linux")]
fn with_room_for_100_bytes(scene: &Scene, preparation: &str) -> crate::support::Done {
    let login = start_after(scene, preparation);
    let limit = std::process::Command::new("prlimit")
        .args(["--core=0", "--fsize=100", "--pid"])
        .arg(login.child.id().to_string())
        .status();
    assert!(limit.unwrap().success());
    login.finish()
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_in_mid_write_or_a_full_disk_leaves_what_was_there() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    let before = stored(&scene);
    assert_eq!(with_room_for_100_bytes(&scene, ":").code, None, "SIGXFSZ kills it");
    assert!(stored_files(&scene).iter().any(|path| fs::metadata(path).unwrap().len() == 100));
    assert_eq!(stored(&scene), before);
    with_room_for_100_bytes(&scene, "trap '' XFSZ").exits(1).says("cannot write").says("too large");
    assert_eq!(stored(&scene), before);
    log_in(&scene).exits(0);
    scene.run(&ECHO).exits(0);
}

#[test]
fn a_damaged_file_is_named_and_replaced_by_a_login_but_a_newer_one_is_kept() {
    let provider = Provider::new();
    let scene = provider.logged_in(json!({}));
    fs::write(token_file(&scene), r#"{"version": 1, "grant": "old-s3cret"}"#).unwrap();
    scene.run(&ECHO).exits(1).says("is damaged").says(ADVICE).hides(SECRET);
    log_in(&scene).exits(0);
    fs::write(token_file(&scene), r#"{"version": 2, "grant": []}"#).unwrap();
    log_in(&scene).exits(1).says("format version 2");
    assert_eq!(stored(&scene)["version"], 2);
    scene.run(&["logout", "web"]).exits(0);
    log_in(&scene).exits(0);
}
