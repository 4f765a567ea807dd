//! Whatever is in the files of the call record and of a log, reading them works, and damage costs only its own line.

#![no_main]

use std::fs;

use cordis_record::{CallReader, LogReader, Summary};
use libfuzzer_sys::fuzz_target;

const SOUND_CALL: &str = "\n[1,2,3,\"ok\",\"sound\",\"tool\",\"\",\"\"]\n";
const SOUND_LINE: &str = "\n[1,2,\"stderr\",\"sound\"]\n";

fuzz_target!(|bytes: &[u8]| {
    let state = tempfile::tempdir().unwrap();
    for (folder, sound) in [("calls", SOUND_CALL), ("logs/s", SOUND_LINE)] {
        let folder = state.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("000001.v1.jsonl"), [bytes, sound.as_bytes()].concat()).unwrap();
    }

    let mut summary = Summary::default();
    let read = CallReader::new(state.path()).read_new(|call| {
        assert!(call.time.to_string().ends_with('Z'));
        summary.add_call(&call);
    });
    read.unwrap();
    assert!(summary.servers["sound"].tools["tool"].calls > 0);
    for total in summary.servers.values().map(|server| server.total()) {
        assert!(total.percentile(50) <= total.percentile(95));
    }

    let lines = LogReader::new(state.path(), None).read_new(usize::MAX).unwrap();
    assert!(lines.iter().any(|line| line.text == "sound") && lines.is_sorted_by_key(|line| line.time));
});
