//! Work that leaves the gateway's first thread: connections beyond the first few, and what is large.

use std::fs;

use serde_json::{Value, json};

use super::client::{Era, text};
use super::driven::{Asking, Driven, able, filled_form, form};
use super::served::{Served, both_eras};
use super::view::{PLAIN, View, every_pairing, scene_of};

fn connection_threads(served: &Served) -> usize {
    let threads = fs::read_dir(format!("/proc/{}/task", served.child.id())).unwrap();
    let names = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("comm")).ok());
    names.filter(|name| name.trim() == "http").count()
}

#[test]
fn a_connection_on_another_thread_is_served_alike() {
    both_eras(|era| {
        let mut server = Driven::new(Era::Legacy, json!({}));
        let mut served = Served::http(&server.scene, &[]);
        let mut client = served.connect_with(era, able());
        client.names();
        assert_eq!(connection_threads(&served), 0);

        let _idle: Vec<_> = (0..20).map(|_| served.port().connect()).collect();
        let mut asking = Asking::call(&mut client, era, "s__work");
        let mut call = server.next("tools/call");
        server.ask(&call, "elicitation/create", form());
        asking.answer(&mut client, "elicitation/create", &filled_form());
        assert_eq!(server.answer(&mut call), filled_form());
        server.finish(&call, "done");
        assert_eq!(text(&client.wait(&asking.id)), "done");

        let id = client.begin_call("s__work", json!({}));
        let call = server.next("tools/call");
        client.cancel(&id);
        assert_eq!(server.next("notifications/cancelled")["params"]["requestId"], call["id"]);
        let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
        assert_eq!(connection_threads(&served) > 0, has_cores);
    });
}

#[test]
fn a_large_result_is_fitted_like_a_small_one() {
    every_pairing(|way, era| {
        let shared = json!({"resources": [{"uri": "note://both", "name": "both"}]});
        let scene = scene_of(era, [("a", shared.clone()), ("b", shared)]);
        let mut view = View::of_all(&scene, way);
        let long = "x".repeat(1 << 20);
        let blocks =
            json!([{"type": "text", "text": long}, {"type": "resource_link", "name": "n", "uri": "note://both"}]);
        let result = view.call("a__reply", json!({"result": {"content": blocks}}))["result"].take();
        assert!(result["content"][0]["text"] == long);
        assert_eq!(result["content"][1]["uri"], "cordis://row/a/note://both");
        assert_eq!(result.get("resultType").is_some(), way.era == Era::Modern);
    });
}

#[test]
fn the_nearest_name_is_found_among_many() {
    let tool = |index| json!({"name": format!("invoice_{index}"), "inputSchema": {"type": "object"}});
    let scene = scene_of(Era::Legacy, [("s", json!({"tools": (0..1500).map(tool).collect::<Value>()}))]);
    let mut view = View::of_all(&scene, PLAIN);
    assert_eq!(view.names().len(), 1510);
    for (asked, meant) in [("s__invoise_1234", "s__invoice_1234"), ("s__ecko", "s__echo")] {
        let response = view.call(asked, json!({}));
        assert!(
            response["error"]["message"].as_str().unwrap().ends_with(&format!("did you mean {meant}?")),
            "{response}"
        );
    }
}
