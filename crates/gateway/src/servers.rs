//! What each row's server has said about itself in its handshake.

use std::collections::BTreeMap;
use std::sync::Arc;

use cordis_host::{Entry, Host, RowState, Snapshot};
use mcp_wire::protocol::{self, kind, meta};
use mcp_wire::{Revision, json};
use parking_lot::Mutex;

pub struct Server {
    pub row: String,
    pub revision: Revision,
    /// Its result for `initialize` or `server/discover`.
    pub handshake: String,
    /// Its `serverInfo`, as JSON.
    pub info: Option<String>,
    /// With `toolLoading: on-demand`, how many characters the summary of each tool may have.
    pub summary_length: Option<usize>,
    max_instruction_bytes: usize,
    /// What this was read from.
    entry: Entry,
}

impl Server {
    fn read(entry: &Entry) -> Option<Self> {
        let [revision, handshake, limit, summary_length] = json::members(
            entry.fields(),
            ["protocolVersion", "handshake", "maxInstructionBytes", "onDemandSummaryLength"],
        );
        let handshake = handshake?;
        let info =
            json::get(handshake, &["serverInfo"]).or_else(|| json::get(handshake, &["_meta", meta::SERVER_INFO]));
        Some(Self {
            row: entry.row().into(),
            revision: Revision::parse(&json::unquote(revision?)?)?,
            handshake: handshake.into(),
            info: info.filter(|info| info.starts_with('{')).map(Into::into),
            summary_length: summary_length.and_then(|length| length.parse().ok()),
            max_instruction_bytes: limit.and_then(|limit| limit.parse().ok()).unwrap_or(usize::MAX),
            entry: entry.clone(),
        })
    }

    pub fn capabilities(&self) -> &str {
        json::get(&self.handshake, &["capabilities"]).unwrap_or("{}")
    }

    pub fn declares(&self, capability: &str) -> bool {
        protocol::declares(self.capabilities(), &[capability])
    }

    /// Whether its row has `toolLoading: on-demand`.
    pub fn is_on_demand(&self) -> bool {
        self.summary_length.is_some()
    }

    /// Its instructions, within the row's `maxInstructionBytes`.
    pub fn instructions(&self) -> Option<String> {
        let text = json::unquote(json::get(&self.handshake, &["instructions"])?)?;
        let kept = &text[..text.floor_char_boundary(self.max_instruction_bytes)];
        let note = if kept.len() < text.len() { "\n[The rest is cut off.]" } else { "" };
        Some([kept.trim(), note].concat()).filter(|text| !text.is_empty())
    }
}

/// By row. A server stays the same `Arc` until its row publishes it anew.
pub type ServerMap = BTreeMap<String, Arc<Server>>;

pub struct Servers {
    pub host: Host,
    known: Mutex<(Snapshot, Arc<ServerMap>)>,
}

impl Servers {
    pub fn new(host: Host) -> Self {
        Self { host, known: Mutex::default() }
    }

    /// The servers that have answered a handshake. Rows of other plugins have none.
    pub fn all(&self) -> Arc<ServerMap> {
        let entries = self.host.entries(kind::SERVER);
        let mut known = self.known.lock();
        if !known.0.is_same_as(&entries) {
            let read = |entry: &Entry| {
                let unchanged = known.1.get(entry.row()).filter(|server| server.entry.is_same_as(entry));
                let server = unchanged.cloned().or_else(|| Server::read(entry).map(Arc::new))?;
                Some((server.row.clone(), server))
            };
            let servers = Arc::new(entries.iter().filter_map(read).collect());
            *known = (entries, servers);
        }
        Arc::clone(&known.1)
    }

    pub fn get(&self, row: &str) -> Option<Arc<Server>> {
        self.all().get(row).cloned()
    }

    /// The revision in which a row's messages are written.
    pub fn revision_of(&self, row: &str) -> Revision {
        self.get(row).map_or(Revision::LATEST_LEGACY, |server| server.revision)
    }

    /// Whether more than one row is enabled.
    pub fn are_several(&self) -> bool {
        self.host.status().iter().filter(|row| row.state != RowState::Disabled).count() > 1
    }

    /// The instructions of `shown` under their names, and then the rows that are down and `may_be_named`. Empty if there
    /// is nothing to say.
    pub fn instructions(&self, shown: &ServerMap, may_be_named: impl Fn(&str) -> bool) -> String {
        let section = |server: &Arc<Server>| Some(format!("## {}\n\n{}", server.row, server.instructions()?));
        let servers = self.all();
        let mut sections: Vec<_> = shown.values().filter_map(section).collect();
        let mut down = Vec::new();
        for row in self.host.status() {
            let name = row.public_name().to_owned();
            match row.state {
                RowState::Ready | RowState::Sleeping | RowState::Disabled | RowState::Idle => {}
                RowState::Starting if servers.contains_key(&name) => {}
                _ if !may_be_named(&name) => {}
                state => down.push(format!("{name} ({state})")),
            }
        }
        if !down.is_empty() {
            let advice = "`cordis-mcp status --attach` tells the user why.";
            sections.push(format!("## Servers that are not available now\n\n{}. {advice}", down.join(", ")));
        }
        sections.join("\n\n")
    }
}
