//! Reloads when a file changes, however an editor saves it.
//!
//! Watching files is not enough: a save by rename replaces the file that a watch would be attached to. So the folders
//! on the way to each file are watched too.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cordis_config::{ConfigError, Stamps};
use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::reloader::{Outcome, Reloader};

/// How long files must stay unchanged before they are read.
const QUIET_PERIOD: Duration = Duration::from_millis(100);
/// How soon a load or a watch that has failed for a temporary reason is tried again.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const MAX_LINKS: usize = 40;

pub(crate) async fn reload_on_changes(reloader: Arc<Reloader>) {
    let mut watcher = None;
    let mut logged = None;
    loop {
        let applied = reloader.applied();
        // Set up anew each time, as links and folders may have been replaced. The old watcher goes only once the new
        // one is there, so that there is no gap.
        let renewed = watch(&applied.files, &reloader.wake_watcher);
        if let Err(error) = &renewed {
            tracing::debug!("cannot watch the config ({error}); looking at it every {RETRY_INTERVAL:?}");
        }
        drop(std::mem::replace(&mut watcher, renewed.ok()));

        if !applied.files.have_changed() {
            let limit = if watcher.is_none() || applied.needs_retry { RETRY_INTERVAL } else { Duration::MAX };
            let is_woken = timeout(limit, reloader.wake_watcher.notified()).await.is_ok();
            if !is_woken && !applied.needs_retry {
                continue;
            }
        }
        let quiet = until_quiet(&applied.files, &reloader.wake_watcher).await;
        match reloader.reload_unless_changed(quiet).await {
            // A save that began just now may have been read half done. It gets another round.
            None => reloader.wake_watcher.notify_one(),
            // Each retry would repeat the message.
            Some(outcome) if applied.needs_retry && logged.as_ref() == Some(&outcome) => {}
            Some(outcome) => {
                log(&outcome);
                logged = Some(outcome);
            }
        }
    }
}

fn log(outcome: &Outcome) {
    let retry = |fault: &ConfigError| if fault.is_temporary() { "; trying again" } else { "" };
    match outcome {
        Ok(faults) if faults.is_empty() => tracing::info!("reloaded the config"),
        Ok(faults) => {
            for fault in faults {
                tracing::error!("{fault} (the row stays as it was{})", retry(fault));
            }
        }
        Err(fault) => tracing::error!("{fault} (all rows stay as they were{})", retry(fault)),
    }
}

/// The files as they have been for [`QUIET_PERIOD`]. They are compared too, as events may come late or not at all.
async fn until_quiet(files: &Stamps, touched: &Notify) -> Stamps {
    loop {
        let now = files.renewed();
        if timeout(QUIET_PERIOD, touched.notified()).await.is_err() && !now.have_changed() {
            return now;
        }
    }
}

fn watch(files: &Stamps, touched: &Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    loop {
        let entries = entries_of(files);
        let watcher = watch_entries(&entries, touched)?;
        // A folder that was made just before its parent was watched gives no event, and nothing in it is watched.
        if entries_of(files) == entries {
            return Ok(watcher);
        }
    }
}

fn entries_of(files: &Stamps) -> BTreeSet<PathBuf> {
    let mut entries = BTreeSet::new();
    for path in files.paths() {
        collect_entries(path, &mut entries);
    }
    entries
}

fn watch_entries(entries: &BTreeSet<PathBuf>, touched: &Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let on_the_way: BTreeSet<_> = entries.iter().flat_map(|entry| entry.ancestors()).map(Path::to_owned).collect();
    let on_event = {
        let touched = Arc::clone(touched);
        let relevant = on_the_way.clone();
        move |event: notify::Result<Event>| {
            // After an error, events may have been lost.
            let Ok(event) = event else { return touched.notify_one() };
            if event.need_rescan() || event.paths.iter().any(|path| relevant.contains(path)) {
                touched.notify_one();
            }
        }
    };
    let writes = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
    let mut watcher = RecommendedWatcher::new(on_event, writes)?;
    let folders: BTreeSet<_> = entries.iter().filter_map(|entry| entry.parent()).collect();
    for folder in &folders {
        watcher.watch(folder, RecursiveMode::NonRecursive)?;
    }
    // The rest is watched where that is allowed. A folder further up may be replaced, and a write through a hard link,
    // or from outside a container that mounts the one file, shows only on the file itself.
    for path in on_the_way.iter().filter(|path| !folders.contains(path.as_path()) && !path.is_symlink()) {
        match watcher.watch(path, RecursiveMode::NonRecursive) {
            Err(error) if is_shortage(&error) => return Err(error),
            _ => {}
        }
    }
    Ok(watcher)
}

fn is_shortage(error: &notify::Error) -> bool {
    match &error.kind {
        ErrorKind::Io(error) => cordis_os::is_resource_shortage(error),
        kind => matches!(kind, ErrorKind::MaxFilesWatch),
    }
}

/// Notes each folder entry that decides what `path` holds: the links on the way, and the file or the first thing that
/// is missing.
fn collect_entries(path: &Path, entries: &mut BTreeSet<PathBuf>) {
    let mut reached = PathBuf::new();
    let mut rest = path.to_owned();
    let mut links = 0;
    while let Some(step) = rest.components().next() {
        let mut after: PathBuf = rest.components().skip(1).collect();
        if step == Component::ParentDir {
            reached.pop();
        } else if step != Component::CurDir {
            reached.push(step);
        }
        match reached.read_link() {
            Ok(target) if links < MAX_LINKS => {
                entries.insert(reached.clone());
                reached.pop();
                after = target.join(after);
                links += 1;
            }
            _ if !reached.is_dir() => break,
            _ => {}
        }
        rest = after;
    }
    entries.insert(reached);
}
