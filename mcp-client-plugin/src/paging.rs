//! Fetches all pages of one of a server's lists.

use std::fmt::Display;
use std::hash::BuildHasher;
use std::time::Duration;

use mcp_wire::protocol::method;
use mcp_wire::{Field, Message, RpcError, json};
use rustc_hash::FxBuildHasher;
use tokio::sync::watch;

use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::quirks::lists::{self as quirks, RepeatedPages};
use crate::session::{Request, Session};

pub const MAX_ITEMS: usize = 100_000;
const MAX_PAGES: usize = 1_000;
/// How often a list of several pages is fetched again because it changed meanwhile, before the fetch counts as failed.
const MAX_REFETCHES: usize = 3;
/// The limit on all pages together, in multiples of `maxMessageBytes`.
const MAX_MESSAGES: usize = 4;
/// How long a server gets to answer for a list that it has not declared. Some ignore a method that they do not know.
const UNDECLARED_LIST_TIMEOUT: Duration = Duration::from_secs(5);

/// One kind of list.
pub struct List {
    pub method: &'static str,
    /// The member of each result that holds the items.
    pub key: &'static str,
    /// What messages call an item.
    pub noun: &'static str,
}

pub const TOOLS: List = List { method: method::LIST_TOOLS, key: "tools", noun: "tool" };
pub const PROMPTS: List = List { method: method::LIST_PROMPTS, key: "prompts", noun: "prompt" };
pub const RESOURCES: List = List { method: method::LIST_RESOURCES, key: "resources", noun: "resource" };
pub const TEMPLATES: List =
    List { method: method::LIST_TEMPLATES, key: "resourceTemplates", noun: "resource template" };

/// What is known of a fetched list, apart from its items.
#[derive(Default, Clone, Copy)]
pub struct Summary {
    pub pages: usize,
    /// Equal for equal lists.
    pub digest: u64,
    /// How long the list is fresh, if the server is a modern one: the shortest `ttlMs` of its pages.
    pub time_to_live: Option<Duration>,
}

/// A whole list, in the form that its reader has given it.
pub struct Fetched<T> {
    pub items: T,
    pub summary: Summary,
}

impl List {
    /// Runs `fetch` until it gives a list whose pages belong together. `notices` signals that the list may have
    /// changed; a notice that comes during the last fetch stays pending in it.
    pub async fn fetch_consistent<T, F: Future<Output = Result<Fetched<T>, Failure>>>(
        &self,
        notices: &mut watch::Receiver<()>,
        fetch: impl Fn() -> F,
    ) -> Result<Fetched<T>, Failure> {
        let mut previous_digest = None;
        for _ in 0..=MAX_REFETCHES {
            notices.mark_unchanged();
            let fetched = fetch().await?;
            let may_be_mixed = fetched.summary.pages > 1 && notices.has_changed().unwrap_or(false);
            if !may_be_mixed || previous_digest == Some(fetched.summary.digest) {
                return Ok(fetched);
            }
            previous_digest = Some(fetched.summary.digest);
        }
        Err(Failure::Invalid(format!("its {} list keeps changing while it is fetched", self.noun)))
    }

    /// Passes the items of each page to `add_page`, as a JSON array. `is_declared` says whether the server's
    /// capabilities name this list; it is asked either way.
    pub async fn fetch(
        &self,
        session: &Session,
        is_declared: bool,
        mut add_page: impl FnMut(&str) -> Result<(), Failure>,
    ) -> Result<Summary, Failure> {
        let mut summary = Summary::default();
        let Some(mut page) = self.first_page(session, is_declared).await? else { return Ok(summary) };
        let mut cursor: Option<String> = None;
        let mut repeats = RepeatedPages::default();
        let mut bytes = 0;
        loop {
            let items = self.items(&page)?;
            let next = page.field(Field::NextCursor);
            let digest = FxBuildHasher.hash_one(items);
            if repeats.is_repeat(items, digest, cursor.as_deref(), next) {
                return Ok(summary);
            }
            bytes += items.len();
            if bytes / MAX_MESSAGES > session.settings.max_message_bytes {
                return Err(self.refuse(format!("it is larger than {MAX_MESSAGES} times maxMessageBytes")));
            }
            add_page(items)?;
            summary.pages += 1;
            summary.digest = FxBuildHasher.hash_one((summary.digest, digest));
            if session.negotiated().is_modern() {
                let of_page = time_to_live(&page);
                summary.time_to_live = Some(summary.time_to_live.map_or(of_page, |so_far| so_far.min(of_page)));
            }
            let Some(next) = next else { return Ok(summary) };
            if summary.pages == MAX_PAGES {
                return Err(self.refuse(format!("it has more than {MAX_PAGES} pages")));
            }
            cursor = Some(next.into());
            page = match self.page(session, cursor.as_deref()).await {
                Err(failure) if quirks::may_mean_the_end(cursor.as_deref()) && is_rejection(&failure) => {
                    return Ok(summary);
                }
                page => page?,
            };
        }
    }

    /// Requests one page. `cursor` is JSON.
    async fn page(&self, session: &Session, cursor: Option<&str>) -> Result<Message, Failure> {
        let members: &[&str] = match cursor {
            Some(cursor) => &[r#""cursor":"#, cursor],
            None => &[],
        };
        session.request(Request { method: self.method, members, ..Request::default() }).await
    }

    /// Returns `None` if the server has no such list.
    async fn first_page(&self, session: &Session, is_declared: bool) -> Result<Option<Message>, Failure> {
        if is_declared {
            // Many servers declare resources and have no method for templates, and some modern ones declare all lists.
            let may_be_missing = self.key != TOOLS.key || session.negotiated().is_modern();
            return match self.page(session, None).await {
                Err(failure) if may_be_missing && is_unknown_method(&failure) => Ok(None),
                page => page.map(Some),
            };
        }
        let limit = UNDECLARED_LIST_TIMEOUT.min(session.settings.startup_timeout / 2);
        let cause = match session.runtime.timeout(limit, self.page(session, None)).await {
            Ok(Err(failure)) if is_unknown_method(&failure) => return Ok(None),
            Ok(Err(failure)) if is_rejection(&failure) => failure.to_string(),
            Ok(page) => return page.map(Some),
            Err(_) => format!("no answer within {} ms", limit.as_millis()),
        };
        tracing::warn!("{}: it declares no {}, and lists none: {cause}", session.settings.server_name, self.key);
        Ok(None)
    }

    fn items<'a>(&self, page: &'a Message) -> Result<&'a str, Failure> {
        // The parser has located `tools` already, which saves reading the largest list once more.
        let items =
            if self.key == TOOLS.key { page.field(Field::Tools) } else { json::members(page.body(), [self.key])[0] };
        match items {
            Some(items) => Ok(items),
            None if quirks::is_null_list(page.body(), self.key) => Ok("[]"),
            None => Err(self.refuse(format!("the server answered {}", excerpt(page.body())))),
        }
    }

    pub fn refuse(&self, why: impl Display) -> Failure {
        Failure::Invalid(format!("its {} list is refused: {why}", self.noun))
    }
}

/// Whether the server itself has answered with an error, without asking us to come back later.
fn is_rejection(failure: &Failure) -> bool {
    failure.rpc().is_some() && !failure.is_transport() && failure.status() != Some(429)
}

fn is_unknown_method(failure: &Failure) -> bool {
    failure.rpc().is_some_and(|error| error.code == RpcError::METHOD_NOT_FOUND)
}

/// The specification says to take a missing or negative `ttlMs` for 0.
fn time_to_live(page: &Message) -> Duration {
    let [millis] = json::members(page.body(), ["ttlMs"]);
    let millis: f64 = millis.and_then(|millis| millis.parse().ok()).unwrap_or(0.0);
    Duration::from_millis(millis as u64)
}
