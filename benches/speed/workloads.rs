//! What else a client does through `serve`, in both views and beside the same request made directly.

use std::time::{Duration, Instant};

use anyhow::ensure;
use serde_json::{Value, json};

use crate::kit::{PRODUCT, Setup, heading, median, percentile, row, this_program};
use crate::load::{EXPECTED, StdioClient, WINDOW, other_request, request, serve, small_call};

const LARGE: usize = 16 << 20;
const RESOURCES: usize = 10_000;
const IDLE_TIMEOUT: Duration = Duration::from_millis(100);

/// The options of each view, and what it puts before a tool's name.
const VIEWS: [(&[&str], &str); 2] = [(&[], "s0__"), (&["s0"], "")];

#[derive(Clone, Copy)]
enum Workload {
    SmallCall,
    LargeResult,
    LargeResource,
    ListResources,
    ListTools,
}

impl Workload {
    async fn time(self, client: &mut StdioClient, prefix: &str) -> anyhow::Result<Duration> {
        let text = format!("{prefix}text");
        let large = match self {
            Self::SmallCall => return Ok(percentile(client.load(&text, 1, WINDOW).await?.latencies, 50)),
            Self::ListResources => {
                return median(async || list_all(client, "resources/list", "archive/9999").await).await;
            }
            Self::ListTools => return median(async || list_all(client, "tools/list", "_9999").await).await,
            Self::LargeResult => request(1, &text, &json!({"n": LARGE}).to_string()),
            Self::LargeResource => {
                other_request("resources/read", &json!({"uri": format!("text://bytes/{LARGE}")}).to_string())
            }
        };
        let once = async || {
            let began = Instant::now();
            ensure!(client.exchange(&large).await?.len() > LARGE, "a wrong answer");
            Ok(began.elapsed())
        };
        median(once).await
    }
}

/// Fetches each page of a list, which must hold `expected`.
async fn list_all(client: &mut StdioClient, method: &str, expected: &str) -> anyhow::Result<Duration> {
    let began = Instant::now();
    let mut params = json!({});
    let mut is_found = false;
    loop {
        let page = client.exchange(&other_request(method, &params.to_string())).await?;
        is_found |= page.contains(expected);
        let Some((_, rest)) = page.split_once(r#""nextCursor":""#) else { break };
        params["cursor"] = rest.split('"').next().into();
    }
    ensure!(is_found, "{method} lacks {expected}");
    Ok(began.elapsed())
}

fn row_with(field: &str, value: Value) -> Value {
    let mut row = row(0, 0);
    row["config"][field] = value;
    row
}

fn print_line(title: &str, times: &[Duration]) {
    let times: Vec<_> = times.iter().map(|time| format!("{time:.1?}")).collect();
    println!("| {title} | {} |", times.join(" | "));
}

async fn compare(title: &str, workload: Workload, row: Value) -> anyhow::Result<()> {
    let args: Vec<_> = row["config"]["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let setup = Setup::new([row.clone()])?;
    let mut times =
        vec![workload.time(&mut StdioClient::start(setup.command(this_program(), &args)).await?, "").await?];
    for (options, prefix) in VIEWS {
        times.push(workload.time(&mut StdioClient::start(serve(&setup, options)).await?, prefix).await?);
    }
    setup.command(PRODUCT, &["stop"]).output().await?;
    print_line(title, &times);
    Ok(())
}

/// A direct client has no sleeping server, so its time is that of a start and a call.
async fn wake_up() -> anyhow::Result<()> {
    let setup = Setup::new([row_with("idleTimeoutMs", json!(IDLE_TIMEOUT.as_millis()))])?;
    let direct = async || {
        let began = Instant::now();
        StdioClient::start(setup.command(this_program(), &["server"])).await?.exchange(&small_call(1, "text")).await?;
        Ok(began.elapsed())
    };
    let mut times = vec![median(direct).await?];
    for (options, prefix) in VIEWS {
        let mut client = StdioClient::start(serve(&setup, options)).await?;
        let once = async || {
            tokio::time::sleep(4 * IDLE_TIMEOUT).await;
            let began = Instant::now();
            ensure!(
                client.exchange(&small_call(1, &format!("{prefix}text"))).await?.contains(EXPECTED),
                "a wrong answer"
            );
            Ok(began.elapsed())
        };
        times.push(median(once).await?);
    }
    print_line("A call that wakes its server", &times);
    Ok(())
}

pub async fn run() -> anyhow::Result<()> {
    heading("serve on stdio: wall time of one request", &["Request", "Direct", "serve", "serve NAME"]);
    let with_resources = || row_with("args", json!(["server", "0", RESOURCES.to_string()]));
    compare("A small call", Workload::SmallCall, row(0, 0)).await?;
    compare("A small call to a shared row", Workload::SmallCall, row_with("scope", json!("user"))).await?;
    wake_up().await?;
    compare("A result of 16 MiB", Workload::LargeResult, row(0, 0)).await?;
    compare("The same from a shared row", Workload::LargeResult, row_with("scope", json!("user"))).await?;
    compare("A resource of 16 MiB", Workload::LargeResource, with_resources()).await?;
    compare("Listing 10,000 resources", Workload::ListResources, with_resources()).await?;
    compare("Listing 10,000 tools", Workload::ListTools, row(0, 10_000)).await
}
