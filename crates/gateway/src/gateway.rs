use std::sync::Arc;

use cordis_host::{Host, Observer, RowError};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::notices;
use crate::state::{Options, State};
use crate::view::View;

/// Serves the rows of a host to any number of MCP clients. Clones share it.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) state: Arc<State>,
    /// They end when the last clone is dropped.
    tasks: Arc<Mutex<JoinSet<()>>>,
}

impl Gateway {
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(host: Host) -> Self {
        Self::with_options(host, Options::default())
    }

    /// Like [`new`](Self::new), with other options than the defaults.
    pub fn with_options(host: Host, options: Options) -> Self {
        let state = Arc::new(State::new(host, options));
        state.host.observe(Arc::downgrade(&(Arc::clone(&state) as Arc<dyn Observer>)));
        let mut tasks = JoinSet::new();
        tasks.spawn(notices::set_up_new_servers(Arc::clone(&state)));
        Self { state, tasks: Arc::new(Mutex::new(tasks)) }
    }

    /// The host whose rows it serves.
    pub fn host(&self) -> &Host {
        &self.state.host
    }

    /// The view of the row with this label or id, or without a name that of all rows.
    pub(crate) fn view(&self, name: Option<&str>) -> Result<Arc<View>, RowError> {
        if let Some(name) = name.filter(|name| self.state.servers.get(name).is_none()) {
            self.state.host.row(name)?;
        }
        let name = name.map(String::from);
        let mut views = self.state.views.lock();
        Ok(Arc::clone(views.entry(name).or_insert_with_key(|name| {
            let view = Arc::new(View::new(name.clone()));
            self.tasks.lock().spawn(notices::announce_changes(Arc::clone(&self.state), Arc::clone(&view)));
            view
        })))
    }
}
