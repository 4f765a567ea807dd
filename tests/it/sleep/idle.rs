//! When a server is put to sleep, and what keeps it awake.

use std::thread::sleep;
use std::time::Duration;

use super::*;

const IDLE_MILLIS: u64 = 300;

fn idle_scene() -> Scene {
    scene_with(json!({"idleTimeoutMs": IDLE_MILLIS, "reconnect": {"enabled": false}}))
}

#[track_caller]
fn assert_stays_awake(scene: &Scene) {
    sleep(Duration::from_millis(3 * IDLE_MILLIS));
    assert_eq!(status(scene)["state"], "ready");
}

#[test]
fn sleep_ends_the_server_but_is_no_restart_and_no_change() {
    for server_options in ["", "--modern"] {
        let scene = idle_scene();
        scene.write("s.options", server_options);
        let (_served, mut client) = serve(&scene, &[]);
        let names = client.names();
        client.ask("logging/setLevel", json!({"level": "debug"}));
        let first = pid(&mut client, "s__pid");
        assert_eq!(prompts(&mut client), ["s__greet"]);
        await_state(&scene, "sleeping");
        until("its server is gone", || (!Path::new("/proc").join(&first).exists()).then_some(()));
        let announced = |client: &Client| [TOOLS_CHANGED, PROMPTS_CHANGED].map(|method| client.received(method).len());
        let (announced_before, starts_before) = (announced(&client), starts(&scene));
        assert_eq!((client.names(), prompts(&mut client)), (names, vec!["s__greet".into()]));
        assert_eq!((starts(&scene), &status(&scene)["pid"]), (starts_before, &Value::Null));

        assert_eq!(text(&client.call("s__say", json!({"level": "debug", "text": "hi"}))), "said");
        await_state(&scene, "sleeping");
        assert_eq!(status(&scene)["restarts"], 0);
        assert_eq!(announced(&client), announced_before);
    }
}

#[test]
fn each_request_runs_once_however_close_to_a_sleep_it_comes() {
    let scene = scene_with(json!({"idleTimeoutMs": 4, "reconnect": {"enabled": false}}));
    let (_served, mut client) = serve(&scene, &["s"]);
    client.names();
    let mut calls = Vec::new();
    let mut seed = 0x2545_f491_u64;
    while calls.len() < 200 || starts(&scene) < 5 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        sleep(Duration::from_micros((seed >> 33) % 12_000));
        calls.push(client.begin_call("echo", json!({"text": calls.len().to_string()})));
        if calls.len() % 20 == 0 {
            assert!(client.ask("resources/read", json!({"uri": "note://s/one"}))["result"].is_object());
        }
    }
    for (number, id) in calls.iter().enumerate() {
        assert_eq!(text(&client.wait(id)), number.to_string());
    }
    assert_eq!(scene.journal("s", "tools/call").len(), calls.len());
}

#[test]
fn a_running_call_keeps_a_server_awake() {
    let scene = Scene::new();
    scene.configure([scene.row("s", &[], json!({"idleTimeoutMs": IDLE_MILLIS}))]);
    let (_served, mut client) = serve(&scene, &["s"]);
    text(&client.call("sleep", json!({"ms": 4 * IDLE_MILLIS})));
    await_state(&scene, "sleeping");
}

#[test]
fn a_subscription_keeps_a_server_awake() {
    for server_options in ["", "--modern"] {
        let scene = idle_scene();
        scene.write("s.options", server_options);
        let (_served, mut client) = serve(&scene, &["s"]);
        client.ask("resources/subscribe", json!({"uri": "note://s/one"}));
        assert_stays_awake(&scene);
        client.ask("resources/unsubscribe", json!({"uri": "note://s/one"}));
        await_state(&scene, "sleeping");
    }
}

#[test]
fn a_task_keeps_a_server_awake_until_it_is_gone_or_has_expired() {
    let scene = idle_scene();
    let (_served, mut client) = serve(&scene, &["s"]);
    let create = |client: &mut Client, ttl: Value| {
        let result = json!({"task": {"taskId": "t1", "status": "working", "ttl": ttl}});
        client.ask("tools/call", json!({"name": "reply", "arguments": {"result": result}, "task": {}}))
    };
    assert_eq!(create(&mut client, Value::Null)["result"]["task"]["taskId"], "t1");
    assert_stays_awake(&scene);
    client.ask("tasks/result", json!({"taskId": "t1"}));
    await_state(&scene, "sleeping");

    create(&mut client, (2 * IDLE_MILLIS).into());
    await_state(&scene, "sleeping");
}

#[test]
fn a_server_that_fails_to_wake_is_restarted_like_any_other() {
    let scene = scene_with(
        json!({"idleTimeoutMs": IDLE_MILLIS, "reconnect": {"initialDelayMs": 50, "maxDelayMs": 100, "maxAttempts": 1000}}),
    );
    let (_served, mut client) = serve(&scene, &["s"]);
    client.names();
    await_state(&scene, "sleeping");
    scene.write("s.broken", "");
    assert!(client.call("pid", json!({})).to_string().contains("no database"));
    fs::remove_file(scene.path("s.broken")).unwrap();
    await_state(&scene, "sleeping");
    pid(&mut client, "pid");
}

#[test]
fn the_wait_for_a_server_to_wake_is_no_part_of_a_calls_time() {
    let scene = scene_with(json!({"start": "lazy", "toolCallTimeoutMs": 1000}));
    store_for_client(&scene);
    hold(&scene, "s");
    let (_served, mut client) = serve(&scene, &[]);
    let call = client.begin_call("s__echo", json!({"text": "hi"}));
    sleep(Duration::from_millis(1200));
    release(&scene, "s");
    assert_eq!(text(&client.wait(&call)), "hi");
}

#[tokio::test]
async fn the_library_neither_stores_nor_sleeps_unless_it_is_asked_to() {
    let scene = scene_with(json!({"idleTimeoutMs": 1}));
    let variables = [("HOME", scene.path("").into_os_string()), ("PATH", std::env::var_os("PATH").unwrap())];
    let environment = cordis_os::Environment::new(scene.path(""), variables);
    let host = cordis_mcp::builder().environment(environment).config(scene.path("cordis.yml")).start().unwrap();
    host.settled().await.unwrap();
    tokio::time::sleep(Duration::from_millis(IDLE_MILLIS)).await;
    assert_eq!(host.status()[0].state, cordis_mcp::RowState::Ready);
    host.shutdown().await;
    assert!(cached_files(&scene).is_empty() && scene.journal("s", "prompts/list").is_empty());
}

#[test]
fn a_gateway_keeps_no_copy_of_the_plugins_code() {
    let scene = idle_scene();
    let (served, mut client) = serve(&scene, &["s"]);
    pid(&mut client, "pid");
    // Only root may look into the process.
    let Ok(maps) = fs::read_to_string(format!("/proc/{}/maps", served.child.id())) else { return };
    let of_copy: Vec<_> = maps.lines().filter(|line| line.contains("memfd:cordis-plugin")).collect();
    assert!(!of_copy.is_empty() && !of_copy.iter().any(|line| line.contains("r-xp")), "{maps}");
}
