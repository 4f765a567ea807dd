//! The log, images, and results that are cut.

use std::fs;
use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::model::{Model, answers, calls, says, streams};
use super::{newest_log, records, stored, with_server};
use crate::support::{Done, Scene, until};

/// One pixel. Zeros may follow it.
const GIF: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

fn png() -> String {
    let mut bytes = Cursor::new(Vec::new());
    let picture = image::RgbImage::from_fn(16, 16, |x, y| [(x * 37) as u8, (y * x * 91) as u8, y as u8].into());
    picture.write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    BASE64_STANDARD.encode(bytes.into_inner())
}

/// A call that returns these blocks. Its arguments hold them too, so the log is tried from both sides.
fn returning(blocks: Value) -> (&'static str, Value) {
    ("mcp__s__reply", json!({"raw": json!({"content": blocks}).to_string()}))
}

fn image(mime_type: &str, data: &str) -> Value {
    json!({"type": "image", "mimeType": mime_type, "data": data})
}

#[track_caller]
fn assert_private(file: &Path) {
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(file), mode(file.parent().unwrap())), (0o600, 0o700), "{file:?}");
}

#[test]
fn an_image_reaches_a_route_that_takes_images_and_no_log() {
    let (scene, png) = (with_server(), png());
    let both = [returning(json!([image("image/png", &png)])), ("mcp__s__echo", json!({"text": "plain"}))];
    let model = Model::new([calls(&both), says("A"), says("B")]);
    let mut child = scene.command(&model.chat(&["-vv", "--allow", "*", "--images"])).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "one").unwrap();
    let parts = |request| model.request(request).body["messages"][5]["content"].clone();
    assert_eq!(parts(1)[1], json!({"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{png}")}}));

    let [file] = &stored(&scene, "attachments")[..] else { panic!("not one attachment") };
    assert_eq!(BASE64_STANDARD.encode(fs::read(file).unwrap()), png);
    assert_private(file);
    fs::write(file, "something else").unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "two").unwrap();
    assert!(parts(2)[1]["text"].as_str().unwrap().contains("damaged"));

    Done::from(child.wait_with_output().unwrap()).exits(0).hides(&png[..40]);
    let log = newest_log(&scene);
    assert!(!log.contains(&png[..40]) && !log.contains(&png[png.len() - 40..]), "{log}");
    assert_eq!(records(&log)[4]["images"][0]["path"], file.to_str().unwrap());
}

#[test]
fn a_route_without_images_gets_the_explanation() {
    let (scene, png) = (with_server(), png());
    let audio = json!({"type": "audio", "mimeType": "audio/wav", "data": png});
    let model = Model::new([calls(&[returning(json!([image("image/png", &png), audio]))]), says("A")]);
    scene.run(&model.chat(&["-vv", "-p", "hi", "--allow", "*"])).exits(0).hides(&png[..40]);
    let request = model.request(1);
    let result = request.transcript().pop().unwrap();
    assert!(result.starts_with("tool: [image not shown (image/png") && result.contains("takes no images"), "{result}");
    assert!(!result.contains(&png[..40]) && !newest_log(&scene).contains(&png[..40]));
    assert!(stored(&scene, "attachments").is_empty());
}

#[test]
fn a_long_result_is_cut_between_characters_and_kept_whole() {
    let (scene, text) = (with_server(), "€".repeat(20_000));
    let both = [("mcp__s__echo", json!({"text": text})), ("mcp__s__large", json!({"bytes": 32_768}))];
    let model = Model::new([calls(&both), says("A")]);
    scene.run(&model.chat(&["-p", "hi", "--allow", "*"])).exits(0);
    let results = model.request(1).results();
    let (kept, marker) = results[0].split_once('\n').unwrap();
    assert_eq!((kept, &results[1]), (&text[..32_766], &"x".repeat(32_768)));
    let file = Path::new(marker.rsplit(' ').next().unwrap());
    assert!(marker.starts_with("[Cut after 32766 of 60000 bytes.]") && fs::read_to_string(file).unwrap() == text);
    assert_private(file);
}

#[test]
fn a_result_that_cannot_be_kept_says_so() {
    let scene = with_server();
    scene.write(".local/state/cordis-mcp/results", "in the way");
    let model = Model::new([calls(&[("mcp__s__large", json!({"bytes": 40_000}))]), says("A")]);
    scene.run(&model.chat(&["-p", "hi", "--allow", "*"])).exits(0).says("not kept");
    assert!(model.request(1).results()[0].ends_with("could not be kept."));
}

/// The fixture is a real log with a fixed time, endpoint and home. A change that fails here needs a new version.
#[test]
fn the_log_is_private_and_has_the_format_of_version_1() {
    let scene = with_server();
    let three = [
        returning(json!([image("image/gif", &format!("{GIF:A<256}"))])),
        ("mcp__s__large", json!({"bytes": 300})),
        ("mcp__s__echo", json!("{oops")),
    ];
    let answer = streams([json!({"reasoning_content": "It is small."}), json!({"content": "One pixel."})], "stop");
    let model = Model::new([calls(&three), answer, answers(400, "", json!({"error": {"message": "No."}}))]);
    let chat = model.chat(&["--allow", "*", "--images", "--max-result-bytes", "256"]);
    scene.run_with_input(&chat, "What do you see?\nAnd now?").exits(1);
    assert_private(&stored(&scene, "chat")[0]);

    let home = scene.path("").display().to_string();
    let log = newest_log(&scene).replace(&model.url, "http://localhost:8080/v1").replace(&home, "/home/me/");
    let timeless = |log: &str| {
        let without_time = |mut record: Value| {
            assert!(record["time"].take().as_str().unwrap().ends_with('Z'));
            record
        };
        records(log).into_iter().map(without_time).collect::<Vec<_>>()
    };
    assert_eq!(timeless(&log), timeless(include_str!("log-v1.jsonl")), "{log}");
    for folder in ["attachments", "results"] {
        let (ours, released) = (&stored(&scene, folder)[0], crate::released::stored_file(folder));
        assert_eq!(ours.file_name(), released.file_name());
        assert_eq!(fs::read(ours).unwrap(), fs::read(released).unwrap());
    }
}

#[test]
fn a_kill_in_mid_write_leaves_the_earlier_records() {
    let (scene, model) = (Scene::new(), Model::new([says("A")]));
    let mut child = scene.command(&model.chat(&[])).spawn().unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "one").unwrap();
    model.request(0);
    let before = until("the turn ends", || Some(newest_log(&scene)).filter(|log| log.matches('\n').count() == 4));
    let file = fs::File::open(&stored(&scene, "chat")[0]).unwrap();
    writeln!(child.stdin.as_mut().unwrap(), "{}", "x".repeat(8 << 20)).unwrap();
    // Without a pause, since the write takes only milliseconds.
    while file.metadata().unwrap().len() == before.len() as u64 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let after = newest_log(&scene);
    assert!(after.starts_with(&before) && records(&after[..after.rfind('\n').unwrap()]).len() >= 4);

    scene.run(&Model::new([says("B")]).chat(&["-p", "two"])).exits(0);
    assert!(fs::read_to_string(&stored(&scene, "chat")[0]).unwrap() == after);
}

#[test]
fn a_full_disk_is_named_and_leaves_whole_records() {
    let (scene, model) = (Scene::new(), Model::new([says("A"), says("B")]));
    let limited = [&["-c", r#"ulimit -f 8 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_cordis-mcp")], &model.chat(&[])[..]];
    let mut child = scene.program("sh".as_ref(), &limited.concat()).spawn().unwrap();
    write!(child.stdin.as_mut().unwrap(), "one\n{}\nthree\n", "x".repeat(10_000)).unwrap();
    Done::from(child.wait_with_output().unwrap()).exits(1).prints("A").says("cannot write").says(".jsonl");
    assert_eq!((records(&newest_log(&scene)).len(), model.count()), (4, 1));
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_that_cannot_be_written_is_an_error() {
    let (scene, model) = (Scene::new(), Model::new([says("A")]));
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let output = scene.command(&model.chat(&["-p", "hi"])).stdout(full).output().unwrap();
    Done::from(output).exits(1).says("No space left");
}
