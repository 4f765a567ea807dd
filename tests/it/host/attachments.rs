//! Images, and the store that keeps them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use cordis_mcp::{Attachment, AttachmentError, AttachmentStore, Block, Image, Route};
use image::ImageFormat::{Gif, Jpeg, Png, WebP};
use serde_json::{Value, json};

use super::kit::{Live, image_block, mentions, picture, stored};
use super::results::replied;
use crate::support::{Done, Scene};

fn with_store(scene: &Scene) -> Live {
    let config = scene.configure([scene.row("s", &[], json!({}))]);
    Live::settled(cordis_mcp::builder().config(config).attachments(AttachmentStore::new(scene.path("store"))))
}

fn store_png(folder: &Path, bytes: &[u8]) -> Result<Attachment, AttachmentError> {
    AttachmentStore::new(folder).store(&[Image { mime_type: "image/png", bytes }]).map(|mut all| all.remove(0))
}

/// A sound PNG, with zeroes after its end.
fn padded(length: usize) -> Vec<u8> {
    let mut bytes = picture(Png, 2, 0);
    bytes.resize(length, 0);
    bytes
}

#[test]
fn images_are_stored_unaltered_in_order_and_for_the_user_alone() {
    let scene = Scene::new();
    let live = with_store(&scene);
    let images = [Png, Jpeg, WebP, Gif].map(|format| (format.to_mime_type(), picture(format, 3, 9)));
    let output = replied(&live, json!({"content": images.each_ref().map(|(kind, bytes)| image_block(kind, bytes))}));
    mentions(output.project(Route::Text).unwrap().to_string(), "image not shown");
    assert!(!scene.path("store").exists());

    let blocks = output.project(Route::TextAndImages).unwrap().blocks;
    assert_eq!((blocks.len(), stored(&scene.path("store")).len()), (4, 4));
    for (block, (mime_type, bytes)) in blocks.iter().zip(images) {
        let Block::Image(image) = block else { panic!("{block:?}") };
        assert_eq!((image.mime_type.as_str(), image.width, image.height), (mime_type, 3, 2));
        assert_eq!(live.attachments().unwrap().read(image).unwrap(), bytes);
        let modes = [&image.path, &scene.path("store")].map(|path| path.metadata().unwrap().permissions().mode());
        assert_eq!(modes.map(|mode| mode & 0o777), [0o600, 0o700]);
    }
}

#[test]
fn one_refusal_explains_all_images_and_stores_none() {
    let scene = Scene::new();
    let live = with_store(&scene);
    let (png, jpeg) = (picture(Png, 2, 1), picture(Jpeg, 400, 1));
    let good = image_block("image/png", &png);
    let with_data = |data: String| json!({"type": "image", "mimeType": "image/png", "data": data});
    let encoded = image_block("image/png", &padded(100))["data"].as_str().unwrap().to_owned();
    for (others, cause) in [
        (vec![image_block("image/png", b"not a picture")], "does not decode"),
        (vec![image_block("image/jpeg", &png)], "does not decode"),
        (vec![image_block("image/png", &png[..png.len() - 24])], "does not decode"),
        (vec![image_block("image/jpeg", &jpeg[..jpeg.len() - 30])], "does not decode"),
        (vec![image_block("image/svg+xml", b"<svg/>")], "not declared as"),
        (vec![image_block("image/png", &picture(Png, 8193, 0))], "8192"),
        (vec![with_data(encoded.trim_end_matches('=').into())], "base64"),
        (vec![with_data(format!("{}\n{}", &encoded[..8], &encoded[8..]))], "base64"),
        (vec![json!({"type": "image"})], "base64"),
        (vec![good.clone(); 20], "at most 20"),
    ] {
        let blocks: Vec<Value> = [good.clone()].into_iter().chain(others).collect();
        let text = replied(&live, json!({"content": blocks})).project(Route::TextAndImages).unwrap().to_string();
        assert_eq!(text.lines().filter(|line| line.contains(cause)).count(), blocks.len(), "{text}");
    }
    replied(&live, json!({"content": [good], "isError": true})).project(Route::TextAndImages).unwrap();
    assert!(stored(&scene.path("store")).is_empty());
}

#[test]
fn each_format_is_checked_for_its_size_and_to_its_end() {
    let scene = Scene::new();
    let store = AttachmentStore::new(scene.path("store"));
    for format in [Png, Jpeg, WebP, Gif] {
        let admit = |bytes: &[u8]| store.store(&[Image { mime_type: format.to_mime_type(), bytes }]);
        let widest = picture(format, 8192, 1);
        let stored = admit(&widest).unwrap().remove(0);
        assert_eq!(stored.path.extension().unwrap(), format.extensions_str()[0]);
        mentions(admit(&picture(format, 8193, 1)).unwrap_err().to_string(), "8193 by 2 pixels");
        for length in [0, 8, widest.len() / 2] {
            mentions(admit(&widest[..length]).unwrap_err().to_string(), "does not decode");
        }
    }
}

#[test]
fn the_limits_themselves_are_admitted() {
    let folder = Scene::new();
    let folder = folder.path("store");
    assert_eq!(store_png(&folder, &picture(Png, 8192, 0)).unwrap().width, 8192);
    assert_eq!(store_png(&folder, &padded(20 << 20)).unwrap().bytes, 20 << 20);
    mentions(store_png(&folder, &padded((20 << 20) + 1)).unwrap_err().to_string(), "20 MiB");
    let twenty: Vec<_> = (0..20).map(|shade| picture(Png, 2, shade)).collect();
    let images: Vec<_> = twenty.iter().map(|bytes| Image { mime_type: "image/png", bytes }).collect();
    AttachmentStore::new(&folder).store(&images).unwrap();
    assert_eq!(stored(&folder).len(), 22);
}

#[test]
fn a_damaged_file_is_told_and_mended_by_storing_it_again() {
    let (scene, png) = (Scene::new(), picture(Png, 2, 0));
    let (folder, store) = (scene.path("store"), AttachmentStore::new(scene.path("store")));
    let attachment = store_png(&folder, &png).unwrap();
    fs::write(&attachment.path, "damaged").unwrap();
    assert!(matches!(store.read(&attachment), Err(AttachmentError::Damaged(_))));
    assert_eq!(store.read(&store_png(&folder, &png).unwrap()).unwrap(), png);
}

/// Runs itself again under a limit on file size, which kills it in mid-write or, if that signal is ignored, fails the
/// write as a full disk does.
#[test]
fn a_write_that_fails_or_is_killed_leaves_no_part_of_an_image() {
    const FOLDER: &str = "LIMITED_STORE";
    let (small, large) = (picture(Png, 2, 1), padded(1 << 20));
    if let Some(folder) = std::env::var_os(FOLDER) {
        let first = picture(Png, 2, 2);
        let images = [&first, &large].map(|bytes| Image { mime_type: "image/png", bytes });
        return println!("{}", AttachmentStore::new(folder).store(&images).unwrap_err());
    }
    let mut scene = Scene::new();
    let folder = scene.path("store");
    let earlier = store_png(&folder, &small).unwrap();
    scene.set_env(FOLDER, folder.display());
    let (program, test) = (std::env::current_exe().unwrap(), std::thread::current().name().unwrap().to_owned());
    let limited = |prelude: &str| {
        let script = format!(r#"{prelude}; ulimit -c 0; ulimit -f 64; exec "$0" --exact "$1" --nocapture"#);
        scene.program("sh".as_ref(), &["-c", &script, program.to_str().unwrap(), &test]).output().unwrap()
    };

    Done::from(limited("trap '' XFSZ")).exits(0).says("too large").says(folder.to_str().unwrap());
    assert_eq!(stored(&folder), [&small[..]]);

    assert_eq!(limited(":").status.signal(), Some(nix::sys::signal::SIGXFSZ as i32));
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files.filter(|path| path.extension().is_some()).collect::<Vec<_>>(), [earlier.path.as_path()]);
    let store = AttachmentStore::new(&folder);
    assert_eq!(store.read(&earlier).unwrap(), small);
    assert_eq!(store.read(&store_png(&folder, &large).unwrap()).unwrap(), large);
}

#[test]
fn twins_in_a_result_get_a_file_each_and_later_results_share_those() {
    let (scene, png) = (Scene::new(), picture(Png, 2, 0));
    let (folder, store) = (scene.path("store"), AttachmentStore::new(scene.path("store")));
    let twins = store.store(&[(); 2].map(|()| Image { mime_type: "image/png", bytes: &png })).unwrap();
    assert_eq!(store.read(&twins[1]).unwrap(), png);
    assert_eq!(store_png(&folder, &png).unwrap().path, twins[0].path);
    assert_eq!(stored(&folder), [&png[..]; 2]);
}
