//! Sends HTTP requests to a server, with the row's login if it has one, and follows redirects.

use std::collections::VecDeque;
use std::sync::Arc;

pub use cordis_secrets::origin::same_origin;
use host_abi::{HttpResponse, Runtime};
use mcp_wire::headers;
use parking_lot::Mutex;
use url::Url;

use super::bearer::Bearer;
use super::reply;
pub use super::sender::Exchange;
use super::sender::Sender;
use crate::config::Remote;
use crate::failure::{Failure, Refusal};
use crate::negotiated::SessionId;
use crate::oauth::Keeper;

const MAX_REDIRECTS: usize = 5;
/// Enough for a whole chain of redirects for each of POST, GET and DELETE.
const MAX_KNOWN_REDIRECTS: usize = 3 * MAX_REDIRECTS;

pub struct Endpoint {
    pub runtime: Runtime,
    sender: Sender,
    keeper: Option<Arc<Keeper>>,
    /// The latest 301 and 302 redirects of harmless requests.
    known_redirects: Mutex<VecDeque<Redirect>>,
}

#[derive(PartialEq)]
struct Redirect {
    method: &'static str,
    from: Url,
    to: Url,
}

/// A response, and where it came from if that is not where the request went.
pub struct Reached {
    pub response: HttpResponse,
    pub redirected_to: Option<Url>,
}

impl Endpoint {
    pub fn new(remote: &Remote, runtime: &Runtime, keeper: Option<Arc<Keeper>>) -> Self {
        Self {
            runtime: runtime.clone(),
            sender: Sender::new(remote, runtime),
            keeper,
            known_redirects: Mutex::default(),
        }
    }

    pub fn url(&self) -> &Url {
        &self.sender.remote.url
    }

    /// The session that a response has opened.
    pub fn issued_session(&self, reached: &Reached) -> Option<SessionId> {
        let issuer = reached.redirected_to.as_ref().unwrap_or(self.url()).clone();
        reached
            .response
            .header(headers::SESSION)
            .filter(|value| !value.is_empty())
            .map(|value| SessionId { value: value.into(), issuer })
    }

    /// Sends the request and follows redirects. Any status counts as a response, unless it calls for a login.
    pub async fn send(&self, exchange: Exchange<'_>) -> Result<Reached, Failure> {
        let mut redirected_to = None;
        for _ in 0..=MAX_REDIRECTS {
            let url = redirected_to.as_ref().or(exchange.url).unwrap_or(self.url());
            let response = self.visit(url, exchange).await?;
            if matches!(response.status(), 401 | 403) && !self.sender.is_own_origin(url) {
                return Err(Failure::Invalid(format!(
                    "the server redirects to {}, which answers HTTP {} and gets none of the row's credentials; if you \
                     trust it, set `url` to the address there",
                    url.origin().ascii_serialization(),
                    response.status()
                )));
            }
            // After a 303 a POST has been run, and must not be sent again.
            let is_redirect = matches!(response.status(), 301 | 302 | 307 | 308)
                || (response.status() == 303 && exchange.method == "GET");
            let Some(location) = is_redirect.then(|| response.header("location")).flatten() else {
                return Ok(Reached { response, redirected_to });
            };
            let next = url.join(location).ok().filter(|next| next.scheme() == "https" || next.scheme() == url.scheme());
            let next =
                next.ok_or_else(|| Failure::Invalid("the server redirects to an address that is not https".into()))?;
            if matches!(response.status(), 301 | 302) {
                let redirect = Redirect { method: exchange.method, from: url.clone(), to: next.clone() };
                if !self.may_follow(redirect, exchange.has_effects) {
                    return Ok(Reached { response, redirected_to });
                }
            }
            redirected_to = Some(next);
            response.release();
        }
        Err(Failure::Invalid(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    /// A 301 or 302 may also come after a POST has been run. So a request with effects follows one only if a harmless
    /// request got the very same redirect, which shows that the address redirects whatever is sent to it.
    fn may_follow(&self, redirect: Redirect, has_effects: bool) -> bool {
        let mut known = self.known_redirects.lock();
        if known.contains(&redirect) {
            return true;
        }
        if !has_effects {
            known.push_front(redirect);
            known.truncate(MAX_KNOWN_REDIRECTS);
        }
        !has_effects
    }

    /// Passes a success through, and reads anything else into a refusal of the request with this id.
    pub async fn accept(&self, response: HttpResponse, id: Option<u64>) -> Result<HttpResponse, Box<Refusal>> {
        if (200..300).contains(&response.status()) {
            Ok(response)
        } else {
            Err(Box::pin(reply::refusal(response, id, &self.runtime)).await)
        }
    }

    /// One step of a chain of redirects. The work of a login is boxed, so that a row without one does not carry it.
    async fn visit(&self, url: &Url, exchange: Exchange<'_>) -> Result<HttpResponse, Failure> {
        let Some(keeper) = self.keeper.as_ref().filter(|_| self.sender.is_own_origin(url)) else {
            return self.sender.send(url, exchange, None).await;
        };
        let mut refusal = None;
        if !keeper.has_token() {
            let response = self.sender.send(url, exchange, None).await?;
            if !matches!(response.status(), 401 | 403) {
                return Ok(response);
            }
            refusal = Some(response);
        }
        Box::pin(Bearer { sender: &self.sender, keeper, url, exchange }.send(refusal)).await
    }
}
