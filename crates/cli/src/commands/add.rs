//! `add`: adds one server to the config.

mod sandbox;

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, bail, ensure};
use cordis_agents::{Piece, Server, Template, Transport, valid_name, with_variables};
use cordis_os::files::find_executable;

use super::import::write::{Target, add_to_config, report, shell_quoted};
use crate::app::App;
use crate::exit::Exit;
use crate::sources::Trust;

#[derive(clap::Args)]
#[command(
    override_usage = "cordis-mcp add [OPTIONS] <NAME> -- <COMMAND>...\n       cordis-mcp add [OPTIONS] <NAME> <URL>"
)]
pub struct Options {
    /// Names the server's tools: mcp__NAME__tool
    name: String,
    /// The address of a remote server
    url: Option<String>,
    /// The program of a local server, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// Give the program a variable; a NAME alone passes on yours. May be repeated
    #[arg(short, long, value_name = "NAME[=VALUE]", conflicts_with = "url")]
    env: Vec<String>,
    /// The program's working directory
    #[arg(long, value_name = "DIR", conflicts_with = "url")]
    cwd: Option<PathBuf>,
    /// Send a header, such as 'Authorization: Bearer ${TOKEN}'. May be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// [default: streamable-http, and sse if the server turns that down]
    #[arg(long, value_parser = ["streamable-http", "http", "sse"], conflicts_with = "command")]
    transport: Option<String>,
    #[command(flatten)]
    sandbox: sandbox::Options,
}

pub async fn run(app: &App, options: Options) -> anyhow::Result<Exit> {
    let name = valid_name(&options.name);
    ensure!(name == options.name, "a name is 1 to 32 of the characters A-Z, a-z, 0-9, _ and -; try {name}");
    let mut server = Server::new(name);
    match (&options.url, &options.command[..]) {
        (None, [program, args @ ..]) => local(&mut server, program, args, &options)?,
        (Some(url), []) if url.contains("://") || url.starts_with("${") => remote(&mut server, url, &options)?,
        _ => bail!("give either an http:// or https:// URL, or `--` and then a command"),
    }
    let mut words = options.url.iter().chain(&options.command).chain(&options.env).chain(&options.header);
    server.expand_templates = words.any(|word| word.contains(cordis_secrets::references::OPENING));
    let allowed = options.sandbox.apply(&mut server, &options.command, options.cwd.as_deref(), &app.environment)?;
    server.check_address().with_context(|| format!("cannot add {}", options.name))?;
    let target = if app.runs_project_rows() {
        Target::in_project(app.project())?
    } else {
        Target::usual(app, Trust::ThisFolder)?
    };
    let update = add_to_config(app, target, vec![server]).await?;
    ensure!(
        update.written.skipped.is_empty(),
        "{} already has a server named {}; edit that row, or choose another name",
        shell_quoted(&update.target.config),
        options.name
    );
    if let Some(program) = options.command.first().filter(|program| !program.contains(['/', '$'])) {
        let search_path = app.environment.var("PATH").unwrap_or_default();
        if find_executable(program, search_path, app.environment.folder()).is_none() {
            tracing::warn!("{program} is not on your PATH, so the server cannot start yet");
        }
    }
    app.finish_with(allowed + &report(app, &[update])).await?;
    Ok(Exit::Done)
}

fn local(server: &mut Server, program: &str, args: &[String], options: &Options) -> anyhow::Result<()> {
    server.address = Template::literal(program);
    server.args = args.iter().map(|arg| Template::literal(arg)).collect();
    for variable in &options.env {
        match variable.split_once('=') {
            Some((name, value)) => server.set_variable(name.into(), with_variables(value))?,
            None => server.set_variable(variable.clone(), Piece::variable(variable.clone()).into())?,
        }
    }
    let cwd = match &options.cwd {
        Some(named) => absolute(named)?,
        // The host may be started anywhere, and `./server` or `node server.js` must still work.
        None if refers_to_current_folder(program, args, &options.env) => absolute(".")?,
        None => return Ok(()),
    };
    server.cwd = Some(Template::literal(&cwd.to_string_lossy()));
    Ok(())
}

fn refers_to_current_folder(program: &str, args: &[String], variables: &[String]) -> bool {
    let exists_here = |word: &str| Path::new(word).is_relative() && Path::new(word).exists();
    let starts_with_dot = |word: &str| word.starts_with("./") || word.starts_with("../");
    let is_python_module = |pair: &[String]| pair[0] == "-m" && exists_here(&(pair[1].replace('.', "/") + ".py"));
    let mut values = args.iter().chain(variables).filter_map(|word| Some(word.split_once('=')?.1));
    (program.contains('/') && exists_here(program))
        || args.iter().any(|arg| exists_here(arg) || starts_with_dot(arg))
        || values.any(|value| starts_with_dot(value) || (value.contains('.') && exists_here(value)))
        || args.windows(2).any(is_python_module)
}

fn remote(server: &mut Server, url: &str, options: &Options) -> anyhow::Result<()> {
    server.address = with_variables(url);
    if let Some(literal) = server.address.as_literal() {
        url::Url::parse(literal).context("the URL is not valid")?;
    }
    server.transport = match options.transport.as_deref() {
        Some("sse") => Transport::Sse,
        Some(_) => Transport::StreamableHttp,
        None => Transport::HttpOrSse,
    };
    for header in &options.header {
        let (name, value) = header.split_once(':').context("a header is written 'Name: value'")?;
        server.set_header(name.trim().into(), with_variables(value.trim()))?;
    }
    Ok(())
}
