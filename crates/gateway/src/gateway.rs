use std::sync::Arc;

use cordis_host::{Host, Observer, RowError};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::guard::{Guard, Token};
use crate::notices;
use crate::state::{Options, State};
use crate::view::View;

/// Serves the rows of a host to any number of MCP clients. Clones share it.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) state: Arc<State>,
    /// They end when the last clone is dropped.
    tasks: Arc<Mutex<JoinSet<()>>>,
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub(crate) metrics: Option<Arc<RenderMetrics>>,
}

/// Takes a row, and the own name of one of its tools if it is about that.
pub(crate) type IsShown<'a> = dyn Fn(&str, Option<&str>) -> bool + 'a;
type RenderMetrics = dyn Fn(&IsShown<'_>) -> String + Send + Sync;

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
        Self { state, tasks: Arc::new(Mutex::new(tasks)), metrics: None }
    }

    /// The host whose rows it serves.
    pub fn host(&self) -> &Host {
        &self.state.host
    }

    /// The view of the row with this label or id, or without a name that of all rows, as this named token has it.
    pub(crate) fn view(&self, name: Option<&str>, token: Option<Arc<Token>>) -> Result<Arc<View>, RowError> {
        if let Some(name) = name.filter(|name| self.state.servers.get(name).is_none()) {
            self.state.host.row(name)?;
        }
        let mut views = self.state.views.lock();
        let of_name = views.entry(name.map(String::from)).or_default();
        let digest = token.as_ref().map(|token| token.digest);
        if let Some(view) = of_name.by_token.get(&digest).filter(|view| !view.is_revoked()) {
            return Ok(Arc::clone(view));
        }
        let guard = Guard::new(self.state.options.filter.clone(), token, name.is_none());
        let view = Arc::new(View::new(name.map(String::from), guard, Arc::clone(&of_name.start)));
        of_name.by_token.insert(digest, Arc::clone(&view));
        let mut tasks = self.tasks.lock();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_on(look_after(Arc::clone(&self.state), Arc::clone(&view)), &self.state.upstream.runtime);
        Ok(view)
    }
}

/// Announces a view's changes for as long as its token lasts, and then forgets the view.
async fn look_after(state: Arc<State>, view: Arc<View>) {
    let announce = async {
        tokio::join!(notices::announce_changes(&state, &view), view.warn_of_unmatched_globs(&state.host));
    };
    view.until_revoked(announce).await;
    if let Some(of_name) = state.views.lock().get_mut(&view.name) {
        of_name.by_token.retain(|_, view| !view.is_revoked());
    }
}
