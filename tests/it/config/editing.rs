//! `disable`, `enable` and `remove`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use cordis_config::{Change, RowEditor};
use cordis_os::Environment;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::rows::{ids_in, rows_in};
use crate::support::{Done, Running, Scene, kill_at_each_step, until};

fn read(scene: &Scene, file: &str) -> String {
    fs::read_to_string(scene.path(file)).unwrap()
}

/// Runs the command for the row `a`, with each kind of line ending.
#[track_caller]
fn check(command: &str, before: &str, after: &str) {
    for newline in ["\n", "\r\n"] {
        let scene = Scene::new();
        scene.write("cordis.yml", before.replace('\n', newline));
        scene.run(&[command, "a"]).exits(0);
        assert_eq!(read(&scene, "cordis.yml"), after.replace('\n', newline));
    }
}

#[track_caller]
fn check_both_ways(enabled: &str, disabled: &str) {
    check("disable", enabled, disabled);
    check("enable", disabled, enabled);
}

#[track_caller]
fn check_refusal(command: &str, text: &str, cause: &str) {
    let scene = Scene::new();
    scene.write("cordis.yml", text);
    scene.run(&[command, "a"]).exits(2).says(cause);
    assert_eq!(read(&scene, "cordis.yml"), text);
}

#[test]
fn enable_undoes_disable_byte_for_byte() {
    check_both_ways(
        "# é\n- id: x # c\n  name: n # d\n  # e\n  config:\n    serverName: a\n",
        "# é\n- id: x # c\n  name: n # d\n  disabled: true\n  # e\n  config:\n    serverName: a\n",
    );
    check_both_ways("\u{feff}-   id: a\n    name: n\n", "\u{feff}-   id: a\n    name: n\n    disabled: true\n");
    check_both_ways(
        "- id: a\n  name: |\n    n\n\n- id: b\n",
        "- id: a\n  name: |\n    n\n  disabled: true\n\n- id: b\n",
    );
    check_both_ways("- &r\n  id: a\n  inject:\n- id: b\n", "- &r\n  id: a\n  inject:\n  disabled: true\n- id: b\n");
    check_both_ways("- {id: a, config: {x: 1}} # c\n", "- {id: a, disabled: true, config: {x: 1}} # c\n");
    check_both_ways(r#"[{"id":"a","config":{}}]"#, r#"[{"id":"a","disabled": true,"config":{}}]"#);
    check_both_ways("[{ id: a }]", "[{ id: a, disabled: true }]");
    check_both_ways(
        "[\n\t{\n\t\t\"id\": \"a\"\n\t}\n]\n",
        "[\n\t{\n\t\t\"id\": \"a\",\n\t\t\"disabled\": true\n\t}\n]\n",
    );
}

#[test]
fn a_disabled_that_is_there_is_changed_in_place_and_keeps_its_comment() {
    check("disable", "- id: a\n  disabled: false # c\n", "- id: a\n  disabled: true # c\n");
    check("disable", "- id: a\n  disabled:\n  name: n\n", "- id: a\n  disabled: true\n  name: n\n");
    check("disable", "- {id: a, disabled: true}", "- {id: a, disabled: true}");
    check("enable", "- id: a\n  disabled: true # c\n  name: n\n", "- id: a\n  # c\n  name: n\n");
    check("enable", "- disabled: true\n  id: a\n", "- disabled: false\n  id: a\n");
}

#[test]
fn an_expression_is_never_lost() {
    check_both_ways("- id: a\n  disabled: !!js \"1 > 2\" # c\n", "- id: a\n  disabled: !!js \"true || (1 > 2)\" # c\n");
    check_refusal("enable", "- id: a\n  disabled: !!js 2 > 1\n", "expression at cordis.yml:2");
}

#[test]
fn remove_takes_only_the_rows_own_lines() {
    check("remove", "# top\n- id: a # own\n  name: n\n# of b\n- id: b\n", "# top\n# of b\n- id: b\n");
    check("remove", "- id: b\n\n- # own\n  # - too\n  id: a\n  name: >\n    n\n\n- id: c\n", "- id: b\n\n- id: c\n");
    check("remove", "[{id: a}, {id: b}]", "[{id: b}]");
    check("remove", "[{id: b}, &r {id: a}] # c", "[{id: b}] # c");
    check("remove", "[\n  {id: b}, # of b\n  {id: a}\n]\n", "[\n  {id: b} # of b\n]\n");
    check("remove", "[\n  {id: a},\n  {id: b},\n]\n", "[\n  {id: b},\n]\n");
}

#[test]
fn removing_the_last_row_leaves_an_empty_list() {
    check("remove", "# top\n- id: a\n# end\n", "# top\n[]\n# end\n");
    check("remove", "---\n- id: a\n...\n", "---\n[]\n...\n");
    check("remove", "[\n  {\"id\": \"a\"}\n]\n", "[]\n");
    let group = "- name: cordis:group\n  config:";
    check("remove", &format!("{group} # c\n  - id: a\n- id: b\n"), &format!("{group} [] # c\n- id: b\n"));
    check("remove", &format!("{group} &rows\n    - id: a\n"), &format!("{group} &rows\n    []\n"));
}

#[test]
fn rows_that_share_an_anchor_do_not_change_together() {
    let merged = "- &b {id: b, disabled: true}\n- id: a\n  <<: *b\n";
    check("enable", merged, &format!("{merged}  disabled: false\n"));
    check("remove", merged, "- &b {id: b, disabled: true}\n");
    check_refusal("disable", "- &a {id: a}\n- {id: b, <<: *a}\n", "anchor");
    check_refusal("remove", "- {id: a, config: &c {x: 1}}\n- {id: b, config: *c}\n", "anchor");
}

#[test]
fn a_group_is_edited_by_its_id_and_is_named_when_it_keeps_a_row_off() {
    let group = |id, more| {
        format!("- id: {id}\n  name: cordis:group\n{more}  config:\n    - id: {}\n", if id == "a" { "b" } else { "a" })
    };
    check_both_ways(&group("a", ""), &group("a", "  disabled: true\n"));
    check("remove", &group("a", ""), "[]\n");
    check_refusal("enable", &group("g", "  disabled: true\n"), "group around it");
}

#[test]
fn the_file_that_decides_is_the_one_that_is_edited() {
    let scene = Scene::new();
    let config =
        "- {id: more, name: 'cordis:include', config: {path: sub/more.yml, patches: [{id: off, disabled: true}]}}\n";
    scene.write("cordis.yml", config);
    scene.write("sub/more.yml", "- id: a\n- id: off\n");
    scene.write("overlay.yml", "- insert:\n    - id: inserted\n");
    scene.run(&["disable", "a"]).exits(0).says("more.yml");
    scene.run(&["enable", "off"]).exits(0).says("cordis.yml");
    scene.run(&["remove", "inserted"]).exits(2).says("a, off");
    scene.run(&["--patch", "overlay.yml", "disable", "inserted"]).exits(0);
    assert_eq!(read(&scene, "overlay.yml"), "- insert:\n    - id: inserted\n      disabled: true\n");
    scene.run(&["remove", "inserted", "--patch", "overlay.yml"]).exits(0);
    scene.run(&["disable", "more"]).exits(0);
    scene.run(&["enable", "more"]).exits(0);
    assert_eq!(read(&scene, "overlay.yml"), "- insert: []\n");
    assert_eq!(read(&scene, "sub/more.yml"), "- id: a\n  disabled: true\n- id: off\n");
    assert_eq!(read(&scene, "cordis.yml"), config.replace("true", "false"));
}

#[test]
fn a_server_name_that_rows_share_means_the_enabled_one_or_is_refused() {
    let row = |id, more| format!("- {{id: {id}{more}, config: {{serverName: a}}}}\n");
    let off = ", disabled: true";
    check("disable", &(row("x", off) + &row("y", "")), &(row("x", off) + &row("y", off)));
    check_refusal("enable", &(row("x", off) + &row("y", off)), "by its id");
    check_refusal("remove", &(row("x", off) + &row("y", "")), "by its id");
}

#[test]
fn a_projects_row_comes_first_and_the_project_stays_trusted() {
    let scene = Scene::new();
    let users = ".config/cordis-mcp/cordis.yml";
    scene.write(users, json!([scene.row("both", &[], json!({})), scene.row("mine", &[], json!({}))]));
    scene.write("shop/.git/HEAD", "");
    scene.write("shop/cordis.yml", json!([scene.row("both", &[], json!({})), scene.row("theirs", &[], json!({}))]));
    let run =
        |args: &[&str]| Done::from(scene.command(args).current_dir(scene.path("shop")).output().unwrap()).exits(0);
    run(&["trust"]);
    run(&["disable", "theirs"]).says("shop/cordis.yml");
    run(&["disable", "mine"]).says(users);
    run(&["remove", "row-both"]).says("shop/cordis.yml").says("applies now");
    run(&["enable", "theirs"]);
    run(&["tools"]).says("mcp__both__").says("mcp__theirs__").hides("mcp__mine__").hides("untrusted");
}

#[test]
fn a_link_its_mode_and_utf_16_stay_and_a_read_only_file_is_refused() {
    let scene = Scene::new();
    let encoded = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let real = scene.path("real.yml");
    fs::write(&real, encoded("- id: a # é\n")).unwrap();
    symlink("real.yml", scene.path("cordis.yml")).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o444)).unwrap();
    scene.run(&["disable", "a"]).exits(2).says("read-only");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
    scene.run(&["disable", "a"]).exits(0);
    assert_eq!(fs::read(&real).unwrap(), encoded("- id: a # é\n  disabled: true\n"));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o664);
}

#[test]
fn a_running_host_follows_down_to_no_rows() {
    let scene = Scene::new();
    scene.configure([scene.row("a", &[], json!({}))]);
    let _host = Running::serve(&scene, &[]);
    for (command, state) in [("disable", json!("disabled")), ("enable", json!("ready")), ("remove", Value::Null)] {
        scene.run(&[command, "a"]).exits(0);
        until(command, || (scene.run(&["status", "--attach", "--json"]).json()[0]["state"] == state).then_some(()));
    }
}

#[test]
fn writers_at_once_lose_nothing() {
    let scene = Scene::new();
    let ids = ["a", "b", "c", "d", "e", "f"];
    scene.write("cordis.yml", ids.map(|id| format!("- id: {id}\n- id: old-{id}\n")).concat());
    let spawn = |command, name: &str| scene.command(&[command, name]).spawn().unwrap();
    for writer in ids.map(|id| [spawn("disable", id), spawn("remove", &format!("old-{id}"))]).into_iter().flatten() {
        Done::from(writer.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(read(&scene, "cordis.yml"), ids.map(|id| format!("- id: {id}\n  disabled: true\n")).concat());
}

#[test]
fn a_kill_at_any_step_leaves_the_config_whole_and_the_project_trusted() {
    let scene = Scene::new();
    scene.write(".config/cordis-mcp/cordis.yml", "- id: users\n");
    let reset = || {
        scene.write("cordis.yml", "- id: a\n- id: b\n");
        scene.run(&["trust"]).exits(0);
    };
    // The user's row runs beside the project's only while that is trusted.
    let check = || assert_eq!(ids_in(&scene.run(&["config"]).exits(0).out), ["users", "a", "b"]);
    kill_at_each_step(|| scene.command(&["disable", "a"]), reset, check);
    assert_eq!(rows_in(&read(&scene, "cordis.yml"))[0]["disabled"], true);
}

/// Ways to write the row `ID` as an item of a block list. Each comment in the list outside a row says `kept`.
const STYLES: [&str; 8] = [
    "- id: ID\n  name: n # é\n",
    "# kept\n\n- {id: ID, config: [1, {a: '}#'}]}\n",
    "-\n    config:\n      a: |\n        - b\n\n    id: ID\n",
    "- &ID\n  \"id\": 'ID'\n  config:\n  - a\n  -\n",
    "- {\n    id: ID, # ,\n    config: {},\n  }\n  # kept\n",
    "- id: ID\n  config: !!js >-\n    1 +\n    2\n",
    "- id: ID\n  name: a\n    b\n",
    "- !!map {id: ID}\n",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_row_can_be_edited_whatever_stands_around_it(
        styles in prop::collection::vec(prop::sample::select(&STYLES[..]), 1..4),
        chosen: prop::sample::Index,
        is_in_group: bool,
        newline in "\n|\r\n",
    ) {
        let rows: String = styles.iter().enumerate().map(|(index, style)| style.replace("ID", &format!("r{index}"))).collect();
        let nested: String = rows.lines().map(|line| format!("  {line}\n")).collect();
        let text = if is_in_group { format!("- name: cordis:group\n  config:\n{nested}") } else { rows };
        let text = text.replace('\n', &newline);
        let scene = Scene::new();
        let environment = Environment::new(scene.path(""), [("HOME", scene.path(""))]);
        let edited = |text: &str, change| {
            let mut editor = RowEditor::new(Some(scene.write("cordis.yml", text)), &[], &[], &environment);
            let rows = editor.rows().unwrap();
            let planned = editor.plan(&rows, chosen.index(styles.len()) + usize::from(is_in_group), change);
            planned.unwrap_or_else(|error| panic!("{change:?}: {error}\n{text}")).unwrap().after
        };
        prop_assert_eq!(&edited(&edited(&text, Change::Disable), Change::Enable), &text);
        prop_assert_eq!(edited(&text, Change::Remove).matches("kept").count(), text.matches("kept").count());
    }
}
