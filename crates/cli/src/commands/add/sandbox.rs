//! The `sandbox` of a row that `add` writes.

use std::path::{Path, PathBuf, absolute};

use anyhow::{Context, ensure};
use cordis_agents::{Sandbox, Server, Template};
use cordis_os::Environment;

use crate::commands::import::write::shell_quoted;

/// The programs that download a server and run it, each with the variables that say where it keeps what it downloads.
const LAUNCHERS: [(&str, &[&str]); 2] =
    [("npx", &["npm_config_cache"]), ("uvx", &["UV_CACHE_DIR", "UV_TOOL_DIR", "UV_PYTHON_INSTALL_DIR"])];

#[derive(clap::Args)]
#[group(id = "sandbox_options", multiple = true, conflicts_with = "url")]
#[command(next_help_heading = "Sandbox")]
pub struct Options {
    /// Keep the program from your files, the network and other processes, but for what you allow
    #[arg(long)]
    sandbox: bool,
    /// Let it read a file or folder. May be repeated
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    read: Vec<PathBuf>,
    /// Let it read and change a file or folder. May be repeated
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    write: Vec<PathBuf>,
    /// Let it use the network. npx and uvx always may, as they download the server
    #[arg(long, requires = "sandbox")]
    network: bool,
}

impl Options {
    /// Gives the server its sandbox, if one was asked for. Returns the lines that tell the user what it allows.
    pub fn apply(
        &self,
        server: &mut Server,
        command: &[String],
        cwd: Option<&Path>,
        environment: &Environment,
    ) -> anyhow::Result<String> {
        let (true, [program, args @ ..]) = (self.sandbox, command) else { return Ok(String::new()) };
        let mut read = existing(&self.read)?;
        let mut write = existing(&self.write)?;
        let launcher = LAUNCHERS.iter().find(|(name, _)| Path::new(program).ends_with(name));
        if let Some((_, variables)) = launcher {
            // The usual cache must not be writable, since programs outside the sandbox run what lies in it.
            let folder = new_download_folder(&server.name, environment)?;
            for variable in *variables {
                if server.env.iter().all(|(name, _)| name != variable) {
                    server.set_variable(variable.to_string(), as_text(&folder.join(variable.to_lowercase())))?;
                }
            }
            // With a final slash, the folder is made whenever it is missing.
            write.push(folder.join(""));
        } else if let Some(script) = script_in(args, cwd.unwrap_or(Path::new("."))) {
            read.push(absolute(script)?);
        }
        let network = self.network || launcher.is_some();

        let list = |paths: &[PathBuf]| match paths {
            [] => "nothing".into(),
            _ => paths.iter().map(|path| shell_quoted(path)).collect::<Vec<_>>().join(" "),
        };
        let summary = format!(
            "Besides the system's folders and the program's installation, the sandbox allows:\n  \
             read:     {}\n  write:    {}\n  network:  {}\n",
            list(&read),
            list(&write),
            if network { "yes" } else { "no" }
        );
        let as_texts = |paths: &[PathBuf]| paths.iter().map(|path| as_text(path)).collect();
        server.sandbox = Some(Sandbox { read: as_texts(&read), write: as_texts(&write), network });
        Ok(summary)
    }
}

fn existing(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let check = |path: &PathBuf| {
        ensure!(path.exists(), "{} does not exist; create it first", shell_quoted(path));
        Ok(absolute(path)?)
    };
    paths.iter().map(check).collect()
}

/// The script of a command such as `node server.js`, which is its first argument that is no option.
fn script_in(args: &[String], cwd: &Path) -> Option<PathBuf> {
    let first = args.iter().find(|arg| !arg.starts_with('-'))?;
    Some(cwd.join(first)).filter(|file| file.is_file())
}

/// Its name is partly random, so that two servers of the same name, in different configs, never share one.
fn new_download_folder(server: &str, environment: &Environment) -> anyhow::Result<PathBuf> {
    let data = environment.data_folder().context("there is no home folder; set HOME or XDG_DATA_HOME")?;
    Ok(data.join("sandboxes").join(format!("{server}-{:08x}", getrandom::u32()?)))
}

fn as_text(path: &Path) -> Template {
    Template::literal(&path.to_string_lossy())
}
