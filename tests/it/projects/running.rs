//! Hosts that are running while the trust changes, and the commands that reach them.

use std::fs;

use cordis_mcp::Environment;
use serde_json::{Value, json};

use super::{SHOP_CONFIG, USER_CONFIG, agent_in, include, owned_row, row, run_in, trust, user_and_shop};
use crate::support::{Done, Running, Scene, logged, until};

fn call(scene: &Scene, tool: &str) -> Done {
    run_in(scene, "shop/src", &["call", "--attach", tool])
}

#[track_caller]
fn until_rows(scene: &Scene, expected: &[&str]) {
    until(&format!("the rows are {expected:?}"), || {
        let rows = run_in(scene, "shop/src", &["status", "--attach", "--json"]).json();
        let ids: Vec<Value> = rows.as_array().unwrap().iter().map(|row| row["id"].clone()).collect();
        (ids == expected).then_some(())
    });
}

#[test]
fn a_host_follows_trust_being_given_lost_and_revoked() {
    let scene = user_and_shop();
    scene.write(USER_CONFIG, json!([row(&scene, "mine"), owned_row(&scene, "db", "user")]));
    scene.write(SHOP_CONFIG, json!([owned_row(&scene, "db", "project"), include("more.yml")]));
    scene.write("shop/more.yml", json!([row(&scene, "theirs")]));
    let _host = agent_in(&scene, "shop/src");
    logged(&scene, "cordis-mcp trust");
    let owner = || call(&scene, "mcp__db__env").exits(0).json()["OWNER"].take();
    assert_eq!(owner(), "user");

    trust(&scene);
    until_rows(&scene, &["row-mine", "row-db", "row-theirs"]);
    assert_eq!(owner(), "project");

    scene.write("shop/more.yml", json!([row(&scene, "theirs"), row(&scene, "pulled")]));
    until_rows(&scene, &["row-mine", "row-db"]);
    assert_eq!(owner(), "user");
    assert!(scene.journal("pulled", "start").is_empty());
    logged(&scene, "more.yml is not as it was");

    trust(&scene);
    until_rows(&scene, &["row-mine", "row-db", "row-theirs", "row-pulled"]);
    scene.run(&["trust", "shop", "--revoke"]).exits(0);
    until_rows(&scene, &["row-mine", "row-db"]);
    assert_eq!(scene.journal("mine", "start").len(), 1);
}

#[test]
fn a_fault_in_the_users_config_does_not_keep_a_revoked_project_running() {
    let scene = user_and_shop();
    trust(&scene);
    let _host = agent_in(&scene, "shop/src");
    call(&scene, "mcp__theirs__pid").exits(0);
    scene.write(USER_CONFIG, "- [");
    logged(&scene, "all rows stay");
    scene.run(&["trust", "shop", "--revoke"]).exits(0);
    until_rows(&scene, &["row-mine"]);
    until("its server ends", || scene.journal("theirs", "end").pop());
}

#[test]
fn a_faulty_project_row_does_not_leave_the_users_server_answering_in_its_name() {
    let scene = user_and_shop();
    scene.write(SHOP_CONFIG, json!([scene.row("mine", &[], json!({"toolCallTimeoutMs": "soon"}))]));
    let _host = agent_in(&scene, "shop/src");
    call(&scene, "mcp__mine__pid").exits(0);
    trust(&scene);
    until("the user's server ends", || scene.journal("mine", "end").pop());
    assert_ne!(call(&scene, "mcp__mine__pid").code, Some(0));
}

#[test]
fn neither_a_file_in_mid_write_nor_our_own_edit_restarts_the_projects_rows() {
    let scene = user_and_shop();
    trust(&scene);
    let _host = agent_in(&scene, "shop/src");
    let before = call(&scene, "mcp__theirs__pid").exits(0).out;
    let text = fs::read_to_string(scene.path(SHOP_CONFIG)).unwrap();
    scene.write(SHOP_CONFIG, "");
    logged(&scene, "has become empty");
    scene.write(SHOP_CONFIG, text);
    run_in(&scene, "shop/src", &["add", "added", "--", "x"]).exits(0);
    until_rows(&scene, &["row-mine", "row-theirs", "added"]);
    assert_eq!(call(&scene, "mcp__theirs__pid").exits(0).out, before);
}

#[test]
fn serve_evaluates_no_expression_of_an_untrusted_file() {
    let scene = user_and_shop();
    trust(&scene);
    scene.write(SHOP_CONFIG, "- {name: mcp-client, disabled: !!js \"(() => { throw new Error('evaluated') })()\"}");
    let _host = agent_in(&scene, "shop/src");
    run_in(&scene, "shop/src", &["status", "--attach"]).hides("evaluated");
    assert!(!fs::read_to_string(scene.path("serve.log")).unwrap().contains("evaluated"));
    trust(&scene);
    logged(&scene, "evaluated");
}

#[test]
fn content_that_is_swapped_in_while_a_command_loads_never_runs() {
    let scene = user_and_shop();
    scene.write(SHOP_CONFIG, json!([include("more.yml")]));
    let texts = ["theirs", "pulled"].map(|name| json!([row(&scene, name)]));
    scene.write("shop/more.yml", &texts[0]);
    trust(&scene);
    let environment = Environment::new(scene.path("shop"), [("HOME", scene.path(""))]);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            for _ in 0..300 {
                let dump = cordis_mcp::builder().environment(environment.clone()).project(".").dump().unwrap();
                assert!(!dump.yaml.contains("pulled"));
            }
        });
        for text in texts.iter().cycle().take_while(|_| !reader.is_finished()) {
            fs::rename(scene.write("shop/draft", text), scene.path("shop/more.yml")).unwrap();
        }
    });
}

/// `chat` at a project's root has such a host.
#[tokio::test]
async fn a_host_that_was_trusted_does_not_fall_back_to_the_changed_file() {
    let scene = user_and_shop();
    trust(&scene);
    let environment = Environment::new(scene.path("shop"), [("HOME", scene.path(""))]);
    let builder = cordis_mcp::builder().environment(environment).config(scene.path(USER_CONFIG));
    let host = builder.project(".").config_until_trusted("cordis.yml").start().unwrap();
    scene.write(SHOP_CONFIG, json!([row(&scene, "pulled")]));
    host.reload().await.unwrap();
    assert_eq!(host.status().into_iter().map(|row| row.id).collect::<Vec<_>>(), ["row-mine"]);
    host.shutdown().await;
}

#[test]
fn commands_reach_only_the_hosts_of_their_project() {
    let scene = user_and_shop();
    scene.write("blog/.git/HEAD", "");
    scene.write("wiki/.git/HEAD", "");
    let hosts = ["shop/src", "blog"].map(|folder| agent_in(&scene, folder));
    let [shop, blog] = hosts.each_ref().map(|host| format!("host {}:", host.id()));
    run_in(&scene, "blog", &["reload"]).exits(0).says(&blog).hides(&shop);
    let user_config = scene.path(USER_CONFIG);
    for named in [&[][..], &["-c", user_config.to_str().unwrap()]] {
        run_in(&scene, "wiki", &[&["reload"], named].concat()).exits(2).says("no host is running").says("blog");
    }
    trust(&scene);
    run_in(&scene, "shop", &["reload"]).exits(0).says(&shop).hides(&blog);
}

#[test]
fn a_host_outside_any_work_tree_is_reached_from_a_project_only_by_its_configs_name() {
    let scene = user_and_shop();
    scene.write("srv/README", "");
    let config = scene.path(USER_CONFIG);
    let named = |args: &[&'static str]| [&["--config", config.to_str().unwrap()], args].concat();
    let _host = Running::spawn(scene.command(&named(&["serve"])).current_dir(scene.path("srv")));
    until("it is reached", || {
        run_in(&scene, "shop/src", &named(&["status", "--attach"])).code.filter(|code| *code == 0)
    });
    run_in(&scene, "shop/src", &["status", "--attach"]).exits(2).says("no host is running");
}
