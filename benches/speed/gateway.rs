//! `serve` beside other gateways, in front of the same server.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::process::Child;

use crate::kit::{Setup, heading, median, memory, peer, percentile, row, this_program};
use crate::load::{Measured, StdioClient, WINDOW, load_http, request, serve, serve_http, start_http};

const CLIENTS: [usize; 3] = [1, 32, 500];

fn report(title: &str, direct: &Measured, measured: &[Measured], gateway: &Child) -> anyhow::Result<()> {
    let at = |measured: &Measured, rank| percentile(measured.latencies.clone(), rank);
    let [p50, p99] = [50, 99].map(|rank| at(&measured[0], rank).saturating_sub(at(direct, rank)));
    let rates: Vec<_> = measured.iter().map(|measured| format!("{:.0}", measured.per_second())).collect();
    let peak = memory(gateway.id().context("it runs")?, "VmHWM:");
    println!("| {title} | {p50:.0?} | {p99:.0?} | {} | {peak:.0} MiB |", rates.join(" | "));
    Ok(())
}

async fn over_http(
    title: &str,
    direct: &Measured,
    (gateway, port): (Child, u16),
    path: &str,
    tool: &str,
) -> anyhow::Result<()> {
    let mut measured = Vec::new();
    for clients in CLIENTS {
        measured.push(load_http(port, path, tool, clients, WINDOW).await?);
    }
    report(title, direct, &measured, &gateway)
}

async fn start_mcp_proxy(setup: &Setup, program: &Path) -> anyhow::Result<(Child, u16)> {
    start_http(|port| {
        let server = this_program();
        let config = format!(
            "[proxy]\nname = 'speed'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n[[backends]]\nname = 's0'\ntransport = 'stdio'\ncommand = {server:?}\nargs = ['server']\n"
        );
        std::fs::write(setup.path("proxy.toml"), config)?;
        let mut command = setup.command(program, &["--config", "proxy.toml"]);
        command.env("RUST_LOG", "error");
        Ok(command)
    })
    .await
}

/// Given a config of servers, `fastmcp run` is FastMCP's proxy in front of them.
async fn start_fastmcp(setup: &Setup, program: &Path) -> anyhow::Result<(Child, u16)> {
    let config = json!({"mcpServers": {"s0": {"command": this_program(), "args": ["server"]}}});
    std::fs::write(setup.path("mcp.json"), config.to_string())?;
    start_http(|port| {
        let mut command = setup.command(program, &["run", "mcp.json", "--transport", "http", "--no-banner"]);
        command.args(["--log-level", "ERROR", "--port", &port.to_string()]).env("FASTMCP_CHECK_FOR_UPDATES", "off");
        Ok(command)
    })
    .await
}

pub async fn run() -> anyhow::Result<()> {
    let setup = Setup::new([row(0, 0)])?;
    let [mcp_proxy, fastmcp] = ["mcp-proxy", "fastmcp"].map(peer);
    let columns = ["Gateway", "Added p50", "Added p99", "Calls/s, 1 client", "32", "500", "Peak memory"];
    heading("serve: latency added to a direct stdio call, and throughput", &columns);
    let direct = StdioClient::start(setup.command(this_program(), &["server"])).await?.load("text", 1, WINDOW).await?;

    let narrowed = ["--only", "s0__*", "--except", "*rows"];
    for (title, options, tool) in [
        ("serve on stdio (calls in flight)", &[][..], "s0__text"),
        ("serve NAME on stdio", &["s0"][..], "text"),
        ("serve on stdio, narrowed", &narrowed[..], "s0__text"),
    ] {
        let mut client = StdioClient::start(serve(&setup, options)).await?;
        let mut measured = Vec::new();
        for in_flight in CLIENTS {
            measured.push(client.load(tool, in_flight, WINDOW).await?);
        }
        report(title, &direct, &measured, &client.process)?;
    }
    over_http("serve --http", &direct, serve_http(&setup, &[]).await?, "/mcp", "s0__text").await?;
    over_http("serve --http, at /mcp/NAME", &direct, serve_http(&setup, &[]).await?, "/mcp/s0", "text").await?;
    over_http("serve --http, narrowed", &direct, serve_http(&setup, &narrowed).await?, "/mcp", "s0__text").await?;
    if let Some(program) = mcp_proxy {
        over_http("mcp-proxy", &direct, start_mcp_proxy(&setup, &program).await?, "/", "s0/text").await?;
    }
    if let Some(program) = fastmcp {
        over_http("FastMCP's proxy", &direct, start_fastmcp(&setup, &program).await?, "/mcp", "text").await?;
    }

    setup.configure([row(0, 10_000)])?;
    let mut client = StdioClient::start(serve(&setup, &["--on-demand"])).await?;
    let mut search = async || {
        let began = Instant::now();
        let found = client.exchange(&request(1, "search_tools", r#"{"query":"archive an old invoice"}"#)).await?;
        ensure!(found.contains("archive_invoice"), "a wrong answer: {found}");
        Ok(began.elapsed())
    };
    println!(
        "\nSearch over 10,000 tools: {:.0?} for the first, with start and indexing; then {:.1?}",
        search().await?,
        median(search).await?
    );
    Ok(())
}
