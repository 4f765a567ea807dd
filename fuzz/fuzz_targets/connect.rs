//! Whatever an agent's file holds, `connect` leaves it readable, and `disconnect` gives back the same bytes. The input
//! is also read as the record of connected entries.

#![no_main]

use std::fs;

use cordis_agents::connect::{AGENTS, AgentFile, Gateway, LockedRecord, Planner, Record, Rows, connect, disconnect};
use cordis_os::Environment;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|text: &str| {
    let _ = Record::parse(text.as_bytes(), "record".into());

    let home = tempfile::tempdir().unwrap();
    let environment = Environment::new(home.path(), [("HOME", home.path())]);
    let gateway = Gateway { program: "/bin/cordis-mcp".into(), config: None, environment: environment.clone() };
    let path = home.path().join("agent");
    fs::write(&path, text).unwrap();
    let mut locked = LockedRecord::open(&environment).unwrap();
    for agent in AGENTS {
        let Ok(file) = AgentFile::read(agent, &path) else { continue };
        let rows = &mut Rows::new(Vec::new(), Default::default());
        let mut planner = Planner { gateway: &gateway, record: &locked.record, rows };
        let Ok(plan) = planner.moves(&file, &[]) else { continue };
        if !plan.changes.is_empty() && connect(&mut locked, agent, &path, None, &plan.changes).is_ok() {
            disconnect(&mut locked, agent, &path).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
});
