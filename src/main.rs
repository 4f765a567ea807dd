//! The `cordis-mcp` command.

mod app;
mod cli;
mod commands;
mod control;
mod exit;
mod logging;
mod paths;
mod schema;
mod serve;
mod sources;
mod sys;
mod terminal;

use crate::app::{App, Exit};
use crate::cli::{Cli, Command};

fn main() {
    sys::prepare_process();
    cordis_os::this_process::run_and_reap_orphans(run_command)
}

fn run_command() -> ! {
    let cli = cli::parse();
    let is_gateway = matches!(cli.command, Command::Serve(_));
    // This sets a variable, so it must come before the log starts its thread.
    let lineage = if is_gateway { export_lineage(&cli) } else { Ok(()) };
    let log = logging::install(cli.verbose, is_gateway);
    let exit = lineage.and_then(|()| run(cli)).unwrap_or_else(|error| {
        logging::report_error(&error);
        Exit::Usage
    });
    log.flush();
    // Other threads are not joined, because one may be blocked on a terminal or a pipe forever.
    std::process::exit(exit as i32)
}

fn export_lineage(cli: &Cli) -> anyhow::Result<()> {
    sys::export(mcp_wire::protocol::GATEWAYS_VARIABLE, &serve::lineage::with_this_gateway(&cli.sources)?);
    Ok(())
}

fn run(cli: Cli) -> anyhow::Result<Exit> {
    // One thread: the host's work is I/O, and hops between threads would cost more than it does.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let app = App::new(cli.sources)?;
        let outcome = dispatch(&app, cli.command).await;
        app.shut_down().await;
        outcome
    });
    runtime.shutdown_background();
    outcome
}

async fn dispatch(app: &App, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Tools(options) => app.interruptible(commands::tools::run(app, options)).await,
        Command::Call(options) => app.interruptible(commands::call::run(app, options)).await,
        Command::Status(options) => app.interruptible(commands::status::run(app, options)).await,
        Command::Config => app.interruptible(commands::config::dump(app)).await,
        Command::Reload(options) => app.interruptible(commands::reload::run(app, options)).await,
        Command::Serve(options) => serve::run(app, options).await,
        Command::Import(options) => app.interruptible(commands::import::run(app, options)).await,
        Command::Add(options) => app.interruptible(commands::add::run(app, options)).await,
        Command::Login(options) => app.interruptible(commands::login::login(app, options)).await,
        Command::Logout(options) => app.interruptible(commands::login::logout(app, options)).await,
        Command::Chat(options) => commands::chat::run(app, options).await,
        Command::Schema => app.interruptible(commands::config::schema(app)).await,
        Command::Completions { shell } => app.interruptible(cli::print_completions(app, shell)).await,
    }
}
