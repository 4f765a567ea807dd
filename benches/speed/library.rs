//! The library beside `rmcp`, each on a single-threaded runtime with kept-alive connections.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Context;
use cordis_mcp::{Arguments, AttachmentStore, Host, Route};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::kit::{ROUNDS, Setup, cpu_per_operation, cpu_time, heading, median, percentile, row, this_program};

type Peer = RunningService<RoleClient, ()>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rows {
    structured_content: HashMap<String, Vec<IgnoredAny>>,
}

/// Calls a tool of the row `s0`, and checks that its result has the size `n`.
pub async fn call(host: &Host, tool: &str, n: usize) {
    let output = host
        .call(&format!("mcp__s0__{tool}"), Arguments::new(&json!({"n": n})).expect("an object"))
        .await
        .expect("a result");
    let size = match tool {
        "text" => output.project(Route::Text).expect("a projection").into_text().len(),
        _ => output.parse::<Rows>().expect("rows").structured_content["rows"].len(),
    };
    assert_eq!(size, n);
}

async fn call_peer(peer: &Peer, tool: &'static str, n: usize) {
    let result = peer
        .call_tool(CallToolRequestParams::new(tool).with_arguments([("n".into(), n.into())].into_iter().collect()))
        .await
        .expect("a result");
    let size = match &result.structured_content {
        Some(structured) => structured["rows"].as_array().map(Vec::len),
        None => result.content[0].as_text().map(|block| block.text.len()),
    };
    assert_eq!(size, Some(n));
}

async fn compare(title: &str, host: &Host, peer: &Peer, (tool, n, lanes): (&'static str, usize, usize)) {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        ours.push(cpu_per_operation(lanes, async || call(host, tool, n).await).await);
        theirs.push(cpu_per_operation(lanes, async || call_peer(peer, tool, n).await).await);
    }
    let (ours, theirs) = (percentile(ours, 50), percentile(theirs, 50));
    println!("| {title} | {ours:.1?} | {theirs:.1?} | {:.1}x |", theirs.div_duration_f64(ours));
}

pub async fn run() -> anyhow::Result<()> {
    heading("Library: client CPU for a call", &["Workload", "cordis-mcp", "rmcp", "Ratio"]);
    let setup = Setup::new([row(0, 0)])?;
    let (host, peer) =
        (setup.host().await?, ().serve(TokioChildProcess::new(setup.command(this_program(), &["server"]))?).await?);
    let workloads = [
        ("stdio, one at a time", ("text", 50, 1)),
        ("stdio, 64 in flight", ("text", 50, 64)),
        ("30 KB of text", ("text", 30_000, 1)),
        ("3 MB of text", ("text", 3_000_000, 1)),
        ("5,000 rows", ("rows", 5_000, 1)),
        ("5,000 rows, checked against an output schema (rmcp does not check)", ("checked_rows", 5_000, 1)),
    ];
    for (title, workload) in workloads {
        compare(title, &host, &peer, workload).await;
    }
    let store_images = async || {
        let (before, folder) = (cpu_time(), tempfile::tempdir()?);
        let output = host.call("mcp__s0__images", Arguments::new(&json!({"n": 20}))?).await?;
        assert_eq!(output.project_into(Some(&AttachmentStore::new(folder.path())))?.blocks.len(), 20);
        anyhow::Ok::<Duration>(cpu_time() - before)
    };
    println!("| 20 PNGs of 640 by 480, decoded and stored | {:.1?} | | |", median(store_images).await?);
    host.shutdown().await;

    let mut server = setup.command(this_program(), &["server", "http"]).spawn()?;
    let url = BufReader::new(server.stdout.take().context("piped")?)
        .lines()
        .next_line()
        .await?
        .context("the server prints its URL")?;
    setup.configure([
        json!({"name": "mcp-client", "config": {"serverName": "s0", "transport": "streamable-http", "url": url}}),
    ])?;
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(url).max_concurrent_requests(64);
    let (host, peer) =
        (setup.host().await?, ().serve(StreamableHttpClientTransport::with_client(client, config)).await?);
    for (title, workload) in [
        ("HTTP, one at a time", ("text", 50, 1)),
        ("HTTP, 64 in flight", ("text", 50, 64)),
        ("HTTP, 3 MB of text", ("text", 3_000_000, 1)),
    ] {
        compare(title, &host, &peer, workload).await;
    }
    host.shutdown().await;
    Ok(())
}
