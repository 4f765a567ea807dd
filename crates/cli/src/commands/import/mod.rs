//! `import`: makes rows from another client's config, or lists the configs that there are.

pub mod write;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cordis_agents::{CLIENTS, Client, Discovered, Import, Server, discover, import_file, replace_secrets};
use cordis_host::config::{Value, to_yaml};

use self::write::{Target, Update, add_to_config, report, shell_quoted};
use crate::app::App;
use crate::exit::Exit;
use crate::sources::Trust;
use crate::terminal::table;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp import ~/.cursor/mcp.json --write")]
pub struct Options {
    /// A config of another client (--from lists them); - for standard input
    file: Option<PathBuf>,
    /// Append the rows to your config, or a project's servers to its cordis.yml, instead of printing them
    #[arg(long, requires = "file")]
    write: bool,
    /// The client whose rules apply [default: recognized from the file]
    #[arg(long, value_name = "CLIENT", requires = "file", value_parser = client_parser())]
    from: Option<&'static dyn Client>,
    /// The project that the servers are for [default: the one that holds the file, else the current folder]
    #[arg(long, value_name = "DIR", requires = "file")]
    project: Option<PathBuf>,
}

fn client_parser() -> impl TypedValueParser<Value = &'static dyn Client> {
    let client_with = |id: String| *CLIENTS.iter().find(|client| client.id() == id).expect("clap has checked the id");
    PossibleValuesParser::new(CLIENTS.iter().map(|client| client.id())).map(client_with)
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let Some(file) = options.file else {
        app.finish_with(listing(discover(&app.environment))).await?;
        return Ok(Exit::Done);
    };
    let source = if file.as_os_str() == "-" { "/dev/stdin".into() } else { file.clone() };
    let environment = app.environment.clone();
    // This runs on a thread, because the file may be a pipe that Ctrl-C must not wait for.
    let read = move || import_file(&source, options.from, options.project.as_deref(), &environment);
    let import =
        tokio::task::spawn_blocking(read).await?.with_context(|| format!("cannot import {}", file.display()))?;
    for warning in warnings(&import) {
        tracing::warn!("{warning}");
    }
    let client = import.client.name();
    let has_found_entries = !import.refused.is_empty() || !import.notes.is_empty();
    let advice = if has_found_entries { "" } else { "; if it is another client's, say so with --from" };
    ensure!(
        !import.servers.is_empty(),
        "{} has no server to import, read as a config of {client}{advice}",
        file.display()
    );
    let result = if options.write {
        let updates = write_servers(app, import.servers, import.replaced_in_project).await?;
        format!("Read {} as a config of {client}.\n{}", shell_quoted(&file), report(app, &updates))
    } else {
        format!("# Imported from {client}\n{}", rows_without_secrets(import.servers))
    };
    app.finish_with(result).await?;
    Ok(if import.refused.is_empty() { Exit::Done } else { Exit::Failed })
}

/// Writes the user's servers, and then those of the project, to their own configs, unless one is named for all.
async fn write_servers(
    app: &App,
    servers: Vec<Server>,
    replaced_in_project: Vec<Server>,
) -> anyhow::Result<Vec<Update>> {
    let project = servers.iter().find_map(|server| server.project.clone());
    let Some(project) = project.filter(|_| app.sources.config.is_none()) else {
        return Ok(vec![add_to_config(app, Target::usual(app, Trust::ThisFolder)?, servers).await?]);
    };
    let projects_target = Target::in_project(&project)?;
    let (projects, mut users): (Vec<_>, Vec<_>) = servers.into_iter().partition(|server| server.project.is_some());
    users.extend(replaced_in_project);
    let mut updates = Vec::new();
    if !users.is_empty() {
        updates.push(add_to_config(app, Target::usual(app, Trust::OnlyNamed)?, users).await?);
    }
    updates.push(add_to_config(app, projects_target, projects).await?);
    Ok(updates)
}

fn warnings(import: &Import) -> Vec<String> {
    let refusals = import.refused.iter().map(|(name, error)| format!("{name}: not imported: {error}"));
    import.notes.iter().cloned().chain(refusals).collect()
}

fn rows_without_secrets(mut servers: Vec<Server>) -> String {
    replace_secrets(&mut servers);
    servers.iter().for_each(Server::log_notes);
    to_yaml(&Value::List(servers.iter().map(|server| server.to_row(&server.name)).collect()).into())
}

fn listing(files: Vec<Discovered>) -> String {
    let mut rows = Vec::new();
    for Discovered { client, file, import } in files {
        let servers = match import {
            Ok(import) if import.servers.is_empty() => warnings(&import),
            Ok(import) => import.servers.into_iter().map(|server| server.name).collect(),
            Err(error) => vec![format!("unreadable: {error}")],
        };
        if !servers.is_empty() {
            rows.push([client.name().into(), shell_quoted(&file), servers.join(", ")]);
        }
    }
    if rows.is_empty() {
        return "No other client has servers in its usual places. Name a file, or use `cordis-mcp add`.\n".into();
    }
    table(["CLIENT", "FILE", "SERVERS"], rows) + "\nTo take over a file's servers: cordis-mcp import FILE --write\n"
}
