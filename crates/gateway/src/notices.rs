//! Tells subscribers of what happens outside any request: changed lists, updated resources and the status of tasks.

use std::sync::{Arc, Weak};

use cordis_host::{Entry, Host, Observer};
use mcp_wire::json;
use mcp_wire::protocol::{kind, method};

use crate::forward::mask;
use crate::servers::{Server, ServerMap};
use crate::state::State;
use crate::subscriber::Subscriber;
use crate::task_ids;
use crate::view::View;

impl Observer for State {
    fn notice(&self, row: &str, method: &str, params: &str) {
        let is_about_task = matches!(method, method::TASK_STATUS | method::TASK_CHANGED);
        let params = &*if is_about_task { mask::failed_task(params) } else { params.into() };
        for view in self.views_of(row) {
            if method == method::PROMPTS_CHANGED && view.guard.narrows() {
                fetch_new_prompts(self, &view, row);
                continue;
            }
            if !view.keeps_row(&self.host, row) {
                continue;
            }
            for subscriber in view.subscribers() {
                match method {
                    method::TOOLS_CHANGED | method::PROMPTS_CHANGED | method::RESOURCES_CHANGED => {
                        subscriber.announce(method)
                    }
                    _ if subscriber.hears_everything => subscriber.tell(method, params),
                    method::RESOURCE_UPDATED => tell_of_update(self, &subscriber, &view, row, params),
                    method::TASK_STATUS => tell_of_task(&subscriber, &view, row, params),
                    _ => {}
                }
            }
        }
    }
}

/// Has a narrowed view look at a row's new prompts. [`announce_changes`] then tells whether those that it keeps differ.
fn fetch_new_prompts(state: &State, view: &View, row: &str) {
    if view.guard.may_keep_row(row) && !view.subscribers().is_empty() {
        let (host, row) = (state.host.clone(), row.to_owned());
        state.upstream.runtime.spawn(async move { host.refresh_entries_of(&row, kind::PROMPT).await });
    }
}

fn tell_of_update(state: &State, subscriber: &Subscriber, view: &View, row: &str, params: &str) {
    let Some(uri) = json::get(params, &["uri"]).and_then(json::unquote) else { return };
    let Some(mut shown) = subscriber.uri_of_update(row, &uri) else { return };
    // The update may be of a resource below the subscribed one, which the client will read next.
    if view.is_merged() && !subscriber.is_subscribed(&(row.into(), uri.to_string())) && shown == uri {
        shown = view.uris.show(row, &uri, &view.offers(&state.servers)).into();
    }
    subscriber.tell(method::RESOURCE_UPDATED, &json::set(params, &["uri"], &json::quote(&shown)));
}

fn tell_of_task(subscriber: &Subscriber, view: &View, row: &str, params: &str) {
    if task_ids::at(params, task_ids::OWN).is_some_and(|id| subscriber.has_task(row, &id)) {
        let qualified = task_ids::qualify(params, task_ids::OWN, row).filter(|_| view.is_merged());
        subscriber.tell(method::TASK_STATUS, qualified.as_deref().unwrap_or(params));
    }
}

/// Announces each change to what a view keeps, from its first list on.
pub async fn announce_changes(state: &State, view: &View) {
    let host = &state.host;
    let (mut tool_changes, mut entry_changes) = (host.subscribe(), host.subscribe_to_entries());
    let mut tools = Arc::clone(view.started(host).await);
    let mut servers = view.servers(&state.servers);
    let mut prompts = kept_prompts(host, view, &servers);
    let announces_tools = !(view.is_merged() && state.options.is_on_demand);
    loop {
        tokio::select! {
            true = tool_changes.changed() => {
                let before = std::mem::replace(&mut tools, view.tools(host));
                if announces_tools && before.tools != tools.tools {
                    view.announce(method::TOOLS_CHANGED);
                }
            }
            true = entry_changes.changed() => {}
            else => return,
        }
        // In a narrowed view, a row's tools also decide whether its server is there.
        let before = std::mem::replace(&mut servers, view.servers(&state.servers));
        for server in added(&before, &servers).chain(added(&servers, &before)) {
            announce_lists_of(server, view);
        }
        if announces_tools && view.is_merged() && !summary_lengths(&before).eq(summary_lengths(&servers)) {
            view.announce(method::TOOLS_CHANGED);
        }
        let before = std::mem::replace(&mut prompts, kept_prompts(host, view, &servers));
        if before != prompts {
            view.announce(method::PROMPTS_CHANGED);
        }
    }
}

/// The rows with `toolLoading: on-demand`. A reload can change the list by that setting alone.
fn summary_lengths(servers: &ServerMap) -> impl Iterator<Item = (&str, usize)> {
    servers.values().filter_map(|server| Some((&*server.row, server.summary_length?)))
}

/// Empty unless the view is narrowed. Any other passes on its servers' own announcements.
fn kept_prompts(host: &Host, view: &View, servers: &ServerMap) -> Vec<Entry> {
    if !view.guard.narrows() {
        return Vec::new();
    }
    servers.keys().flat_map(|row| view.prompts_of(host, row)).collect()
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
