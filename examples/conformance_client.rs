//! The client for the official conformance suite: `conformance client --command conformance_client`.
//!
//! It does what a person would: configures a row, calls its tools, accepts forms as they are, and logs in when told to.
//! All of the protocol is the plugin's.

use std::env;
use std::error::Error;
use std::time::Duration;

use cordis_mcp::{Arguments, Host, Listener, RowState, Tool};
use serde_json::{Map, Value, json};

const SERVER: &str = "suite";
/// The suite's authorization servers expect this one.
const CLIENT_METADATA: &str = "https://conformance-test.local/client-metadata.json";
/// A person gives up at some point, too.
const MAX_LOGINS: usize = 3;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let url = env::args().next_back().ok_or("the last argument is the server's URL")?;
    let context = env::var("MCP_CONFORMANCE_CONTEXT").map_or(Ok(Value::Null), |text| serde_json::from_str(&text))?;
    let protocol = match env::var("MCP_CONFORMANCE_PROTOCOL_VERSION").as_deref() {
        Ok("2026-07-28") => "modern",
        _ => "auto",
    };
    let oauth = json!({
        "clientId": context["client_id"],
        "clientSecret": context["client_secret"],
        "issuer": context["issuer"],
        "clientMetadataUrl": CLIENT_METADATA,
    });
    let config = json!({
        "serverName": SERVER,
        "transport": "streamable-http",
        "url": url,
        "protocol": protocol,
        "oauth": oauth,
        "resources": true,
        "reconnect": {"enabled": false},
    });
    let file = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(&file, &json!([{"name": "mcp-client", "config": config}]))?;

    let host = cordis_mcp::builder().config(file.path()).start()?;
    let outcome = use_server(&host, &context).await;
    host.command(SERVER, "logout", Listener::default()).await?;
    host.shutdown().await;
    outcome
}

async fn use_server(host: &Host, context: &Value) -> Outcome {
    host.settled().await?;
    let mut outcome = call_tools(host, context).await;
    for _ in 0..MAX_LOGINS {
        if !outcome.as_ref().is_err_and(|error| error.to_string().contains("cordis-mcp login")) {
            break;
        }
        host.command(SERVER, "login", Listener::default().on_question(browse)).await?;
        // The row connects by itself, unless this login is not enough either.
        let unblocked = async {
            while host.status()[0].state == RowState::Blocked {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(3), unblocked).await;
        outcome = call_tools(host, context).await;
    }
    outcome
}

/// Makes the calls that the scenario names, or else calls each tool.
async fn call_tools(host: &Host, context: &Value) -> Outcome {
    let status = host.status().remove(0);
    if status.state != RowState::Ready {
        return Err(status.error.unwrap_or_default().into());
    }
    let calls: Vec<_> = match context["toolCalls"].as_array() {
        Some(calls) => {
            let name = |call: &Value| format!("mcp__{SERVER}__{}", call["name"].as_str().unwrap_or_default());
            calls.iter().map(|call| (name(call), call["arguments"].clone())).collect()
        }
        None => host.tools().iter().map(|tool| (tool.name().into(), sample_arguments(host, tool))).collect(),
    };
    let person = Listener::default().on_question(|_| async { Some(json!({"action": "accept", "content": {}})) });
    for (name, arguments) in calls {
        println!("{name}: {}", host.call_with(&name, Arguments::new(&arguments)?, person.clone()).await?.json());
    }
    Ok(())
}

fn input_schema(tool: &Tool) -> Value {
    tool.field("inputSchema").and_then(|schema| schema.get().parse().ok()).unwrap_or_default()
}

fn sample_arguments(host: &Host, tool: &Tool) -> Value {
    // One scenario checks that a schema is kept whole, by having it sent back to another tool.
    if tool.name().ends_with("__json_schema_echo") {
        let tools = host.tools();
        let original = tools.iter().find(|tool| tool.name().ends_with("__json_schema_2020_12_tool"));
        return json!({"schema": original.map(input_schema)});
    }
    let schema = input_schema(tool);
    let sample = |name: &str| match schema["properties"][name]["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("sample"),
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.map(|name| (name.into(), sample(name))).collect::<Map<_, _>>().into()
}

/// Stands in for the browser: the suite's login pages redirect at once.
async fn browse(question: Value) -> Option<Value> {
    let client = cordis_http::Client::new(cordis_os::Environment::of_process());
    let get = |url: &str| client.send(cordis_http::Method::GET, url, Default::default(), Default::default());
    let page = get(question["authorizationUrl"].as_str()?).await.ok()?;
    get(page.headers().get("location")?.to_str().ok()?).await.ok()?;
    None
}
