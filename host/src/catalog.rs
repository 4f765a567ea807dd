//! What rows publish, as readers see it: tools and other entries, and unchanging snapshots of them.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use host_abi::raw;
use serde_json::value::RawValue;
use tokio::sync::watch;

/// A tool's definition, or an entry of another kind in a row's catalogue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry(Arc<Published>);

#[derive(Debug, PartialEq, Eq)]
struct Published {
    origin: Arc<Origin>,
    entry: raw::Entry,
    /// Empty if it is the name without the row's namespace.
    own_name: Box<str>,
}

/// The row that entries come from.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) id: String,
    /// Its label, or else its id.
    pub(crate) name: Arc<str>,
    pub(crate) namespace: Option<String>,
}

impl Entry {
    pub(crate) fn new(origin: &Arc<Origin>, entry: raw::Entry, own_name: &str) -> Self {
        Self(Arc::new(Published { origin: Arc::clone(origin), entry, own_name: own_name.into() }))
    }

    /// The same entry with other fields.
    pub(crate) fn with_fields(&self, fields: String) -> Self {
        Self::new(&self.0.origin, raw::Entry { name: self.name().into(), body: fields.into() }, &self.0.own_name)
    }

    /// For a tool, the name to call it by.
    pub fn name(&self) -> &str {
        &self.0.entry.name
    }

    /// The name that a tool has at its source.
    pub fn own_name(&self) -> &str {
        if !self.0.own_name.is_empty() {
            return &self.0.own_name;
        }
        let namespace = self.0.origin.namespace.as_deref().unwrap_or_default();
        self.name().strip_prefix(namespace).unwrap_or(self.name())
    }

    /// The row that has published it: its label, or else its id.
    pub fn row(&self) -> &str {
        &self.0.origin.name
    }

    /// Whether both come from the same act of publishing. Entries that a row publishes anew are equal, but not the same.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// All other fields, as a JSON object in its source's own spelling.
    pub fn fields(&self) -> &str {
        &self.0.entry.body
    }

    /// One field, as JSON.
    pub fn field(&self, name: &str) -> Option<&RawValue> {
        serde_json::from_str::<HashMap<String, &RawValue>>(self.fields()).ok()?.remove(name)
    }

    /// The description; empty if there is none.
    pub fn description(&self) -> String {
        self.field("description").and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// Appends the whole definition as a JSON object, under the given name.
    pub fn write_json(&self, name: &str, out: &mut String) {
        let fields = self.fields().trim().strip_prefix('{').unwrap_or("}").trim_start();
        let separator = if fields.starts_with('}') { "" } else { "," };
        out.extend([r#"{"name":"#, &serde_json::json!(name).to_string(), separator, fields]);
    }
}

/// The entries of one kind at one instant, sorted by name. It never changes, and is cheap to clone.
#[derive(Debug, Clone, Default)]
pub struct Snapshot(Arc<[Entry]>);

impl Snapshot {
    pub(crate) fn sorted(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|a, b| (a.name(), a.row()).cmp(&(b.name(), b.row())));
        Self(entries.into())
    }

    /// The first entry of this name.
    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.find_all(name).first()
    }

    /// All entries of this name. Unlike tools, entries of other kinds can have the same name in several rows.
    pub fn find_all(&self, name: &str) -> &[Entry] {
        let from_first = &self.0[self.0.partition_point(|entry| entry.name() < name)..];
        &from_first[..from_first.partition_point(|entry| entry.name() == name)]
    }

    /// Whether both were taken with no change in between, so that what was derived from one holds for the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Deref for Snapshot {
    type Target = [Entry];

    fn deref(&self) -> &[Entry] {
        &self.0
    }
}

/// Tells of changes. Changes that come faster than they are awaited count as one.
#[derive(Clone)]
pub struct Changes(pub(crate) watch::Receiver<()>);

impl Changes {
    /// Waits for a change since the subscription or the last wait. False once the host is gone.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}
