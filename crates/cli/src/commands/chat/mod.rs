//! `chat`: a conversation with an OpenAI-compatible endpoint, whose model can use the tools.

mod approval;
mod frontend;
mod input;

use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::pin::pin;

use anyhow::anyhow;
use clap::Args;
use cordis_chat::{Conversation, Endpoint, EndpointError, KEY_HELP, Settings, TurnError};
use cordis_gateway::{Catalogs, Gateway};
use cordis_host::{AttachmentStore, Route};
use cordis_os::this_process::FILE_TOO_LARGE_SIGNAL;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use self::approval::Approvals;
use self::frontend::{TerminalFrontend, note};
use self::input::{Entry, Input};
use crate::app::App;
use crate::exit::Exit;
use crate::sources::Trust;
use crate::terminal::Activity;
use crate::{control, logging, paths};

const HELP: &str = "/new starts a fresh session, /exit or Ctrl-D leaves, and Ctrl-C cancels a turn.";

#[derive(Args)]
#[command(after_help = format!("{KEY_HELP}\n\nExample:\n  cordis-mcp chat --base-url http://localhost:8080/v1 --model NAME"))]
pub struct Options {
    /// The endpoint, such as http://localhost:11434/v1 [env: CORDIS_MCP_BASE_URL, OPENAI_BASE_URL]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's name at that endpoint [env: CORDIS_MCP_MODEL, OPENAI_MODEL]
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Send this one prompt, instead of each line of standard input; - sends all of that as one
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Run the tools whose names match without asking; may be repeated
    #[arg(long, value_name = "GLOB")]
    allow: Vec<String>,
    /// Add this to the system prompt; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instructions: Vec<String>,
    /// Declare that the model takes images, so that it is shown those in results
    #[arg(long, alias = "vision")]
    images: bool,
    /// How often the model is asked in one turn, at most
    #[arg(long, value_name = "N", default_value = "20")]
    max_rounds: NonZeroUsize,
    /// Cut a longer result for the model, and keep the whole in a file
    #[arg(long, value_name = "N", default_value = "32768")]
    max_result_bytes: NonZeroUsize,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let endpoint = Endpoint::new(options.base_url, options.model, &app.environment).map_err(|error| match error {
        EndpointError::NoUrl => anyhow!("{error}; give --base-url, or set OPENAI_BASE_URL"),
        EndpointError::NoModel => anyhow!("{error}; give --model, or set OPENAI_MODEL"),
        _ => error.into(),
    })?;
    let mut input = Input::new(options.prompt)?;
    let state = paths::state()?;
    // With a handler, a limit on file size makes a write fail instead of ending the process.
    let _file_too_large = signal(SignalKind::from_raw(FILE_TOO_LARGE_SIGNAL))?;
    let store = AttachmentStore::new(state.join("attachments"));
    let host = app.start(Catalogs::UseAndSleep.apply(app.builder(Trust::ThisFolder)).attachments(store).watch())?;
    let gateway = Gateway::new(host.clone());
    let _control = control::Socket::open(app, Trust::ThisFolder, None).serve(&gateway);
    let activity = Activity::new("starting the servers");
    tokio::select! {
        exit = app.signalled() => return Ok(exit),
        settled = host.settled() => settled?,
    }
    drop(activity);

    let of_servers = Some(gateway.instructions()).filter(|text| !text.is_empty());
    let of_servers =
        of_servers.map(|text| format!("# What the servers behind the tools say about using them\n\n{text}"));
    let settings = Settings {
        state_folder: state,
        instructions: of_servers.into_iter().chain(options.instructions).collect(),
        route: if options.images { Route::TextAndImages } else { Route::Text },
        max_rounds: options.max_rounds.get(),
        max_result_bytes: options.max_result_bytes.get(),
    };
    let frontend = TerminalFrontend { approvals: Approvals::new(options.allow, &host.tools()) };
    let mut conversation = Conversation::new(host.clone(), endpoint, settings, frontend);
    if input.is_interactive() {
        note(&format!("{}, with {} tools.\n{HELP}", conversation.model(), host.tools().len())).await;
    }
    converse(app, &mut conversation, &mut input).await
}

async fn converse(
    app: &App,
    conversation: &mut Conversation<TerminalFrontend>,
    input: &mut Input,
) -> anyhow::Result<Exit> {
    let mut exit = Exit::Done;
    loop {
        let entry = tokio::select! {
            biased;
            exit = app.signalled() => return Ok(exit),
            entry = input.next() => entry?,
        };
        let prompt = match entry {
            Entry::Prompt(prompt) => prompt,
            Entry::End => return Ok(exit),
            Entry::Interrupt => return Ok(Exit::Interrupted),
            Entry::Help => {
                note(HELP).await;
                continue;
            }
            Entry::New => {
                conversation.restart();
                note("A fresh session.").await;
                continue;
            }
        };
        match take_turn(app, conversation, prompt).await {
            TurnEnd::Answered => {}
            TurnEnd::Signalled(Exit::Interrupted) if input.is_interactive() => note("\nCancelled.").await,
            TurnEnd::Signalled(exit) => return Ok(exit),
            // The reader has seen enough, as `head` does.
            TurnEnd::Failed(TurnError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => return Ok(exit),
            TurnEnd::Failed(error) => {
                let is_round_limit = matches!(error, TurnError::TooManyRounds(_));
                let advice = if is_round_limit { "; --max-rounds raises the limit" } else { "" };
                logging::report_error(&format!("{error}{advice}"));
                if matches!(error, TurnError::Log(_) | TurnError::Output(_)) {
                    return Ok(Exit::Failed);
                }
                if !input.is_interactive() {
                    exit = Exit::Failed;
                }
            }
        }
    }
}

enum TurnEnd {
    Answered,
    Failed(TurnError),
    Signalled(Exit),
}

/// A signal does not drop the turn but tells it to stop, so that it leaves the history and the log complete.
async fn take_turn(app: &App, conversation: &mut Conversation<TerminalFrontend>, prompt: String) -> TurnEnd {
    let cancel = CancellationToken::new();
    let mut turn = pin!(conversation.turn(prompt, &cancel));
    tokio::select! {
        outcome = &mut turn => outcome.map_or_else(TurnEnd::Failed, |()| TurnEnd::Answered),
        exit = app.signalled() => {
            cancel.cancel();
            let _ = turn.await;
            TurnEnd::Signalled(exit)
        }
    }
}
