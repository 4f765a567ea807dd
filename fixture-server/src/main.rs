//! An MCP server for the quick start and the tests.
//!
//! Its well-behaved side is built on the official SDK, and its other sides write raw JSON, so that none shares
//! a mistake with the client that they test.

mod driven;
mod full;
mod polite;
mod scripted;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Cli {
    /// Serve Streamable HTTP at this address and print the URL, instead of using standard input and output
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    #[command(subcommand)]
    side: Option<Side>,
}

#[derive(Subcommand)]
enum Side {
    /// A stdio server that misbehaves on request
    Scripted(scripted::Options),
    /// A stdio server with prompts, resources, subscriptions and the rest, in either era
    Full(full::Options),
    /// A stdio server that sends what a test writes to a file
    Driven(driven::Options),
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    match Cli::parse() {
        Cli { side: Some(Side::Scripted(options)), .. } => Ok(scripted::run(options)?),
        Cli { side: Some(Side::Full(options)), .. } => Ok(full::run(options)?),
        Cli { side: Some(Side::Driven(options)), .. } => Ok(driven::run(options)?),
        Cli { http, .. } => {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(polite::run(http))
        }
    }
}
