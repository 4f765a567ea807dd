//! The command line.

use std::path::PathBuf;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::app::App;
use crate::exit::Exit;
use crate::sources::Sources;
use crate::{commands, help};

/// Starts, supervises and guards the MCP servers of your agents.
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

const EXIT_STATUS: &str = "To begin, run `cordis-mcp connect`. `cordis-mcp COMMAND --help` shows a command's options, with an example.
Exit status: 0 done; 1 the call failed, or a row is not ready; 2 bad usage, bad config or unknown tool; 130 interrupted.";

#[derive(Subcommand)]
pub enum Command {
    /// List all tools, or show one tool's parameters
    Tools(commands::tools::Options),
    /// Call a tool
    #[command(after_help = "Example:\n  cordis-mcp call files.read_text_file path=notes.txt")]
    Call(commands::call::Options),
    /// List all prompts, or print one
    #[command(after_help = "Example:\n  cordis-mcp prompts github__review_code language=rust")]
    Prompts(commands::prompts::Options),
    /// List all resources and templates, or print one resource
    #[command(after_help = "Example:\n  cordis-mcp resources file:///srv/notes/todo.txt")]
    Resources(commands::resources::Options),
    /// Show each row's state
    #[command(after_help = "Example:\n  cordis-mcp status --attach")]
    Status(commands::status::Options),
    /// Show the record of tool calls, or a summary of what is used and what it costs
    Calls(commands::calls::Options),
    /// Show what servers have written to standard error, and their starts and exits
    Logs(commands::logs::Options),
    /// Print the composed rows as YAML, without starting them
    #[command(after_help = "Example:\n  cordis-mcp config --patch memory.cordis.yml")]
    Config,
    /// Stay up, follow edits, and offer one server, or all as one, to an agent
    Serve(commands::serve::Options),
    /// Add, remove or list named tokens for `serve --http`, each with a view of its own
    Token(commands::token::Options),
    /// Restart a row in the running hosts of this config
    #[command(after_help = "Example:\n  cordis-mcp reload github")]
    Reload(commands::reload::Options),
    /// End your shared servers, in any folder
    #[command(after_help = "Example:\n  cordis-mcp stop browser")]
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
    #[command(
        after_help = "Example:\n  cordis-mcp add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes"
    )]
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
    #[command(after_help = "Example:\n  cordis-mcp trust ~/work/shop")]
    Trust(commands::trust::Options),
    /// Store what servers tell a model now in cordis.lock, and keep later changes from the model
    Pin(commands::pin::PinOptions),
    /// Let a server's changes reach the model again
    Unpin(commands::pin::UnpinOptions),
    /// Log in to a server with OAuth
    #[command(after_help = "Example:\n  cordis-mcp login linear")]
    Login(commands::login::LoginOptions),
    /// Forget a server's login
    #[command(after_help = "Example:\n  cordis-mcp logout linear")]
    Logout(commands::login::LogoutOptions),
    /// Talk to a model that can use the tools
    Chat(commands::chat::Options),
    /// Print the JSON Schema of cordis.yml, for editors
    #[command(after_help = "Example:\n  cordis-mcp schema > cordis.schema.json")]
    Schema,
    /// Print a completion script
    #[command(
        after_help = "Example:\n  cordis-mcp completions bash > ~/.local/share/bash-completion/completions/cordis-mcp"
    )]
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
    let root = help::group_commands(Cli::command());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_lists_each_command_once_and_its_example_is_valid() {
        let help = definition().render_help().to_string();
        for command in definition().get_subcommands().filter(|command| !command.is_hide_set()) {
            let name = command.get_name();
            assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
            let after_help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let example = after_help.lines().map(str::trim).find(|line| line.starts_with("cordis-mcp "));
            let words = shlex::split(example.unwrap_or_else(|| panic!("{name} has no example"))).unwrap();
            let own_words = words.into_iter().take_while(|word| word != ">" && word != "&&");
            assert_eq!(definition().try_get_matches_from(own_words).unwrap().subcommand_name(), Some(name));
        }
    }
}
