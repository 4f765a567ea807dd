//! Sends one HTTP request. The row's headers and cookies go to its own origin and nowhere else.

use cordis_secrets::origin::same_origin;
use host_abi::{HttpRequest, HttpResponse, Runtime};
use mcp_wire::headers;
use url::Url;

use super::cookies::Cookies;
use crate::config::Remote;
use crate::failure::Failure;
use crate::negotiated::SessionId;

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

pub struct Sender {
    pub remote: Remote,
    pub runtime: Runtime,
    cookies: Cookies,
}

impl Sender {
    pub fn new(remote: &Remote, runtime: &Runtime) -> Self {
        Self { remote: remote.clone(), runtime: runtime.clone(), cookies: Cookies::default() }
    }

    pub fn is_own_origin(&self, url: &Url) -> bool {
        std::ptr::eq(&self.remote.url, url) || same_origin(&self.remote.url, url)
    }

    pub async fn send(
        &self,
        url: &Url,
        exchange: Exchange<'_>,
        authorization: Option<&str>,
    ) -> Result<HttpResponse, Failure> {
        let is_own_origin = self.is_own_origin(url);
        let pending = {
            let cookies;
            let mut request = HttpRequest::new(exchange.method, url.as_str(), exchange.body);
            for (name, value) in exchange.headers {
                request.header(name, value);
            }
            if let Some(value) = authorization {
                request.header("authorization", value);
            }
            if let Some(session) = exchange.session.filter(|session| same_origin(&session.issuer, url)) {
                request.header(headers::SESSION, &session.value);
            }
            if is_own_origin {
                for (name, value) in self.remote.headers.iter().filter(|(name, _)| *name != "cookie") {
                    request.header(name, value);
                }
                let configured = self.remote.headers.get("cookie").map(String::as_str);
                cookies = self.cookies.header(url, configured);
                if let Some(value) = cookies.as_deref().or(configured) {
                    request.header("cookie", value);
                }
            }
            self.runtime.http(&request)
        };
        match pending.await {
            Ok(response) => {
                if is_own_origin {
                    self.cookies.store(url, &response);
                }
                Ok(response)
            }
            Err(error) => Err(error.into()),
        }
    }
}
