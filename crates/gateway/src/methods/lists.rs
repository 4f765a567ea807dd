//! The lists of prompts, resources and resource templates.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use cordis_host::{Entry, Snapshot};
use mcp_wire::protocol::{kind, method};
use mcp_wire::repair::Kind;
use mcp_wire::{Object, json};
use tokio::time::timeout;

use super::definitions::{REPAIR_FACTOR, repaired, work_for};
use crate::exchange::{Exchange, Outcome, Reply};
use crate::overlap;
use crate::view::{MERGED_LIST_TIMEOUT, View};
use crate::{forward, uris};

#[derive(Clone, Copy)]
pub struct List {
    /// The kind of the host's entries.
    entries: &'static str,
    definitions: Kind,
    /// The member of a result that holds the list.
    key: &'static str,
    /// The member of a definition that clients refer to it by.
    name_key: &'static str,
    /// The notification that announces a change.
    announcement: &'static str,
}

pub const PROMPTS: List = List {
    entries: kind::PROMPT,
    definitions: Kind::Prompt,
    key: "prompts",
    name_key: "name",
    announcement: method::PROMPTS_CHANGED,
};
pub const RESOURCES: List = List {
    entries: kind::RESOURCE,
    definitions: Kind::Resource,
    key: "resources",
    name_key: "uri",
    announcement: method::RESOURCES_CHANGED,
};
pub const TEMPLATES: List = List {
    entries: kind::TEMPLATE,
    definitions: Kind::Template,
    key: "resourceTemplates",
    name_key: "uriTemplate",
    announcement: method::RESOURCES_CHANGED,
};

pub async fn list(exchange: &Exchange<'_>, list: List) -> Outcome {
    match exchange.view().row(&exchange.state.host) {
        Some(row) => page_of_row(exchange, &row, list).await,
        None => merged(exchange, list).await,
    }
}

/// The server itself answers, so its pages, its cursors and its errors are as they would be direct.
async fn page_of_row(exchange: &Exchange<'_>, row: &str, list: List) -> Outcome {
    let (host, view) = (&exchange.state.host, exchange.view());
    let narrows_prompts = view.guard.narrows() && list.entries == kind::PROMPT;
    if narrows_prompts && view.guard.may_keep_row(row) {
        // A change is announced by comparing the row's published prompts.
        let _ = timeout(MERGED_LIST_TIMEOUT, host.refresh_entries_of(row, kind::PROMPT)).await;
    }
    if !view.await_row(host, row).await {
        return Ok(exchange.own_result(Object::new().with(list.key, "[]").to_json()));
    }
    let page = forward::to_row(exchange, row, exchange.params()).await?;
    let row = row.to_owned();
    Ok(exchange
        .process(REPAIR_FACTOR * page.len(), move |exchange| write_page(exchange.view(), &row, list, &page))
        .await)
}

fn write_page(view: &View, row: &str, list: List, page: &str) -> Reply {
    let narrows_prompts = view.guard.narrows() && list.entries == kind::PROMPT;
    let mut given = json::items(json::get(page, &[list.key]).unwrap_or("[]"));
    if narrows_prompts {
        let name = |prompt| json::get(prompt, &["name"]).and_then(json::unquote);
        given.retain(|prompt| name(prompt).is_some_and(|name| view.guard.keeps_prompt(row, &name)));
    }
    let sound = json::list(given.into_iter().filter_map(|definition| repaired(list.definitions, row, definition)));
    let mut page = Object::parse(page).with(list.key, sound);
    // Strict clients take no null for a cursor.
    page.retain(|key, value| (key, value) != ("nextCursor", "null"));
    if narrows_prompts && page.get("cacheScope").is_some() {
        page.set_text("cacheScope", "private");
    }
    Reply::Written(page.to_json())
}

async fn merged(exchange: &Exchange<'_>, list: List) -> Outcome {
    exchange.refuse_cursor()?;
    let is_of_prompts = list.entries == kind::PROMPT;
    let entries = if is_of_prompts {
        fetch(exchange, list).await
    } else {
        // Whether a URI is shown as it is depends on both lists.
        fetch_resources(exchange).await;
        exchange.state.host.entries(list.entries)
    };
    Ok(exchange.process(work_for(entries.iter()), move |exchange| write_merged(exchange, list, &entries)).await)
}

fn write_merged(exchange: &Exchange<'_>, list: List, entries: &[Entry]) -> Reply {
    let is_of_prompts = list.entries == kind::PROMPT;
    let view = exchange.view();
    let offers = view.offers(&exchange.state.servers);
    let templates = entries.iter().filter(|entry| list.entries == kind::TEMPLATE && (offers.is_kept)(entry.row()));
    let overlapping = overlap::overlapping(templates.map(|entry| (entry.row(), entry.name())).collect());
    let write = |entry: &Entry| {
        let shown = if is_of_prompts {
            [entry.row(), "__", entry.name()].concat().into()
        } else if overlapping.contains(&(entry.row(), entry.name())) {
            uris::qualify(entry.row(), entry.name()).into()
        } else {
            view.uris.show(entry.row(), entry.name(), &offers)
        };
        let definition = repaired(list.definitions, entry.row(), entry.fields())?;
        Some(if shown == entry.name() {
            definition
        } else {
            json::set(&definition, &[list.name_key], &json::quote(&shown))
        })
    };
    let mut by_row: Vec<_> = entries.iter().collect();
    by_row.sort_by_key(|entry| entry.row());
    let of_rows = by_row.chunk_by(|one, next| one.row() == next.row());
    let of_kept_rows = of_rows.filter(|of_row| view.keeps_row(&exchange.state.host, of_row[0].row())).flatten();
    let kept = of_kept_rows.filter(|entry| !is_of_prompts || view.guard.keeps_prompt(entry.row(), entry.name()));
    let written = json::list(kept.copied().filter_map(write));
    exchange.own_result(Object::new().with(list.key, written).to_json())
}

pub async fn fetch_resources(exchange: &Exchange<'_>) {
    tokio::join!(fetch(exchange, RESOURCES), fetch(exchange, TEMPLATES));
    exchange.view().await_rows(&exchange.state.servers).await;
    exchange.state.has_fetched_resources.store(true, Ordering::Relaxed);
}

/// The current entries of all rows. What a slow row brings after the wait for it has ended is announced.
pub async fn fetch(exchange: &Exchange<'_>, list: List) -> Snapshot {
    let (host, view) = (exchange.state.host.clone(), Arc::clone(&exchange.client.view));
    let refresh = async {
        view.started(&host).await;
        host.refresh_entries(list.entries).await;
    };
    let is_late = timeout(MERGED_LIST_TIMEOUT, refresh).await.is_err();
    let entries = host.entries(list.entries);
    if is_late {
        let shown = entries.clone();
        tokio::spawn(async move {
            host.refresh_entries(list.entries).await;
            let is_kept = |entry: &&Entry| view.keeps_row(&host, entry.row());
            // A narrowed view announces the prompts that it keeps by itself.
            let is_announced = view.guard.narrows() && list.entries == kind::PROMPT;
            if !is_announced && host.entries(list.entries).iter().filter(is_kept).ne(shown.iter().filter(is_kept)) {
                view.announce(list.announcement);
            }
        });
    }
    entries
}
