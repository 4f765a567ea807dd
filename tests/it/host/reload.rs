//! What an edit does to the rows that run.

use cordis_mcp::{RowError, RowState};
use serde_json::{Value, json};

use super::kit::{Live, calls_of, eventually, fails, mentions, process_state};
use crate::support::Scene;

fn plain(scene: &Scene, name: &str) -> Value {
    scene.row(name, &[], json!({}))
}

fn with(mut row: Value, field: &str, value: impl Into<Value>) -> Value {
    row[field] = value.into();
    row
}

fn without_id(mut row: Value) -> Value {
    row.as_object_mut().unwrap().remove("id");
    row
}

fn group(rows: impl IntoIterator<Item = Value>) -> Value {
    json!({"id": "team", "name": "cordis:group", "group": true, "config": Value::from_iter(rows)})
}

#[test]
fn rows_come_and_go_and_the_rest_is_untouched() {
    let scene = Scene::new();
    let live = Live::of(&scene, [plain(&scene, "keep"), plain(&scene, "old")]);
    let (kept, old) = (live.pid("keep"), live.pid("old"));
    live.edit(&scene, [plain(&scene, "new"), plain(&scene, "keep")]);
    live.until_listed("mcp__new__pid");
    eventually("the old server is gone", || process_state(old).is_none());
    assert!(!live.has_tool("mcp__old__pid") && live.pid("keep") == kept);
}

#[test]
fn a_call_right_after_a_reload_runs_under_the_new_settings() {
    let scene = Scene::new();
    let row = |value: u32| scene.row("s", &[], json!({"env": {"EDIT": format!("number-{value}")}}));
    let live = Live::of(&scene, [row(0)]);
    for value in 1..=5 {
        live.edit(&scene, [row(value)]);
        mentions(live.ask("mcp__s__env", json!({})).unwrap(), &format!("number-{value}"));
    }
}

#[test]
fn a_row_that_is_only_written_differently_is_untouched() {
    let scene = Scene::new();
    let row = plain(&scene, "s");
    let live = Live::of(&scene, [row.clone()]);
    let pid = live.pid("s");
    let reversed: Value = row["config"].as_object().unwrap().clone().into_iter().rev().collect();
    for rewritten in [
        with(row.clone(), "config", reversed),
        with(row.clone(), "name", "@deepseek-ai/dsh-mcp-client"),
        with(row.clone(), "id", "renamed"),
        without_id(row.clone()),
        group([row.clone()]),
    ] {
        assert!(live.edit(&scene, [rewritten]).is_empty());
        assert_eq!(live.pid("s"), pid);
    }
}

#[test]
fn rows_without_ids_keep_their_identity() {
    let scene = Scene::new();
    let row = |name, config| without_id(scene.row(name, &[], config));
    let live = Live::of(&scene, [row("a", json!({})), row("b", json!({}))]);
    let pids = || [live.pid("a"), live.pid("b")];
    let before = pids();
    live.edit(&scene, [row("c", json!({})), row("b", json!({})), row("a", json!({}))]);
    assert_eq!(pids(), before);
    let spoilt = [row("a", json!({"typo": 1})), row("b", json!({"serverName": "b!"})), row("c", json!({}))];
    assert_eq!(live.edit(&scene, spoilt).len(), 2);
    live.edit(&scene, [row("a", json!({})), row("b", json!({}))]);
    assert_eq!(pids(), before);
    live.edit(&scene, [row("b", json!({})), row("a", json!({"env": {"EDITED": "1"}}))]);
    eventually("a is replaced", || live.pid("a") != before[0]);
    assert_eq!(live.pid("b"), before[1]);
}

#[test]
fn a_fault_in_a_file_changes_nothing() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let pid = live.pid("s");
    let twice = json!([plain(&scene, "new"), plain(&scene, "new")]).to_string();
    for broken in ["- id: [unclosed", "a: map", &twice, "- {name: 'cordis:include', config: {path: cordis.yml}}"] {
        scene.write("cordis.yml", broken);
        mentions(live.wait(live.reload()).unwrap_err().to_string(), "cordis.yml");
    }
    std::fs::remove_file(scene.path("cordis.yml")).unwrap();
    assert!(live.wait(live.reload()).is_err());
    assert_eq!((live.pid("s"), live.status().len()), (pid, 1));
}

#[test]
fn a_fault_in_a_row_leaves_its_old_instance_and_lets_the_other_edits_through() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let pid = live.pid("s");
    for (broken, field) in [
        (scene.row("s", &[], json!({"toolCallTimeoutMs": "soon"})), "toolCallTimeoutMs"),
        (scene.row("s", &[], json!({"serverName": "not valid"})), "serverName"),
        (scene.row("s", &[], json!({"serverName": "new"})), "already taken"),
        (with(plain(&scene, "s"), "name", "mcp-cleint"), "mcp-cleint"),
        (with(plain(&scene, "s"), "disbled", true), "disbled"),
    ] {
        mentions(&live.edit(&scene, [plain(&scene, "new"), broken])[0], field);
        assert_eq!(live.pid("s"), pid);
        live.pid("new");
    }
    live.edit(&scene, [group([plain(&scene, "s")])]);
    mentions(&live.edit(&scene, [with(group([]), "config", 7)])[0], "team");
    assert_eq!(live.pid("s"), pid);
    assert!(live.edit(&scene, [plain(&scene, "s")]).is_empty());
    assert_eq!((live.pid("s"), live.row("row-s").error), (pid, None));
}

#[test]
fn a_new_row_cannot_take_the_name_of_one_that_runs() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let (pid, rival) = (live.pid("s"), scene.row("rival", &[], json!({"serverName": "s"})));
    mentions(&live.edit(&scene, [rival.clone(), plain(&scene, "s")])[0], "taken by row row-s");
    assert_eq!(live.pid("s"), pid);
    live.edit(&scene, [rival]);
    live.until_state("row-rival", RowState::Ready);
    assert_eq!(process_state(pid), None);
}

#[test]
fn two_rows_can_swap_their_names() {
    let scene = Scene::new();
    let live = Live::of(&scene, [plain(&scene, "a"), plain(&scene, "b")]);
    live.edit(&scene, [("a", "b"), ("b", "a")].map(|(row, name)| scene.row(row, &[], json!({"serverName": name}))));
    live.wait(live.settled()).unwrap();
    assert_eq!([Some(live.pid("b")), Some(live.pid("a"))], [live.row("row-a").pid, live.row("row-b").pid]);
}

#[test]
fn an_edit_drains_calls_holds_new_ones_and_never_overlaps_servers() {
    let scene = Scene::new();
    let row = |edit: u32| scene.row("s", &["--fault", "slow-to-close"], json!({"env": {"EDIT": edit}}));
    let live = Live::of(&scene, [row(0)]);
    let (before, pending) = (live.tools(), live.begin("mcp__s__sleep", json!({"ms": 500})));
    eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
    (1..=3).for_each(|edit| drop(live.edit(&scene, [row(edit)])));
    eventually("the last edit is in force", || live.ask("mcp__s__env", json!({})).unwrap().contains(r#""EDIT":"3""#));
    assert_eq!(live.end(pending).unwrap(), "slept");
    assert!(live.tools().is_same_as(&before));
    let journal = std::fs::read_to_string(scene.path("s.journal")).unwrap();
    let starts = journal.lines().filter_map(|line| match &line[..12] {
        r#"{"event":"st"# => Some(true),
        r#"{"event":"en"# => Some(false),
        _ => None,
    });
    assert!(starts.enumerate().all(|(index, is_start)| is_start == (index % 2 == 0)), "{journal}");
}

#[test]
fn a_removed_row_finishes_its_calls() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    let pending = live.begin("mcp__s__sleep", json!({"ms": 300}));
    eventually("the call arrives", || calls_of(&scene, "s", "sleep") == 1);
    live.edit(&scene, []);
    assert_eq!(live.end(pending).unwrap(), "slept");
    eventually("its tools are gone", || live.tools().is_empty());
}

#[test]
fn an_edit_to_a_server_that_does_not_start_removes_the_old_tools() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    live.edit(&scene, [scene.row("s", &["--fault", "stillborn"], json!({}))]);
    live.wait(live.settled()).unwrap();
    assert!(live.tools().is_empty());
    fails(live.ask("mcp__s__echo", json!({})), "no database");
}

#[test]
fn an_edit_does_not_wait_for_a_server_that_is_still_starting() {
    let scene = Scene::new();
    let config = scene.configure([scene.row("s", &["--fault", "mute"], json!({"startupTimeoutMs": 600_000}))]);
    let live = Live::start(cordis_mcp::builder().config(config));
    eventually("it starts", || scene.journal("s", "start").len() == 1);
    live.edit(&scene, [plain(&scene, "s")]);
    live.until_listed("mcp__s__echo");
}

#[test]
fn a_group_is_restarted_disabled_and_enabled_as_one() {
    let scene = Scene::new();
    let team = || group([plain(&scene, "a"), plain(&scene, "b")]);
    let live = Live::of(&scene, [team(), plain(&scene, "c")]);
    let outside = live.pid("c");
    assert_eq!(live.wait(live.restart("team")).unwrap(), ["row-a", "row-b"]);
    let inside = live.pid("a");
    live.edit(&scene, [with(team(), "disabled", true), plain(&scene, "c")]);
    eventually("its servers are gone", || process_state(inside).is_none() && !live.has_tool("mcp__b__pid"));
    assert!(matches!(live.wait(live.restart("row-a")), Err(RowError::Disabled(_))));
    assert!(matches!(live.wait(live.restart("nobody")), Err(RowError::Unknown { .. })));
    live.edit(&scene, [team(), plain(&scene, "c")]);
    assert_ne!(live.pid("a"), inside);
    assert_eq!(live.pid("c"), outside);
}

#[test]
fn a_renamed_server_has_exited_before_it_starts_again() {
    let scene = Scene::new();
    let row = |name: &str| scene.row("s", &["--fault", "slow-to-close"], json!({"serverName": name}));
    let live = Live::of(&scene, [row("a")]);
    let mut old = live.pid("a");
    for (name, row) in [("b", with(row("b"), "id", "other")), ("c", without_id(row("c"))), ("d", without_id(row("d")))]
    {
        live.edit(&scene, [row]);
        let new = live.pid(name);
        assert_eq!(process_state(std::mem::replace(&mut old, new)), None, "{name}");
    }
}

#[test]
fn a_held_call_keeps_to_its_time_limit() {
    let scene = Scene::new();
    let live = Live::single(&scene, &[], json!({}));
    live.edit(&scene, [scene.row("s", &["--fault", "mute"], json!({"toolCallTimeoutMs": 50}))]);
    eventually("the successor starts", || scene.journal("s", "start").len() == 2);
    fails(live.ask("mcp__s__echo", json!({})), "toolCallTimeoutMs (50 ms)");
}
