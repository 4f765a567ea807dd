//! Publishes a row's stored catalogue, and stores what its server answers.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use host_abi::{Definition, Row};
use mcp_wire::protocol::kind;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::bridge::{Bridge, Server, ServerService, ToolTable};
use crate::catalog::Catalog;
use crate::config::Settings;
use crate::oauth::Keeper;
use crate::session::Session;
use crate::stored::{Found, Item, Mode, Store, StoredCatalog, StoredTools};

/// How long a row that stops waits for the lists that it has asked for: in a command that is run to store them, and in
/// a host whose client has left.
const LAST_WAIT_TO_STORE: Duration = Duration::from_secs(2);
const LAST_WAIT_IN_USE: Duration = Duration::from_millis(250);

/// What a row has begun with.
#[derive(Clone, Copy, PartialEq)]
pub enum Restored {
    Nothing,
    /// A catalogue that was stored for another kind of client.
    Provisional,
    Exact,
}

pub struct Recorder<'a> {
    row: &'a Row,
    server: &'a Arc<Server>,
    service: &'a ServerService,
    /// `None` if nothing is stored.
    store: Option<Store>,
    /// What is to be stored once the other lists have come.
    unsaved: Mutex<Option<StoredTools>>,
    has_unsaved: Notify,
}

impl<'a> Recorder<'a> {
    pub fn new(row: &'a Row, server: &'a Arc<Server>, service: &'a ServerService, keeper: Option<Arc<Keeper>>) -> Self {
        let store = match server.mode {
            Mode::Ignore => None,
            Mode::Store | Mode::Use => Store::new(&server.settings, &server.runtime, keeper),
        };
        Self { row, server, service, store, unsaved: Mutex::default(), has_unsaved: Notify::new() }
    }

    /// Publishes the stored catalogue, if there is one. The row then counts as asleep.
    pub async fn restore(&self) -> Restored {
        // Without a catalogue, the server is started before the client is known.
        let store = self.store.as_ref().filter(|store| self.server.mode == Mode::Use && store.has_any());
        let Some(store) = store else { return Restored::Nothing };
        let Some(Found { catalog, is_provisional }) = store.find(&self.row.client().await) else {
            return Restored::Nothing;
        };
        let StoredTools { protocol_version, handshake, tools } = catalog.server;
        let split = |Item { name, own_name, fields }| (Definition { name, fields }, own_name);
        let (definitions, own_names): (Vec<_>, _) = tools.into_iter().map(split).unzip();
        let bridge = Bridge { server: Arc::clone(self.server), table: ToolTable::stored() };

        self.server.activity.sleep();
        let mark = Definition { name: self.server.settings.server_name.clone(), fields: "{}".into() };
        self.row.publish_entries(kind::STORED, vec![mark]);
        self.service.restore_lists(catalog.lists);
        self.service.publish_handshake(&protocol_version, &handshake);
        // A name that another row has taken is reported once the server has listed it too.
        let is_published = self.row.publish_with_own_names(definitions, own_names, bridge).is_ok();
        if is_published && !is_provisional { Restored::Exact } else { Restored::Provisional }
    }

    /// From now on, the catalogue is the one for these settings, which hold the output of the row's secret commands.
    pub fn note_resolved(&self, settings: &Settings) {
        if let Some(store) = &self.store {
            store.note_resolved(settings);
        }
    }

    /// Notes a list of tools that a server which is started anew would give.
    pub fn note_tools(&self, catalog: &Catalog, session: &Session) {
        if self.server.mode == Mode::Ignore {
            return;
        }
        let negotiated = session.negotiated();
        let own_names = catalog.own_names.iter().map(String::as_str).chain(std::iter::repeat(""));
        let tools = catalog.definitions.iter().zip(own_names);
        *self.unsaved.lock() = Some(StoredTools {
            protocol_version: negotiated.version.map_or("", |version| version.as_str()).into(),
            handshake: negotiated.handshake.clone(),
            tools: tools.map(|(definition, own_name)| Item::new(definition, own_name)).collect(),
        });
        self.has_unsaved.notify_one();
    }

    /// Stores each list of tools that is noted, with the server's other lists.
    pub async fn follow(&self, session: &Arc<Session>) -> Infallible {
        loop {
            self.has_unsaved.notified().await;
            self.service.prefetch_lists(session).await;
            self.save(session).await;
        }
    }

    /// Stores what has not been stored yet, because the row stops.
    pub async fn finish(&self, session: &Arc<Session>) {
        if self.unsaved.lock().is_some() {
            let limit = if self.server.mode == Mode::Store { LAST_WAIT_TO_STORE } else { LAST_WAIT_IN_USE };
            let _ = self.server.runtime.timeout(limit, self.service.prefetch_lists(session)).await;
            self.save(session).await;
        }
    }

    /// Stores the noted tools, with those of the other lists that have come.
    pub async fn save(&self, session: &Session) {
        let Some(server) = self.unsaved.lock().take() else { return };
        if let Some(store) = &self.store {
            // The handshake has waited for the client, so it is known.
            let client = self.row.client().await;
            store.save(&client, StoredCatalog { server, lists: self.service.lists_from(session) });
        }
    }
}
