//! What the call record costs a gateway, and how long `calls` takes on a full record.

use std::io;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use cordis_mcp::gateway::http::{Admission, bind};
use cordis_mcp::gateway::{Gateway, StreamOptions, shared_client};
use cordis_mcp::record::{CallReader, CallRecord};
use tokio::net::unix::pipe;

use crate::kit::{PRODUCT, Setup, heading, median, row, this_program};
use crate::load::{Measured, StdioClient, TOKEN, load_http, start_http};

/// The first argument with which this program is a gateway.
pub const GATEWAY: &str = "record-gateway";
const RECORD: &str = "recording";
const TOOL: &str = "s0__text";
/// Each turn opens new sessions, and the old ones must not pile up.
const SESSION_IDLE: Duration = Duration::from_secs(3);
const STATE_FOLDER: &str = ".local/state/cordis-mcp";
/// The machine's speed changes within seconds by more than the record costs, so the two sides take many short turns.
const TURN: Duration = Duration::from_millis(200);
const TURNS: usize = 61;
const IN_FLIGHT: [usize; 3] = [1, 32, 500];

/// `serve` always records, so both sides of the comparison are this gateway. Its arguments are [`RECORD`] or any other
/// word, and then a port if it is to serve HTTP.
pub async fn serve(arguments: &[String]) -> anyhow::Result<()> {
    // Like `serve`, it watches its config. That takes a thread, and with a second thread each allocation costs more.
    let mut builder = cordis_mcp::builder().config("cordis.yml").watch();
    if arguments.first().is_some_and(|word| word == RECORD) {
        builder = builder.layer(CallRecord::new(STATE_FOLDER.as_ref()));
    }
    if let Some(port) = arguments.get(1) {
        let admission = Admission { token: TOKEN.into(), named_tokens: None, hosts: Vec::new(), origins: Vec::new() };
        let gateway = Gateway::new(builder.client(shared_client()).start()?);
        gateway.serve_http(bind(port).await?, admission, SESSION_IDLE).await;
        return Ok(());
    }
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?)?;
    let options = StreamOptions { is_only_client: true, ..StreamOptions::default() };
    Ok(Gateway::new(builder.expect_client().start()?).serve(input, output, options).await?)
}

pub async fn run() -> anyhow::Result<()> {
    let setup = Setup::new([row(0, 20)])?;
    heading(
        "The call record: calls a second through a gateway",
        &["Transport", "In flight", "Without", "With", "Cost"],
    );
    let gateway = |arguments: &[&str]| setup.command(this_program(), &[&[GATEWAY], arguments].concat());

    let mut on_stdio = Vec::new();
    let mut over_http = Vec::new();
    for mode in ["plain", RECORD] {
        on_stdio.push(StdioClient::start(gateway(&[mode])).await?);
        over_http.push(start_http(|port| Ok(gateway(&[mode, &port.to_string()]))).await?);
    }
    compare("stdio", async |side, in_flight| on_stdio[side].load(TOOL, in_flight, TURN).await).await?;
    compare("HTTP", async |side, clients| load_http(over_http[side].1, "/mcp", TOOL, clients, TURN).await).await?;
    time_reading(&setup).await
}

/// `load` is given 0 for the gateway without the record or 1 for that with it, and how many calls to keep in flight.
async fn compare(
    transport: &str,
    mut load: impl AsyncFnMut(usize, usize) -> anyhow::Result<Measured>,
) -> anyhow::Result<()> {
    for in_flight in IN_FLIGHT {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..TURNS {
            for (side, rates) in rates.iter_mut().enumerate() {
                rates.push(load(side, in_flight).await?.per_second());
            }
        }
        let middle = |mut values: Vec<f64>| *values.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1;
        let cost = middle(rates[0].iter().zip(&rates[1]).map(|(without, with)| 1.0 - with / without).collect());
        let [without, with] = rates.map(middle);
        println!("| {transport} | {in_flight} | {without:.0} | {with:.0} | {:.1}% |", cost * 100.0);
    }
    Ok(())
}

/// Reads the record that the comparison has filled.
async fn time_reading(setup: &Setup) -> anyhow::Result<()> {
    let mut calls = 0;
    CallReader::new(&setup.path(STATE_FOLDER)).read_new(|_| calls += 1)?;
    ensure!(calls > 0, "nothing has been recorded");
    heading(&format!("Reading a record of {calls} calls: wall time from start to exit"), &["Command", "Time"]);
    for args in [&["calls"][..], &["calls", "-n", "200"], &["calls", "--json"], &["calls", "--summary"]] {
        let once = async || {
            let began = Instant::now();
            let mut command = setup.command(PRODUCT, args);
            let status = command.env_remove("XDG_STATE_HOME").stdout(Stdio::null()).status().await?;
            status.success().then(|| began.elapsed()).with_context(|| format!("{args:?} has failed"))
        };
        println!("| {} | {:.0?} |", args.join(" "), median(once).await?);
    }
    Ok(())
}
