//! Which row a resource's URI belongs to, in the view of all servers.
//!
//! A URI is shown as it is while only one row offers it, and that row is then remembered as its owner. Otherwise it is
//! shown qualified, with the row's name in front.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use cordis_host::{Entry, Snapshot};
use mcp_wire::uri_template;
use parking_lot::Mutex;

const PREFIX: &str = "cordis://row/";
/// Clients show an MCP App only if its URI has this scheme.
const APP_PREFIX: &str = "ui://cordis-row/";
/// The memory for each of the two generations of owners.
const GENERATION_BYTES: usize = 16 << 20;
const BYTES_PER_OWNER: usize = 64;

/// The URI, or the template, with its row's name in front.
pub fn qualify(row: &str, uri: &str) -> String {
    [if uri.starts_with("ui://") { APP_PREFIX } else { PREFIX }, row, "/", uri].concat()
}

/// The row and the row's own URI in a qualified one.
pub fn split(uri: &str) -> Option<(&str, &str)> {
    uri.strip_prefix(PREFIX).or_else(|| uri.strip_prefix(APP_PREFIX))?.split_once('/')
}

/// What the rows offer now. An entry's name is its URI or its template.
pub struct Offers<'a> {
    pub resources: Snapshot,
    pub templates: Snapshot,
    pub presence: Box<dyn Fn(&str) -> Presence + Send + 'a>,
    /// Whether the view keeps a row. The entries of any other count for nothing.
    pub is_kept: Box<dyn Fn(&str) -> bool + Send + 'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Running,
    /// In the config, but without its lists.
    Down,
    Removed,
}

impl Offers<'_> {
    /// The rows that list this URI or this template, or else those that have a template for it.
    fn rows_with(&self, uri: &str) -> BTreeSet<&str> {
        let is_kept = |row: &&str| (self.is_kept)(row);
        let listed = self.resources.find_all(uri).iter().chain(self.templates.find_all(uri));
        let listers: BTreeSet<_> = listed.map(Entry::row).filter(is_kept).collect();
        if !listers.is_empty() {
            return listers;
        }
        let fitting = self.templates.iter().filter(|template| uri_template::matches(template.name(), uri));
        fitting.map(Entry::row).filter(is_kept).collect()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Lookup {
    /// The row, and its own URI.
    Found(String, String),
    Unknown,
    /// The rows that offer it.
    Ambiguous(Vec<String>),
}

#[derive(Default)]
pub struct Uris(Mutex<Owners>);

/// When the newer generation is full, the older one is forgotten.
#[derive(Default)]
struct Owners {
    newer: HashMap<Box<str>, Owner>,
    older: HashMap<Box<str>, Owner>,
    newer_bytes: usize,
}

struct Owner {
    row: Box<str>,
    /// Whether the row had the URI in its lists, as opposed to naming it elsewhere.
    has_offered: bool,
}

impl Owners {
    /// A row stays the owner while it is down, so that a read does not go to another row meanwhile. It stops being the
    /// owner when it is removed, or takes the URI out of its lists.
    fn get(&self, uri: &str, offering: &BTreeSet<&str>, offers: &Offers<'_>) -> Option<&str> {
        let owner = self.newer.get(uri).or_else(|| self.older.get(uri))?;
        let still_owns = offering.is_empty()
            || offering.contains(&*owner.row)
            || match (offers.presence)(&owner.row) {
                Presence::Running => !owner.has_offered,
                Presence::Down => true,
                Presence::Removed => false,
            };
        still_owns.then_some(&owner.row)
    }

    fn set(&mut self, uri: &str, row: &str, has_offered: bool) {
        if self.newer.insert(uri.into(), Owner { row: row.into(), has_offered }).is_none() {
            self.newer_bytes += uri.len() + BYTES_PER_OWNER;
        }
        if self.newer_bytes > GENERATION_BYTES {
            self.older = std::mem::take(&mut self.newer);
            self.newer_bytes = 0;
        }
    }
}

impl Uris {
    /// The URI under which clients see one that a row has listed, or named in a definition or a result.
    pub fn show<'a>(&self, row: &str, uri: &'a str, offers: &Offers<'_>) -> Cow<'a, str> {
        // Such a URI holds its content, so there is nothing to read.
        if uri.starts_with("data:") {
            return uri.into();
        }
        let offering = offers.rows_with(uri);
        let mut owners = self.0.lock();
        let other_owner = owners.get(uri, &offering, offers).filter(|owner| *owner != row);
        let is_owned_by_another = other_owner.is_some_and(|owner| (offers.presence)(owner) != Presence::Removed);
        // A client opens a link to the web by itself, which it could not do with a qualified one.
        if is_owned_by_another && offering.is_empty() && (uri.starts_with("https://") || uri.starts_with("http://")) {
            return uri.into();
        }
        // A row's URI that looks qualified must not pass for another row's.
        if is_owned_by_another || offering.iter().any(|other| *other != row) || split(uri).is_some() {
            return qualify(row, uri).into();
        }
        owners.set(uri, row, !offering.is_empty());
        uri.into()
    }

    /// Where a request for this URI, or for this template, goes. Offers that are not `complete` could hide that it is
    /// ambiguous, so they do not decide alone.
    pub fn look_up(&self, uri: &str, offers: &Offers<'_>, complete: bool) -> Lookup {
        if let Some((row, own)) = split(uri) {
            return Lookup::Found(row.into(), own.into());
        }
        let offering = offers.rows_with(uri);
        let mut owners = self.0.lock();
        if let Some(owner) = owners.get(uri, &offering, offers) {
            return Lookup::Found(owner.into(), uri.into());
        }
        match Vec::from_iter(offering)[..] {
            [] => Lookup::Unknown,
            _ if !complete => Lookup::Unknown,
            [row] => {
                owners.set(uri, row, true);
                Lookup::Found(row.into(), uri.into())
            }
            ref rows => Lookup::Ambiguous(rows.iter().map(ToString::to_string).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_uri_that_was_shown_always_leads_back_to_its_row(
            named in prop::collection::vec(("[abc]", "(ui://|x:|cordis://row/[abc]/|ui://cordis-row/a/)(x:)?[12]"), 1..20),
        ) {
            let uris = Uris::default();
            let offers = Offers { resources: Snapshot::default(), templates: Snapshot::default(), presence: Box::new(|_| Presence::Running), is_kept: Box::new(|_| true) };
            let shown: Vec<_> = named.iter().map(|(row, uri)| uris.show(row, uri, &offers)).collect();
            for ((row, uri), shown) in named.iter().zip(shown) {
                prop_assert_eq!(uris.look_up(&shown, &offers, true), Lookup::Found(row.clone(), uri.clone()));
            }
        }
    }
}
