//! Public names, and discovery.

use cordis_mcp::{CallError, Focus, RowState};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::kit::{Live, defining, fails, mentions};
use crate::support::Scene;

#[test]
fn lossy_names_get_a_hash_and_the_server_sees_the_raw_ones() {
    let (fits, long) = ("x".repeat(56), "x".repeat(57));
    let hashed = |stem: &str, raw: &str| format!("{stem}_{}", &hex::encode(Sha256::digest(format!("s\0{raw}")))[..12]);
    let names = [
        ("a.b", hashed("a_b", "a.b")),
        ("a/b", hashed("a_b", "a/b")),
        ("a_b", "a_b".into()),
        ("é😀\"", hashed("____", "é😀\"")),
        (&fits, fits.clone()),
        (&long, hashed(&long[..43], &long)),
    ];
    let scene = Scene::new();
    let live = Live::single(&scene, &["--define", &defining(&names.each_ref().map(|name| name.0))], json!({}));
    for (raw, public) in names {
        assert_eq!(live.ask(&format!("mcp__s__{public}"), json!({})), Ok(format!("ran {raw}")));
    }
    assert!(live.names().is_sorted());
}

#[test]
fn two_servers_share_a_raw_name() {
    let scene = Scene::new();
    let live = Live::of(&scene, ["z", "a"].map(|name| scene.row(name, &[], json!({}))));
    assert_eq!([Some(live.pid("z")), Some(live.pid("a"))], [live.row("row-z").pid, live.row("row-a").pid]);
    assert!(live.pid("z") != live.pid("a") && live.names().is_sorted());
}

#[test]
fn a_list_with_a_fault_is_refused_whole_and_retried() {
    for (options, cause) in [
        (["--define", r#"[{"name":"twin"},{"name":"twin"}]"#], "twin twice"),
        (["--define", r#"[{"name":null}]"#], "no name"),
        (["--define", "[7]"], "not a list of objects"),
        (["--fault", "endless-pages"], "1000 pages"),
    ] {
        let scene = Scene::new();
        let live = Live::single(&scene, &options, json!({}));
        assert!(live.tools().is_empty());
        assert_eq!(live.row("row-s").state, RowState::Retrying);
        fails(live.ask("mcp__s__echo", json!({})), cause);
    }
}

#[test]
fn of_two_rows_with_one_name_one_has_no_tools() {
    let scene = Scene::new();
    let outer = scene.row("a", &["--define", &defining(&["b__echo"])], json!({}));
    let live = Live::of(&scene, [outer, scene.row("a__b", &[], json!({}))]);
    let (losers, winners): (Vec<_>, Vec<_>) = live.status().into_iter().partition(|row| row.tools == 0);
    assert_eq!((losers.len(), winners[0].tools), (1, live.tools().len()));
    for words in ["mcp__a__b__echo", &format!("of row {} ", losers[0].id), &format!("to row {}", winners[0].id)] {
        mentions(losers[0].error.as_ref().unwrap(), words);
    }
}

#[test]
fn pages_are_read_until_they_end_or_repeat() {
    let versioned = |options: &[&str]| {
        let scene = Scene::new();
        Live::single(&scene, options, json!({"includeTools": ["v0_*"]})).tools().len()
    };
    assert_eq!(versioned(&["--versioned", "2001"]), 2001);
    assert_eq!(versioned(&["--versioned", "2001", "--fault", "stuck-cursor"]), 40);
}

#[test]
fn odd_definitions_are_kept_and_nulls_read_as_absent() {
    let defined = json!([
        {"name": "bare"},
        {"name": "nulls", "description": null, "inputSchema": null},
        {"name": "odd", "x-new": [1], "inputSchema": {"anyOf": [true]}},
    ]);
    let scene = Scene::new();
    let live = Live::single(&scene, &["--define", &defined.to_string()], json!({}));
    let fields = |name| live.tool(&format!("mcp__s__{name}")).unwrap().fields().to_owned();
    assert_eq!([fields("bare"), fields("nulls")], [r#"{"inputSchema":{"type":"object"}}"#; 2]);
    assert_eq!(fields("odd"), r#"{"x-new":[1],"inputSchema":{"anyOf":[true]}}"#);
}

#[test]
fn a_filtered_tool_is_neither_listed_nor_callable() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({"includeTools": ["e*", "pid"], "excludeTools": ["exit"]}));
    assert_eq!(live.names(), ["mcp__s__echo", "mcp__s__env", "mcp__s__pid"]);
    fails(live.ask("mcp__s__exit", json!({})), "unknown tool");
    assert!(scene.journal("s", "tools/call").is_empty());
}

#[test]
fn an_unknown_name_gets_the_nearest_that_exists() {
    let scene = Scene::new();
    let config = scene.configure(["notes", "weather"].map(|name| scene.row(name, &[], json!({}))));
    for asked in ["mcp__notes__ecko", "mcp__ntoes__echo", "notes__echo", "mcp__notes_echo", "mcp__notes.echo"] {
        for focus in [Focus::Everything, Focus::OwnerOf(asked.into())] {
            let live = Live::settled(cordis_mcp::builder().config(&config).focus(focus));
            let Err(CallError::UnknownTool { suggestion, .. }) = live.tool(asked) else { panic!("{asked}") };
            let nearest = live.has_tool("mcp__notes__echo").then_some("mcp__notes__echo");
            assert_eq!(suggestion.as_deref(), nearest, "{asked}");
        }
    }
}
