//! The files that release 0.1.0 has stored open whole. Its login is tested in `oauth::storage`.

use std::fs;
use std::path::PathBuf;

use cordis_mcp::{Attachment, AttachmentStore};
use serde_json::{Value, json};

use crate::gateway::client::initialize;
use crate::gateway::served::Served;
use crate::support::{Scene, root};

/// The one file in a folder of the released state.
pub fn stored_file(folder: &str) -> PathBuf {
    fs::read_dir(root().join("tests/released/state").join(folder)).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn the_gateways_token_still_admits_its_holder() {
    let stored = fs::read_to_string(root().join("tests/released/state/token")).unwrap();
    let scene = Scene::new();
    scene.configure([]);
    let path = scene.write(".local/state/cordis-mcp/token", &stored);
    cordis_os::files::make_private(&path).unwrap();
    let served = Served::http(&scene, &[]);
    let header = format!("Bearer {}", stored.trim());
    assert_eq!(served.port().post(&[("Authorization", &header)], initialize("2025-11-25", &json!({}))).status, 200);
    assert_eq!(fs::read_to_string(path).unwrap(), stored);
}

#[test]
fn a_chat_logs_reference_still_finds_its_attachment() {
    let log = fs::read_to_string(stored_file("chat")).unwrap();
    let mut records = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let reference = records.find_map(|record| record["images"].get(0).cloned()).unwrap();
    let attachment: Attachment = serde_json::from_value(reference).unwrap();
    let store = AttachmentStore::new(stored_file("attachments").parent().unwrap());
    assert_eq!(store.read(&attachment).unwrap(), fs::read(stored_file("attachments")).unwrap());
}
