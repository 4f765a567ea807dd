//! Sends HTTP requests to a server with the row's credentials, which go to its own origin and nowhere else.

use std::collections::VecDeque;
use std::sync::Arc;

use host_abi::{HttpError, HttpRequest, HttpResponse, Runtime};
use mcp_wire::headers;
use parking_lot::Mutex;
use url::Url;

use super::bearer::Bearer;
use super::reply;
use crate::config::Remote;
use crate::failure::{Failure, Refusal};
use crate::negotiated::SessionId;
use crate::oauth::Keeper;

const MAX_REDIRECTS: usize = 5;

pub struct Endpoint {
    pub remote: Remote,
    pub runtime: Runtime,
    keeper: Option<Arc<Keeper>>,
    /// Where harmless requests have lately been redirected to.
    moved_to: Mutex<VecDeque<Url>>,
}

/// A request, apart from the row's own headers.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub method: &'static str,
    /// The row's URL, if none.
    pub url: Option<&'a Url>,
    pub headers: &'a [(&'a str, &'a str)],
    pub session: Option<&'a SessionId>,
    pub body: &'a [u8],
    /// Whether harm could come of the server running it twice.
    pub has_effects: bool,
}

impl<'a> Exchange<'a> {
    /// One without a body, to the row's URL.
    pub fn bare(method: &'static str, headers: &'a [(&'a str, &'a str)], session: Option<&'a SessionId>) -> Self {
        Self { method, url: None, headers, session, body: &[], has_effects: false }
    }
}

/// A response, and where it came from if that is not where the request went.
pub struct Reached {
    pub response: HttpResponse,
    pub redirected_to: Option<Url>,
}

pub fn same_origin(a: &Url, b: &Url) -> bool {
    (a.scheme(), a.host_str(), a.port_or_known_default()) == (b.scheme(), b.host_str(), b.port_or_known_default())
}

impl Endpoint {
    pub fn new(remote: &Remote, runtime: &Runtime, keeper: Option<Arc<Keeper>>) -> Self {
        Self { remote: remote.clone(), runtime: runtime.clone(), keeper, moved_to: Mutex::default() }
    }

    pub fn url(&self) -> &Url {
        &self.remote.url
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
            if matches!(response.status(), 401 | 403) && !self.is_own(url) {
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
            if matches!(response.status(), 301 | 302) && !self.has_moved_to(&next, exchange) {
                return Ok(Reached { response, redirected_to });
            }
            redirected_to = Some(next);
            response.release();
        }
        Err(Failure::Invalid(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    /// A 301 or 302 may also come after a POST has been run. So a call follows only where harmless requests were sent.
    fn has_moved_to(&self, url: &Url, exchange: Exchange<'_>) -> bool {
        let mut moved_to = self.moved_to.lock();
        if !exchange.has_effects && !moved_to.contains(url) {
            moved_to.truncate(MAX_REDIRECTS);
            moved_to.push_front(url.clone());
        }
        moved_to.contains(url)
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
        let bearer = || {
            let keeper = self.keeper.as_ref().filter(|_| self.is_own(url))?;
            Some(Bearer { endpoint: self, keeper, url, exchange })
        };
        if let Some(bearer) = bearer().filter(|bearer| bearer.keeper.has_token()) {
            return Box::pin(bearer.send(None)).await;
        }
        let response = self.send_once(url, exchange, None).await?;
        match matches!(response.status(), 401 | 403).then(bearer).flatten() {
            Some(bearer) => Box::pin(bearer.send(Some(response))).await,
            None => Ok(response),
        }
    }

    fn is_own(&self, url: &Url) -> bool {
        std::ptr::eq(self.url(), url) || same_origin(self.url(), url)
    }

    pub fn send_once(
        &self,
        url: &Url,
        exchange: Exchange<'_>,
        authorization: Option<&str>,
    ) -> impl Future<Output = Result<HttpResponse, HttpError>> + use<> {
        let mut request = HttpRequest::new(exchange.method, url.as_str(), exchange.body);
        for (name, value) in exchange.headers.iter().copied().chain(authorization.map(|value| ("authorization", value)))
        {
            request.header(name, value);
        }
        if let Some(session) = exchange.session.filter(|session| same_origin(&session.issuer, url)) {
            request.header(headers::SESSION, &session.value);
        }
        if self.is_own(url) {
            for (name, value) in &self.remote.headers {
                request.header(name, value);
            }
        }
        self.runtime.http(&request)
    }
}
