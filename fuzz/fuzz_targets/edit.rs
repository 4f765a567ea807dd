//! Whatever a config holds, an edit of its first row is refused or leaves a config that composes.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use cordis_config::{Change, RowEditor};
use cordis_os::Environment;
use libfuzzer_sys::fuzz_target;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fuzz_target!(|text: &str| {
    // An include could read a file outside the folder. An escape could spell one.
    if text.contains("include") || text.contains('\\') {
        return;
    }
    let config = FOLDER.path().join("cordis.yml");
    let environment = Environment::new(FOLDER.path(), [("HOME", FOLDER.path())]);
    for change in [Change::Disable, Change::Enable, Change::Remove] {
        fs::write(&config, text).unwrap();
        let mut editor = RowEditor::new(Some(config.clone()), &[], &[], &environment);
        let Some(rows) = editor.rows().ok().filter(|rows| !rows.is_empty()) else { return };
        if let Ok(Some(new)) = editor.plan(&rows, 0, change) {
            fs::write(&config, new.after).unwrap();
            assert_eq!(editor.rows().unwrap().len() < rows.len(), change == Change::Remove);
        }
    }
});
