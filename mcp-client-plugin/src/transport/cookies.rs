//! The cookies of one connection. A load balancer uses them to send a session's requests to the same backend.

use cookie_store::{CookieStore, RawCookie};
use host_abi::HttpResponse;
use parking_lot::Mutex;
use url::Url;

/// These two limits are what RFC 6265, section 6.1, asks a client to support.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

/// Cookies may be credentials, so they stay in memory and are never logged.
#[derive(Default)]
pub struct Cookies(Mutex<Option<CookieStore>>);

impl Cookies {
    /// Stores the cookies that a response from `url` sets.
    pub fn store(&self, url: &Url, response: &HttpResponse) {
        if response.header("set-cookie").is_none() {
            return;
        }
        let headers =
            response.headers().filter(|(name, value)| *name == "set-cookie" && value.len() <= MAX_COOKIE_BYTES);
        let cookies = headers.filter_map(|(_, value)| RawCookie::parse(str::from_utf8(value).ok()?).ok());
        let mut store = self.0.lock();
        let store = store.get_or_insert_default();
        for cookie in cookies {
            // A cookie that has expired, or that is for another site, is refused.
            let _ = store.insert_raw(&cookie, url);
        }
        if store.iter_any().count() > MAX_COOKIES {
            let mut kept: Vec<_> = store.iter_unexpired().cloned().collect();
            kept.truncate(MAX_COOKIES);
            let Ok(smaller) = CookieStore::from_cookies(kept.into_iter().map(Ok::<_, std::convert::Infallible>), false);
            *store = smaller;
        }
    }

    /// The `Cookie` header for a request to `url`, or `None` if no cookie has been stored for it. `configured` is the
    /// row's own header, whose cookies win over stored ones of the same name.
    pub fn header(&self, url: &Url, configured: Option<&str>) -> Option<String> {
        let store = self.0.lock();
        let is_configured = |name: &str| {
            let mut pairs = configured.unwrap_or_default().split(';');
            pairs.any(|pair| pair.split('=').next().map(str::trim) == Some(name))
        };
        let stored = store.as_ref()?.get_request_values(url).filter(|(name, _)| !is_configured(name));
        let mut pairs: Vec<_> = stored.map(|(name, value)| format!("{name}={value}")).collect();
        if pairs.is_empty() {
            return None;
        }
        pairs.extend(configured.map(String::from));
        Some(pairs.join("; "))
    }
}
