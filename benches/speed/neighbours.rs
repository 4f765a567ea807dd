//! How long one client's small call takes while another client and another server keep `serve --http` busy.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

use crate::kit::{Setup, heading, percentile, row};
use crate::load::{EXPECTED, HttpClient, other_request, request, serve_http, small_call};

/// About 60 MiB once it is escaped, and so just within a row's limit.
const TEXT_BYTES: usize = 57 << 20;
const STRUCTURED_ROWS: usize = 700_000;
const SCHEMA_PROPERTIES: usize = 20_000;
/// With the server's own four, these are the 100,000 that a list may have.
const FURTHER_TOOLS: usize = 99_996;
const REPEATS: usize = 3;

/// Sends the requests, each of whose answers must hold its text, to the row `s1` while `s0` gets small calls.
async fn beside(title: &str, busy_row: Value, requests: Vec<(String, &'static str)>) -> anyhow::Result<()> {
    let setup = Setup::new([row(0, 0), busy_row])?;
    let (_gateway, port) = serve_http(&setup, &[]).await?;
    HttpClient::connect(port, "/mcp/s1").await?.post(&small_call(1, "absent")).await?;
    let mut client = HttpClient::connect(port, "/mcp").await?;
    client.post(&small_call(1, "s0__text")).await?;

    // On a thread of its own, so that reading a large answer does not count as the gateway's delay.
    let busy_client = std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let mut client = HttpClient::connect(port, "/mcp").await?;
            for (request, expected) in requests.iter().cycle().take(REPEATS * requests.len()) {
                let answer = client.post(request).await?;
                ensure!(answer.contains(expected), "a wrong answer: {answer:.500}");
            }
            anyhow::Ok(())
        })
    });
    let mut latencies = Vec::new();
    while !busy_client.is_finished() {
        let began = Instant::now();
        ensure!(client.post(&small_call(1, "s0__text")).await?.contains(EXPECTED), "a wrong answer");
        latencies.push(began.elapsed());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    busy_client.join().expect("the busy client does not panic")?;
    let longest = latencies.iter().copied().max().unwrap_or_default();
    println!("| {title} | {:.1?} | {longest:.1?} |", percentile(latencies, 50));
    Ok(())
}

pub async fn run() -> anyhow::Result<()> {
    heading("serve --http: a small call to another row", &["Beside", "Median", "Longest"]);
    let sized = |tool: &str, n: usize| request(1, tool, &json!({"n": n}).to_string());
    let list = || other_request("tools/list", "{}");
    beside("Results with 60 MiB of text", row(1, 0), vec![(sized("s1__text", TEXT_BYTES), "Résumé")]).await?;
    let checked = vec![(sized("s1__checked_rows", STRUCTURED_ROWS), "Town 699999")];
    beside("60 MiB of rows, checked against a schema", row(1, 0), checked).await?;

    let mut wide = row(1, 0);
    wide["config"]["args"] = json!(["server", "0", "0", SCHEMA_PROPERTIES.to_string()]);
    let uses = vec![(list(), "field_19999"), (request(1, "s1__wide", "{}"), "a0")];
    beside("Listing and calling a tool with 20,000 properties", wide, uses).await?;

    let mistyped = vec![(request(1, "s1__archive_invoise_99992", "{}"), "did you mean")];
    beside("A mistyped name among 100,000 tools", row(1, FURTHER_TOOLS), mistyped).await?;
    beside("Listing 100,000 tools", row(1, FURTHER_TOOLS), vec![(list(), "_99995")]).await
}
