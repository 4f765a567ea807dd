//! A lock file survives a round trip, and any definition is the same as its own pin.

#![no_main]

use cordis_pins::{Definition, Lock, Pins, Verdict, differences};
use libfuzzer_sys::fuzz_target;
use mcp_wire::json::Cursor;

fuzz_target!(|text: &str| {
    let mut cursor = Cursor::new(text);
    if cursor.at_object() && cursor.skip().is_ok() && cursor.finish().is_ok() {
        let pinned = Definition::new(text);
        assert_eq!(pinned.judge(&pinned.to_json()), Verdict::Same);
        let mut lock = Lock::default();
        lock.servers.insert("s".into(), Pins { tools: [("t".into(), pinned)].into(), ..Pins::default() });
        assert_eq!(Lock::parse(&lock.to_text()).unwrap(), lock);
    }
    let Ok(lock) = Lock::parse(text) else { return };
    assert_eq!(Lock::parse(&lock.to_text()).unwrap().to_text(), lock.to_text());
    for pins in lock.servers.values() {
        for difference in differences(&Pins::default(), pins) {
            assert!(!(difference.to_string() + &difference.lines().concat()).contains(char::is_control));
        }
    }
});
