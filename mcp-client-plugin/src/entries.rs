//! Fetches a server's prompts, resources or resource templates, as entries of the host's catalogue.

use std::collections::HashSet;

use host_abi::Definition;
use mcp_wire::json::{self, Cursor};
use mcp_wire::protocol::{kind, method};
use tokio::sync::watch;

use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::negotiated::{ListOffer, Offers};
use crate::paging::{self, Fetched, List, MAX_ITEMS, Summary};
use crate::session::Session;

/// One kind of entries.
pub struct Kind {
    /// The host's name for the kind.
    pub name: &'static str,
    pub list: List,
    /// The member of a definition that names its entry.
    pub name_key: &'static str,
    /// The notification that announces a change.
    pub announcement: &'static str,
    pub offer: fn(&Offers) -> ListOffer,
    pub notices: fn(&Inbox) -> &watch::Sender<()>,
}

pub static KINDS: [Kind; 3] = [
    Kind {
        name: kind::PROMPT,
        list: paging::PROMPTS,
        name_key: "name",
        announcement: method::PROMPTS_CHANGED,
        offer: |offers| offers.prompts,
        notices: |inbox| &inbox.prompts_changed,
    },
    Kind {
        name: kind::RESOURCE,
        list: paging::RESOURCES,
        name_key: "uri",
        announcement: method::RESOURCES_CHANGED,
        offer: |offers| offers.resources,
        notices: |inbox| &inbox.resources_changed,
    },
    Kind {
        name: kind::TEMPLATE,
        list: paging::TEMPLATES,
        name_key: "uriTemplate",
        announcement: method::RESOURCES_CHANGED,
        offer: |offers| offers.resources,
        notices: |inbox| &inbox.resources_changed,
    },
];

#[derive(Default)]
pub struct Entries {
    pub definitions: Vec<Definition>,
    /// How many definitions are left out, because they have no name or that of an earlier one.
    pub left_out: usize,
}

impl Kind {
    /// A server that has not declared this kind is not asked, and has no entries.
    pub async fn fetch(&self, session: &Session, max_bytes: usize) -> Result<Fetched<Entries>, Failure> {
        let mut entries = Entries::default();
        if !(self.offer)(&session.negotiated().offers).is_declared {
            return Ok(Fetched { items: entries, summary: Summary::default() });
        }
        let mut names = HashSet::new();
        let mut bytes = 0;
        let add_page = |page: &str| {
            bytes += page.len();
            if bytes > max_bytes {
                return Err(self.list.refuse(format!("it is larger than {max_bytes} bytes")));
            }
            if !Cursor::new(page).at_array() {
                return Err(self.list.refuse(format!("`{}` is not a list", self.list.key)));
            }
            for definition in json::items(page) {
                match json::get(definition, &[self.name_key]).and_then(json::unquote) {
                    Some(name) if names.insert(name.to_string()) => {
                        entries.definitions.push(Definition { name: name.into(), fields: definition.into() });
                    }
                    _ => entries.left_out += 1,
                }
                if names.len() > MAX_ITEMS {
                    return Err(self.list.refuse(format!("it has more than {MAX_ITEMS} entries")));
                }
            }
            Ok(())
        };
        let summary = self.list.fetch(session, true, add_page).await?;
        Ok(Fetched { items: entries, summary })
    }
}
