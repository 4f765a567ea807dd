//! `cargo bench [-- library gateway workloads neighbours command growth record]`: times each interface against a
//! server that does next to nothing.
//!
//! `rmcp` is always measured alongside; `mcp-proxy`, `fastmcp` and `mcporter` are if they are on the `PATH`.

mod command;
mod gateway;
mod growth;
mod kit;
mod library;
mod load;
mod neighbours;
mod record;
mod server;
mod workloads;

fn main() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let Some(("server", options)) = words.split_first().map(|(first, rest)| (first.as_str(), rest)) {
        return server::run(options);
    }
    let is_chosen = |section: &str| words.is_empty() || words.iter().any(|word| word == section);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        if words.first().is_some_and(|word| word == record::GATEWAY) {
            return record::serve(&words[1..]).await;
        }
        if is_chosen("library") {
            library::run().await?;
        }
        if is_chosen("gateway") {
            gateway::run().await?;
        }
        if is_chosen("workloads") {
            workloads::run().await?;
        }
        if is_chosen("neighbours") {
            neighbours::run().await?;
        }
        if is_chosen("command") {
            command::run().await?;
        }
        if is_chosen("growth") {
            growth::run().await?;
        }
        if is_chosen("record") {
            record::run().await?;
        }
        Ok(())
    })
}
