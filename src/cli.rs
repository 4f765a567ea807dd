//! The command line.

use std::path::PathBuf;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::app::App;
use crate::commands;
use crate::exit::Exit;
use crate::sources::Sources;

/// Keeps MCP servers running, and offers their tools to the shell and to any agent.
#[derive(Parser)]
#[command(name = "cordis-mcp", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(flatten)]
    pub sources: Sources,
    /// Log more; twice for everything. RUST_LOG overrides this
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    #[command(subcommand)]
    pub command: Command,
}

const EXIT_STATUS: &str = "Exit status: 0 done; 1 the call failed, or a row is not ready; 2 bad usage, bad config or unknown tool; 130 interrupted.";

#[derive(Subcommand)]
pub enum Command {
    /// List all tools, or show one tool's parameters
    Tools(commands::tools::Options),
    /// Call a tool
    Call(commands::call::Options),
    /// List all prompts, or print one
    Prompts(commands::prompts::Options),
    /// List all resources and templates, or print one resource
    Resources(commands::resources::Options),
    /// Show each row's state
    Status(commands::status::Options),
    /// Show the record of tool calls, or a summary of what is used and what it costs
    Calls(commands::calls::Options),
    /// Show what servers have written to standard error, and their starts and exits
    Logs(commands::logs::Options),
    /// Print the composed rows as YAML, without starting them
    Config,
    /// Stay up, follow edits, and offer one server, or all as one, to an agent
    Serve(commands::serve::Options),
    /// Add, remove or list named tokens for `serve --http`, each with a view of its own
    Token(commands::token::Options),
    /// Restart a row in the running hosts of this config
    Reload(commands::reload::Options),
    /// End your shared servers, in any folder
    Stop(commands::stop::Options),
    /// Move your agents' servers into rows, and point the agents at them
    Connect(commands::connect::Options),
    /// Give your agents their original entries back
    Disconnect(commands::disconnect::Options),
    /// Check the config, the servers, the secrets and the connected agents
    Doctor(commands::doctor::Options),
    /// Make rows from another client's config, or list the configs that are there
    Import(commands::import::Options),
    /// Add a server to the config
    Add(commands::add::Options),
    /// Turn a row off, and keep it in the config
    #[command(after_help = "Example:\n  cordis-mcp disable github")]
    Disable(commands::edit::Options),
    /// Turn a row on again
    #[command(after_help = "Example:\n  cordis-mcp enable github")]
    Enable(commands::edit::Options),
    /// Delete a row from the config
    #[command(after_help = "Example:\n  cordis-mcp remove github")]
    Remove(commands::edit::Options),
    /// Store, list or remove the secrets that rows read with ${credential:NAME}
    Secret(commands::secret::Options),
    /// Approve a project's cordis.yml as it is now, so that its rows run beside yours
    Trust(commands::trust::Options),
    /// Store what servers tell a model now in cordis.lock, and keep later changes from the model
    Pin(commands::pin::PinOptions),
    /// Let a server's changes reach the model again
    Unpin(commands::pin::UnpinOptions),
    /// Log in to a server with OAuth
    Login(commands::login::LoginOptions),
    /// Forget a server's login
    Logout(commands::login::LogoutOptions),
    /// Talk to a model that can use the tools
    Chat(commands::chat::Options),
    /// Print the JSON Schema of cordis.yml, for editors
    Schema,
    /// Print a completion script
    Completions {
        /// The shell to complete for
        shell: Shell,
    },
    /// Run one shared server, whose row comes on standard input
    #[command(name = cordis_sharing::SUBCOMMAND, hide = true)]
    BackgroundHost(commands::background::Options),
}

impl Command {
    /// Whether it ends by itself after one piece of work.
    pub fn is_one_shot(&self) -> bool {
        match self {
            Self::Serve(_) | Self::Chat(_) | Self::BackgroundHost(_) => false,
            Self::Status(options) => !options.watch,
            _ => true,
        }
    }
}

/// Gives each subcommand a `--patch` of its own. As a global option it would keep only the values on one side of the
/// subcommand's name, but the overlays on both sides must add up.
fn definition() -> clap::Command {
    let root = Cli::command();
    let patch = root.get_arguments().find(|argument| argument.get_id() == PATCHES).cloned();
    root.mut_subcommands(|command| command.args(patch.clone()))
}

const PATCHES: &str = "patches";

/// Reads the process's arguments, or exits with the usage.
pub fn parse() -> Cli {
    let matches = definition().get_matches();
    let mut cli = <Cli as clap::FromArgMatches>::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let after_command = matches.subcommand().and_then(|(_, matches)| matches.get_many::<PathBuf>(PATCHES));
    cli.sources.patches.extend(after_command.into_iter().flatten().cloned());
    cli
}

pub async fn print_completions(app: &App, shell: Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), "cordis-mcp", &mut script);
    app.finish_with(String::from_utf8(script)?).await?;
    Ok(Exit::Done)
}
