//! YAML that parses can be written and added to without changing, and what composes with a patch composes again from
//! its dump. The input is a config, a patch and a file to include, with zero bytes between them.

#![no_main]

use std::collections::HashSet;
use std::fs;
use std::sync::LazyLock;

use cordis_config::{Node, Value, append_rows, parse, to_yaml};
use cordis_fuzz::compose;
use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// Whether an include could read a file outside the folder.
fn may_stray(node: &Node) -> bool {
    node.get("path").is_some_and(|path| path.text().is_none_or(|path| path.contains('/')))
        || node.items().iter().chain(node.members().iter().map(|member| &member.node)).any(may_stray)
}

fn check_text(text: &str) -> Option<Node> {
    let file = "cordis.yml".as_ref();
    let node = match parse(text, file) {
        Ok(node) => node,
        Err(error) => {
            assert!(error.at.line >= 1 && !error.to_string().contains(['\n', '\x1b']));
            return None;
        }
    };
    assert_eq!(parse(&to_yaml(&node), file).as_ref(), Ok(&node));
    if let Ok(longer) = append_rows(text, file, &[Value::Text("row".into()).into()]) {
        assert_eq!(parse(&longer, file).unwrap().items().split_last().unwrap().1, node.items());
        assert_eq!(longer.matches('#').count(), text.matches('#').count());
    }
    Some(node)
}

fuzz_target!(|input: &str| {
    let mut texts = input.splitn(3, '\0');
    let files =
        ["cordis.yml", "patch.yml", "more.yml"].map(|name| (FOLDER.path().join(name), texts.next().unwrap_or("")));
    let is_list = |node: Node| matches!(node.value, Value::List(_) | Value::Null) && !may_stray(&node);
    if !files.iter().all(|(_, text)| check_text(text).is_some_and(is_list)) {
        return;
    }
    files.iter().for_each(|(path, text)| fs::write(path, text).unwrap());
    let [(config, _), (patch, _), _] = files;
    let Ok((rows, ids)) = compose(&config, &[patch]) else { return };
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len(), "an id is used twice");
    fs::write(&config, to_yaml(&rows)).unwrap();
    match compose(&config, &[]) {
        Ok(again) => assert_eq!(again, (rows, ids)),
        // Each file may nest to the limit, and the dump has them inside each other.
        Err(error) => assert!(error.message.contains("levels"), "{error}"),
    }
});
