//! Tells subscribers of what happens outside any request: changed lists, updated resources and the status of tasks.

use std::sync::{Arc, Weak};

use cordis_host::Observer;
use mcp_wire::json;
use mcp_wire::protocol::method;

use crate::servers::{Server, ServerMap};
use crate::state::State;
use crate::subscriber::Subscriber;
use crate::task_ids;
use crate::view::View;

impl Observer for State {
    fn notice(&self, row: &str, method: &str, params: &str) {
        for view in self.views_of(row) {
            for subscriber in view.subscribers() {
                match method {
                    method::PROMPTS_CHANGED | method::RESOURCES_CHANGED => subscriber.announce(method),
                    _ if subscriber.hears_everything => subscriber.tell(method, params),
                    method::RESOURCE_UPDATED => tell_of_update(self, &subscriber, &view, row, params),
                    method::TASK_STATUS => tell_of_task(&subscriber, &view, row, params),
                    _ => {}
                }
            }
        }
    }
}

fn tell_of_update(state: &State, subscriber: &Subscriber, view: &View, row: &str, params: &str) {
    let Some(uri) = json::get(params, &["uri"]).and_then(json::unquote) else { return };
    let Some(mut shown) = subscriber.uri_of_update(row, &uri) else { return };
    // The update may be of a resource below the subscribed one, which the client will read next.
    if view.is_merged() && !subscriber.is_subscribed(&(row.into(), uri.to_string())) && shown == uri {
        shown = state.uris.show(row, &uri, &state.offers()).into();
    }
    subscriber.tell(method::RESOURCE_UPDATED, &json::set(params, &["uri"], &json::quote(&shown)));
}

fn tell_of_task(subscriber: &Subscriber, view: &View, row: &str, params: &str) {
    if task_ids::at(params, task_ids::OWN).is_some_and(|id| subscriber.has_task(row, &id)) {
        let qualified = task_ids::qualify(params, task_ids::OWN, row).filter(|_| view.is_merged());
        subscriber.tell(method::TASK_STATUS, qualified.as_deref().unwrap_or(params));
    }
}

/// Announces each change to a view's tools, and to the servers behind it, from its first list on.
pub async fn announce_changes(state: Arc<State>, view: Arc<View>) {
    let host = &state.host;
    let (mut tool_changes, mut entry_changes) = (host.subscribe(), host.subscribe_to_entries());
    let mut tools = Arc::clone(view.started(host).await);
    let mut servers = state.servers.all();
    let announces_tools = !(view.is_merged() && state.options.is_on_demand);
    loop {
        tokio::select! {
            true = tool_changes.changed() => {
                let before = std::mem::replace(&mut tools, view.tools(host));
                if announces_tools && before.tools != tools.tools {
                    view.announce(method::TOOLS_CHANGED);
                }
            }
            true = entry_changes.changed() => {
                let before = std::mem::replace(&mut servers, state.servers.all());
                let changed = added(&before, &servers).chain(added(&servers, &before));
                for server in changed.filter(|server| view.shows(host, &server.row)) {
                    announce_lists_of(server, &view);
                }
            }
            else => return,
        }
    }
}

fn announce_lists_of(server: &Server, view: &View) {
    for (capability, method) in [("prompts", method::PROMPTS_CHANGED), ("resources", method::RESOURCES_CHANGED)] {
        if server.declares(capability) {
            view.announce(method);
        }
    }
}

/// The servers that `after` has and `before` has not.
fn added<'a>(before: &'a ServerMap, after: &'a ServerMap) -> impl Iterator<Item = &'a Arc<Server>> {
    after.values().filter(|server| !before.get(&server.row).is_some_and(|known| Arc::ptr_eq(known, server)))
}

/// Gives each server that has started, or whose row has been reloaded, the clients' log level and subscriptions.
pub async fn set_up_new_servers(state: Arc<State>) {
    let mut changes = state.host.subscribe_to_entries();
    let mut servers = state.servers.all();
    while changes.changed().await {
        let before = std::mem::replace(&mut servers, state.servers.all());
        for server in added(&before, &servers) {
            tokio::spawn(set_up(Arc::downgrade(&state), Arc::clone(server)));
        }
    }
}

async fn set_up(state: Weak<State>, server: Arc<Server>) {
    let Some(state) = state.upgrade() else { return };
    let level = state.wanted_log_level(&server.row).or_else(|| state.upstream.log_level(&server.row));
    let set_level = async {
        if let Some(level) = level.filter(|_| server.declares("logging")) {
            state.upstream.set_log_level(&server.row, level).await;
        }
    };
    tokio::join!(set_level, state.upstream.resubscribe(&server.row));
}
