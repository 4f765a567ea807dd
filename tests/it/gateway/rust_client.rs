//! The official Rust client, through `serve --http`.

use rmcp::RoleClient;
use rmcp::model::{CallToolRequestParams, GetPromptRequestParams, ProtocolVersion, ReadResourceRequestParams};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use serde_json::{Value, json};

use super::served::{Served, TOKEN, scene};
use crate::remote::site::Site;
use crate::support::fixture;

const VERSIONS: [ProtocolVersion; 2] = [ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28];
/// The result for each method of a server whose definitions strict clients reject.
const ODD_SERVER: &str = include_str!("../../interop/gateway/odd_server.json");

async fn connect(served: &Served, version: ProtocolVersion) -> RunningService<RoleClient, ()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let url = format!("http://127.0.0.1:{}/mcp", served.port().0);
    let transport = StreamableHttpClientTransport::with_client(
        reqwest::Client::builder().no_proxy().build().unwrap(),
        StreamableHttpClientTransportConfig::with_uri(url).auth_header(TOKEN),
    );
    let lifecycle = if version == ProtocolVersion::V_2026_07_28 {
        ClientLifecycleMode::Discover { preferred_versions: vec![version.clone()] }
    } else {
        ClientLifecycleMode::Initialize
    };
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    assert_eq!(client.peer_info().unwrap().protocol_version, version);
    client
}

/// A server that answers each method with the member of that name.
fn canned_server(results: Value) -> Site {
    Site::new(move |request, reply| {
        let id = &request.message["id"];
        match results.get(request.kind()) {
            Some(result) => reply.json(200, &json!({"jsonrpc": "2.0", "id": id, "result": result})),
            None if request.verb == "POST" && id.is_null() => reply.send(202, &[], ""),
            None => reply.send(405, &[], ""),
        }
    })
}

fn remote_row(name: &str, site: &Site) -> Value {
    let config = json!({"serverName": name, "transport": "streamable-http", "url": site.origin, "protocol": "legacy"});
    json!({"name": "mcp-client", "config": config})
}

#[tokio::test]
async fn rmcp_lists_and_calls_in_both_eras() {
    let scene = scene();
    scene.configure([
        json!({"name": "mcp-client", "config": {"serverName": "demo", "transport": "stdio", "command": fixture()}}),
    ]);
    let served = Served::http(&scene, &[]);
    for version in VERSIONS {
        let client = connect(&served, version).await;
        let names: Vec<_> = client.list_all_tools().await.unwrap().into_iter().map(|tool| tool.name).collect();
        assert_eq!(names, ["demo__add", "demo__count", "demo__echo"]);
        let add = CallToolRequestParams::new("demo__add").with_arguments(rmcp::model::object(json!({"a": 2, "b": 3})));
        assert_eq!(client.call_tool(add).await.unwrap().structured_content, Some(json!({"sum": 5.0})));
        client.cancel().await.unwrap();
    }
}

#[tokio::test]
async fn rmcp_uses_prompts_and_resources_of_an_odd_server_and_a_sound_one() {
    let odd_results: Value = serde_json::from_str(ODD_SERVER).unwrap();
    let sound = canned_server(json!({
        "initialize": odd_results["initialize"],
        "tools/list": {"tools": [{"name": "tool", "inputSchema": {"type": "object"}}]},
        "prompts/list": {"prompts": [{"name": "prompt"}]},
        "resources/list": {"resources": [{"uri": "sound://note", "name": "note"}]},
        "resources/templates/list": {"resourceTemplates": []},
        "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "a sound prompt"}}]},
        "resources/read": {"contents": [{"uri": "sound://note", "text": "a sound resource"}]},
    }));
    let odd = canned_server(odd_results);
    let scene = scene();
    scene.configure([remote_row("odd", &odd), remote_row("sound", &sound)]);
    let served = Served::http(&scene, &[]);
    for version in VERSIONS {
        let client = connect(&served, version).await;
        assert_eq!(client.list_all_tools().await.unwrap().len(), 7);
        let prompts: Vec<_> = client.list_all_prompts().await.unwrap().into_iter().map(|prompt| prompt.name).collect();
        assert_eq!(prompts, ["odd__bad_arguments", "odd__nulls", "odd__numbered", "sound__prompt"]);
        let resources = client.list_all_resources().await.unwrap();
        let uris: Vec<_> = resources.iter().map(|resource| &resource.uri).collect();
        assert_eq!(uris, ["odd://annotated", "odd://nameless", "odd://nulls", "sound://note"]);
        let templates = client.list_all_resource_templates().await.unwrap();
        assert_eq!(templates.iter().map(|template| &template.uri_template).collect::<Vec<_>>(), ["odd://notes/{id}"]);

        for (name, text) in [("odd__nulls", "an odd prompt"), ("sound__prompt", "a sound prompt")] {
            let prompt = client.get_prompt(GetPromptRequestParams::new(name)).await.unwrap();
            assert_eq!(json!(prompt)["messages"][0]["content"]["text"], text);
        }
        for (uri, text) in [
            ("odd://nameless", "an odd resource"),
            ("odd://notes/5", "an odd resource"),
            ("sound://note", "a sound resource"),
        ] {
            let resource = client.read_resource(ReadResourceRequestParams::new(uri)).await.unwrap();
            assert_eq!(json!(resource)["contents"][0]["text"], text);
        }
        client.cancel().await.unwrap();
    }
}
