//! What the call record costs a gateway, and how long `calls` takes on a full record.

use std::io;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, ensure};
use cordis_mcp::gateway::{Gateway, StreamOptions};
use cordis_mcp::record::{CallReader, CallRecord};
use tokio::net::unix::pipe;

use crate::kit::{PRODUCT, ROUNDS, Setup, heading, median, row, this_program};
use crate::load::StdioClient;

/// The first argument with which this program is a gateway.
pub const GATEWAY: &str = "record-gateway";
const STATE_FOLDER: &str = ".local/state/cordis-mcp";
const IN_FLIGHT: [usize; 3] = [1, 32, 500];

/// `serve` always records, so both sides of the comparison are this gateway. With a state folder, it records there.
pub async fn serve(state_folder: Option<&String>) -> anyhow::Result<()> {
    let mut builder = cordis_mcp::builder().config("cordis.yml").expect_client();
    if let Some(folder) = state_folder {
        builder = builder.layer(CallRecord::new(folder.as_ref()));
    }
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?)?;
    let options = StreamOptions { is_only_client: true, ..StreamOptions::default() };
    Ok(Gateway::new(builder.start()?).serve(input, output, options).await?)
}

pub async fn run() -> anyhow::Result<()> {
    let setup = Setup::new([row(0, 20)])?;
    compare_throughput(&setup).await?;
    time_reading(&setup).await
}

async fn compare_throughput(setup: &Setup) -> anyhow::Result<()> {
    heading("The call record: calls a second through a gateway on stdio", &["In flight", "Without", "With", "Cost"]);
    let mut without = StdioClient::start(setup.command(this_program(), &[GATEWAY])).await?;
    let mut with = StdioClient::start(setup.command(this_program(), &[GATEWAY, STATE_FOLDER])).await?;
    for in_flight in IN_FLIGHT {
        let mut rates = [Vec::new(), Vec::new()];
        // They take turns, so that a change in the machine's speed falls on both.
        for _ in 0..ROUNDS {
            for (gateway, rates) in [&mut without, &mut with].into_iter().zip(&mut rates) {
                rates.push(gateway.load("s0__text", in_flight).await?.per_second());
            }
        }
        let [without, with] = rates.map(|mut rates| *rates.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("| {in_flight} | {without:.0} | {with:.0} | {:.1}% |", (1.0 - with / without) * 100.0);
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
