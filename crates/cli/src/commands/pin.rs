//! `pin` and `unpin`: keep `cordis.lock`, and show how servers differ from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use cordis_agents::LockedFile;
use cordis_gateway::Catalogs;
use cordis_host::text::safe_line;
use cordis_host::{Focus, Host, RowState, RowStatus};
use cordis_pins::{Lock, Pins, differences};
use futures_util::future::join_all;

use crate::app::App;
use crate::exit::Exit;
use crate::logging;
use crate::sources::Trust;
use crate::terminal::Activity;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp pin github && cordis-mcp pin --check")]
pub struct PinOptions {
    /// Only this server [default: all; with --check, all that are pinned]
    name: Option<String>,
    /// Change nothing: show how the servers differ from their pins, and exit 1 if they do
    #[arg(long)]
    check: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordis-mcp unpin github")]
pub struct UnpinOptions {
    /// The server
    name: String,
}

/// What servers say now, by their lock files and then by their names.
type Present = BTreeMap<PathBuf, BTreeMap<String, Pins>>;

pub async fn pin(app: &App, PinOptions { name, check }: PinOptions) -> anyhow::Result<Exit> {
    let focus = match &name {
        Some(name) => Focus::Row(name.clone()),
        None if check => Focus::Pinned,
        None => Focus::Everything,
    };
    // A server may list more to a client that can do more, so it is shown all that an agent could declare.
    let builder = app.builder(Trust::ThisFolder).client(cordis_gateway::shared_client());
    let host = app.start(Catalogs::Store.apply(builder).ignore_pins().focus(focus))?;
    let mut rows = match &name {
        Some(name) => vec![host.row(name)?],
        None => host.status(),
    };
    let locks = read_locks(host, &rows)?;
    let is_pinned = |row: &RowStatus| {
        host.lock_file(&row.id).is_some_and(|file| locks[&file].servers.contains_key(row.public_name()))
    };
    if name.is_none() {
        warn_of_unused_pins(&locks, &rows);
    }
    rows.retain(|row| (name.is_some() || row.state != RowState::Disabled) && (!check || is_pinned(row)));

    let (present, has_all) = ask(host, &rows).await;
    let mut report = String::new();
    let mut is_as_pinned = true;
    for (file, servers) in present {
        if check {
            for (name, pins) in &servers {
                is_as_pinned &= show_differences(name, &locks[&file].servers[name], pins, &mut report);
            }
        } else {
            report += &edit(file, |lock| accept(servers, lock)).await?;
        }
    }
    if let Some(name) = name.as_ref().filter(|_| rows.is_empty()) {
        let _ = writeln!(report, "{} is not pinned.", safe_line(name));
    } else if rows.is_empty() {
        report += if check { "Nothing is pinned here.\n" } else { "There is no server to pin.\n" };
    } else if !is_as_pinned {
        report += "\nIf you trust these changes, accept them with `cordis-mcp pin NAME`.\n";
    }
    app.finish_with(report).await?;
    Ok(if has_all && is_as_pinned { Exit::Done } else { Exit::Failed })
}

pub async fn unpin(app: &App, UnpinOptions { name }: UnpinOptions) -> anyhow::Result<Exit> {
    let host = app.start(app.builder(Trust::ThisFolder).focus(Focus::Nothing))?;
    // The pins of a row that has left the config can be removed too.
    let row = host.row(&name);
    let (name, rows) = match &row {
        Ok(row) => (row.public_name().to_owned(), vec![row.clone()]),
        Err(_) => (name, host.status()),
    };
    let report = match read_locks(host, &rows)?.into_iter().find(|(_, lock)| lock.servers.contains_key(&name)) {
        Some((file, _)) => {
            let remove = move |lock: &mut Lock| {
                lock.servers.remove(&name);
                format!("{} is no longer pinned.\n", safe_line(&name))
            };
            edit(file, remove).await?
        }
        None => format!("{} was not pinned.\n", safe_line(row?.public_name())),
    };
    app.finish_with(report).await?;
    Ok(Exit::Done)
}

fn read_locks(host: &Host, rows: &[RowStatus]) -> anyhow::Result<BTreeMap<PathBuf, Lock>> {
    let files: BTreeSet<_> = rows.iter().filter_map(|row| host.lock_file(&row.id)).collect();
    files.into_iter().map(|file| Ok((file.clone(), cordis_host::read_lock(&file)?))).collect()
}

/// Pins go by name, so a row that has been renamed has lost them.
fn warn_of_unused_pins(locks: &BTreeMap<PathBuf, Lock>, rows: &[RowStatus]) {
    let pinned = locks.values().flat_map(|lock| lock.servers.keys());
    for name in pinned.filter(|name| !rows.iter().any(|row| row.public_name() == name.as_str())) {
        let name = safe_line(name);
        tracing::warn!(
            "the pins of {name} belong to no enabled row; if you have renamed it, pin it under its new name, and then \
             run `cordis-mcp unpin {name}`"
        );
    }
}

/// Reports each row that cannot be asked. The second value is false if there was one.
async fn ask(host: &Host, rows: &[RowStatus]) -> (Present, bool) {
    let activity = Activity::new("asking the servers");
    let answers = join_all(rows.iter().map(|row| host.present_definitions(row.public_name()))).await;
    drop(activity);
    let mut present = Present::new();
    let mut has_all = true;
    for (row, answer) in rows.iter().zip(answers) {
        let file = host.lock_file(&row.id).context("there is no config file to keep its pins beside");
        match answer.map_err(anyhow::Error::from).and_then(|pins| Ok((file?, pins))) {
            Ok((file, pins)) => _ = present.entry(file).or_default().insert(row.public_name().into(), pins),
            Err(error) => {
                logging::report_error(&format!("cannot read the definitions of {}: {error}", row.public_name()));
                has_all = false;
            }
        }
    }
    (present, has_all)
}

/// Returns whether there are none.
fn show_differences(name: &str, pinned: &Pins, present: &Pins, report: &mut String) -> bool {
    let name = safe_line(name);
    let differences = differences(pinned, present);
    if differences.is_empty() {
        let _ = writeln!(report, "{name} is as it was pinned.");
    }
    for difference in &differences {
        let _ = writeln!(report, "{name}: {difference}");
        report.extend(difference.lines().iter().flat_map(|line| ["    ", line, "\n"]));
    }
    differences.is_empty()
}

/// Pins the servers, and reports what that has accepted.
fn accept(servers: BTreeMap<String, Pins>, lock: &mut Lock) -> String {
    let mut report = String::new();
    for (name, mut pins) in servers {
        let mut is_unchanged = false;
        if let Some(earlier) = lock.servers.get(&name) {
            is_unchanged = show_differences(&name, earlier, &pins, &mut report);
            pins.keep_spelling_of(earlier);
        }
        if !is_unchanged {
            let (tools, prompts) = (pins.tools.len(), pins.prompts.len());
            let _ = writeln!(report, "Pinned {}. Tools: {tools}. Prompts: {prompts}.", safe_line(&name));
        }
        lock.servers.insert(name, pins);
    }
    report
}

/// Changes a lock file while no other command does, and returns the report of `change`. It runs on a thread, so that
/// Ctrl-C ends the wait for another writer.
async fn edit(path: PathBuf, change: impl FnOnce(&mut Lock) -> String + Send + 'static) -> anyhow::Result<String> {
    let shown = path.display().to_string();
    let edit = move || {
        let file = LockedFile::open(&path)?;
        let earlier = cordis_host::read_lock(&path)?;
        let mut lock = earlier.clone();
        let mut report = change(&mut lock);
        if lock != earlier {
            write(&file, &lock)?;
            let _ = writeln!(report, "Wrote {}", safe_line(&path.to_string_lossy()));
        }
        anyhow::Ok(report)
    };
    tokio::task::spawn_blocking(edit).await?.with_context(|| format!("cannot change {shown}"))
}

fn write(file: &LockedFile, lock: &Lock) -> anyhow::Result<()> {
    let bytes = file.encode(&lock.to_text());
    if let Err(error) = cordis_config::decode_text(&bytes) {
        bail!("it could not be read again, because {error}; pin fewer servers, or narrow them with includeTools");
    }
    Ok(file.replace(&bytes)?)
}
