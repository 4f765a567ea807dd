//! The `cordis-mcp` command: its arguments, its terminal output and its control socket.
//!
//! It is a crate of its own so that the release profile can optimise it for size, and the rest of the executable for
//! speed.

mod app;
mod bundled;
mod call_record;
mod cli;
mod commands;
mod control;
mod exit;
mod help;
mod logging;
mod paths;
mod schema;
mod sources;
mod terminal;

use std::time::{Duration, Instant};

use cordis_config::Change;
use cordis_host::Builder;
use cordis_os::this_process;

use crate::app::App;
use crate::cli::{Cli, Command};
use crate::exit::Exit;

/// Five for each of a few thousand servers; and low enough for children that close every possible descriptor.
const WANTED_DESCRIPTORS: u64 = 16_384;
/// How long the exit waits for a slow disk to take the last calls and log lines.
const DISK_FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs the command that the process's arguments name, and exits. `new_builder` makes the hosts that it starts.
///
/// # Safety
///
/// This must be the first thing that the process does, because it changes the environment and closes descriptors.
#[allow(unsafe_code)]
pub unsafe fn run_process(new_builder: fn() -> Builder) -> ! {
    bundled::install(new_builder);
    this_process::raise_descriptor_limit(WANTED_DESCRIPTORS);
    // SAFETY: no other thread exists yet, and no variable has been read.
    unsafe {
        this_process::hide_inherited_descriptors();
        this_process::hide_environment();
    }
    this_process::run_and_reap_orphans(run_command)
}

#[allow(unsafe_code)]
fn run_command() -> ! {
    let cli = cli::parse();
    let is_gateway = matches!(cli.command, Command::Serve(_));
    if !matches!(&cli.command, Command::Serve(options) if options.is_for_http()) {
        this_process::use_one_heap();
    }
    let is_background_host = matches!(cli.command, Command::BackgroundHost(_));
    if is_background_host {
        // SAFETY: nothing has been opened yet.
        unsafe { this_process::close_inherited_descriptors() };
    } else {
        // A background host sets up its log itself, once it has its row.
        logging::install(cli.verbose, is_gateway);
    }
    let exit = run(cli).unwrap_or_else(|error| {
        logging::report_error(&error);
        Exit::Usage
    });
    let deadline = Instant::now() + DISK_FLUSH_TIMEOUT;
    call_record::finish(deadline);
    logging::flush(deadline);
    // Other threads are not joined, because one may be blocked on a terminal or a pipe forever.
    std::process::exit(exit as i32)
}

fn run(cli: Cli) -> anyhow::Result<Exit> {
    // One thread: the host's work is I/O, and hops between threads would cost more than it does.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let app = App::new(cli.sources, cli.command.is_one_shot())?;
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
        Command::Prompts(options) => app.interruptible(commands::prompts::run(app, options)).await,
        Command::Resources(options) => app.interruptible(commands::resources::run(app, options)).await,
        Command::Status(options) => app.interruptible(commands::status::run(app, options)).await,
        Command::Calls(options) => app.interruptible(commands::calls::run(app, options)).await,
        Command::Logs(options) => app.interruptible(commands::logs::run(app, options)).await,
        Command::Config => app.interruptible(commands::config::dump(app)).await,
        Command::Reload(options) => app.interruptible(commands::reload::run(app, options)).await,
        Command::Stop(options) => app.interruptible(commands::stop::run(app, options)).await,
        Command::BackgroundHost(options) => commands::background::run(app, options).await,
        Command::Serve(options) => commands::serve::run(app, options).await,
        Command::Token(options) => app.interruptible(commands::token::run(app, options)).await,
        Command::Connect(options) => app.interruptible(commands::connect::run(app, options)).await,
        Command::Disconnect(options) => app.interruptible(commands::disconnect::run(app, options)).await,
        Command::Doctor(options) => app.interruptible(commands::doctor::run(app, options)).await,
        Command::Import(options) => app.interruptible(commands::import::run(app, options)).await,
        Command::Add(options) => app.interruptible(commands::add::run(app, options)).await,
        Command::Disable(options) => app.interruptible(commands::edit::run(app, options, Change::Disable)).await,
        Command::Enable(options) => app.interruptible(commands::edit::run(app, options, Change::Enable)).await,
        Command::Remove(options) => app.interruptible(commands::edit::run(app, options, Change::Remove)).await,
        Command::Secret(options) => app.interruptible(commands::secret::run(app, options)).await,
        Command::Trust(options) => app.interruptible(commands::trust::run(app, options)).await,
        Command::Pin(options) => app.interruptible(commands::pin::pin(app, options)).await,
        Command::Unpin(options) => app.interruptible(commands::pin::unpin(app, options)).await,
        Command::Login(options) => app.interruptible(commands::login::login(app, options)).await,
        Command::Logout(options) => app.interruptible(commands::login::logout(app, options)).await,
        Command::Chat(options) => commands::chat::run(app, options).await,
        Command::Schema => app.interruptible(commands::config::schema(app)).await,
        Command::Completions { shell } => app.interruptible(cli::print_completions(app, shell)).await,
    }
}
