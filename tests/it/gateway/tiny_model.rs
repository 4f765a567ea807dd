//! An embedding model that knows two topics. Its network only looks each token up in a table.

use std::fs;

use serde_json::{Map, Value, json};

use crate::support::Scene;

const TOPICS: [&[&str]; 2] = [&["weather", "forecast", "umbrella", "rain"], &["delete", "deletes", "drop", "erase"]];
const MARKS: [&str; 3] = ["[CLS]", "[SEP]", "[UNK]"];

pub fn tokenizer() -> Vec<u8> {
    let words = MARKS.into_iter().chain(TOPICS.concat());
    let vocab: Map<String, Value> = words.zip(0..).map(|(word, id)| (word.into(), id.into())).collect();
    json!({"model": {"type": "WordPiece", "continuing_subword_prefix": "##", "vocab": vocab}}).to_string().into()
}

/// An ONNX file. The numbers of the fields are those of `onnx.proto`.
pub fn network() -> Vec<u8> {
    const FLOAT: u8 = 1;
    let mut rows = vec![[0.0_f32, 0.0, 0.01]; MARKS.len()];
    rows.extend(TOPICS[0].iter().map(|_| [1.0, 0.0, 0.0]));
    rows.extend(TOPICS[1].iter().map(|_| [0.0, 1.0, 0.0]));
    let data: Vec<_> = rows.iter().flatten().flat_map(|value| value.to_le_bytes()).collect();

    let shape = [number(1, rows.len() as u8), number(1, 3)].concat();
    let table = [shape, number(2, FLOAT), bytes(8, b"table"), bytes(9, &data)].concat();
    let node = [bytes(1, b"table"), bytes(1, b"input_ids"), bytes(2, b"vectors"), bytes(4, b"Gather")].concat();
    let (input, output) = (bytes(1, b"input_ids"), bytes(1, b"vectors"));
    let graph = [bytes(1, &node), bytes(5, &table), bytes(11, &input), bytes(12, &output)].concat();
    [number(1, 8), bytes(8, &number(2, 17)), bytes(7, &graph)].concat()
}

/// Writes the model into the scene's folder `model`.
pub fn write(scene: &Scene) {
    fs::create_dir_all(scene.path("model/onnx")).unwrap();
    fs::write(scene.path("model/tokenizer.json"), tokenizer()).unwrap();
    fs::write(scene.path("model/onnx/model.onnx"), network()).unwrap();
}

/// A Protocol Buffers field with a number below 128.
fn number(field: u8, value: u8) -> Vec<u8> {
    vec![field << 3, value]
}

/// A Protocol Buffers field with text or a message, of less than 16 KiB.
fn bytes(field: u8, content: &[u8]) -> Vec<u8> {
    let head = [field << 3 | 2, content.len() as u8 | 0x80, (content.len() >> 7) as u8];
    [&head, content].concat()
}
