//! Reloads when a file changes, however an editor saves it.
//!
//! Watching files is not enough: a save by rename replaces the file that a watch would be attached to.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::reloader::Reloader;
use cordis_config::Stamps;

const QUIET: Duration = Duration::from_millis(100);
/// How often files are compared when the system has no watch to spare.
const POLL: Duration = Duration::from_secs(1);
const MAX_LINKS: usize = 40;

pub(crate) async fn reload_on_changes(reloader: Arc<Reloader>, mut sources: Stamps, mut folder: WorkingFolder) {
    let touched = Arc::new(Notify::new());
    let mut watcher = None;
    loop {
        // Set up anew each time, as links and folders may have been replaced; and before the old one goes, so that
        // there is no gap.
        let renewed = watch(&sources, folder.follow(), &touched)
            .inspect_err(|error| tracing::debug!("cannot watch the config ({error}); looking at it every {POLL:?}"));
        drop(std::mem::replace(&mut watcher, renewed.ok()));
        folder.follow();
        while !sources.have_changed() {
            let patience = if watcher.is_some() { Duration::MAX } else { POLL };
            if timeout(patience, touched.notified()).await.is_ok() {
                break;
            }
            folder.follow();
        }
        let quiet = until_quiet(&sources, &touched).await;
        folder.follow();

        // A save that began just now may have been read half done. It gets another round.
        let (read, outcome) = reloader.reload(move |read| !quiet.have_changed() && !read.have_changed()).await;
        sources = read;
        match outcome {
            None => touched.notify_one(),
            Some(Ok(faults)) if faults.is_empty() => tracing::info!("reloaded the config"),
            Some(Ok(faults)) => faults.iter().for_each(|fault| tracing::error!("{fault} (the row stays as it was)")),
            Some(Err(fault)) => tracing::error!("{fault} (all rows stay as they were)"),
        }
    }
}

/// Where relative paths count from.
pub(crate) struct WorkingFolder(PathBuf);

impl WorkingFolder {
    /// To be taken at the start: a folder that has been deleted no longer tells its path.
    pub(crate) fn current() -> Self {
        Self(std::env::current_dir().unwrap_or_default())
    }

    /// If the folder has been deleted, moves the process into one that has taken its place, as a checkout does.
    fn follow(&mut self) -> &Path {
        match std::env::current_dir() {
            Ok(folder) => self.0 = folder,
            Err(_) => _ = std::env::set_current_dir(&self.0),
        }
        &self.0
    }
}

/// The files as they have been for [`QUIET`]. They are compared too, as events may come late or not at all.
async fn until_quiet(sources: &Stamps, touched: &Notify) -> Stamps {
    loop {
        let now = sources.renewed();
        if timeout(QUIET, touched.notified()).await.is_err() && !now.have_changed() {
            return now;
        }
    }
}

fn watch(sources: &Stamps, folder: &Path, touched: &Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let mut entries = BTreeSet::new();
    for path in sources.paths() {
        trace(&std::path::absolute(folder.join(path))?, &mut entries);
    }
    let on_the_way: BTreeSet<_> = entries.iter().flat_map(|entry| entry.ancestors()).map(Path::to_owned).collect();
    let (touched, decisive) = (Arc::clone(touched), on_the_way.clone());
    let on_event = move |event: notify::Result<Event>| {
        if event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(|path| decisive.contains(path))) {
            touched.notify_one();
        }
    };
    let writes = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
    let mut watcher = RecommendedWatcher::new(on_event, writes)?;
    let folders: BTreeSet<_> = entries.iter().filter_map(|entry| entry.parent()).collect();
    folders.iter().try_for_each(|folder| watcher.watch(folder, RecursiveMode::NonRecursive))?;
    // Where it is allowed, the rest too: a folder further up may be replaced, and a write through a hard link, or from
    // outside a container that mounts the one file, shows only on the file itself.
    for path in on_the_way.iter().filter(|path| !folders.contains(path.as_path()) && !path.is_symlink()) {
        let _ = watcher.watch(path, RecursiveMode::NonRecursive);
    }
    Ok(watcher)
}

/// Notes each folder entry that decides what `path` holds: the links on the way, and the file or the first thing that
/// is missing.
fn trace(path: &Path, entries: &mut BTreeSet<PathBuf>) {
    let (mut reached, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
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
                (after, links) = (target.join(after), links + 1);
            }
            _ if !reached.is_dir() => break,
            _ => {}
        }
        rest = after;
    }
    entries.insert(reached);
}
