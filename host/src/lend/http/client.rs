//! Builds HTTP clients, and describes their failures.

use std::error::Error;
use std::io;
use std::time::Duration;

use cordis_os::{Environment, is_caused_by_shortage, is_resource_shortage};
use cordis_secrets::origin::is_loopback;
use reqwest::{ClientBuilder, NoProxy, Proxy, Url};

use crate::lend::tls;

/// Below the 5 s after which Node and uvicorn close an idle connection: a request that meets such a close cannot be
/// told from one that was delivered, so it could not be sent again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// Why there is no HTTP client.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HttpClientError {
    /// Holds the variable's name. Its value may contain a password.
    #[error("{0} is not the URL of an http, https, socks4 or socks5 proxy")]
    InvalidProxy(&'static str),
    /// The HTTP library has refused the settings.
    #[error("cannot make an HTTP client: {0}")]
    Build(#[from] reqwest::Error),
}

/// The same as [`http_client_in`], with the proxy and certificate variables of this process.
pub fn http_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    let builder = builder(&Environment::of_process());
    if is_loopback(url) { builder.no_proxy().build() } else { builder.build() }
}

/// An HTTP client for `url` like the one that plugins borrow: rustls with the system's trust store, and neither
/// redirects nor retries.
///
/// It uses the proxy variables of `environment`, unless `url` is on loopback. A proxy would connect to its own loopback
/// address, and could read what is sent unencrypted only because it stays on this machine.
pub fn http_client_in(url: &Url, environment: &Environment) -> Result<reqwest::Client, HttpClientError> {
    let mut builder = builder(environment).no_proxy();
    if !is_loopback(url)
        && let Some(proxy) = proxy_for(url.scheme(), environment)?
    {
        builder = builder.proxy(proxy);
    }
    Ok(builder.build()?)
}

fn builder(environment: &Environment) -> ClientBuilder {
    reqwest::Client::builder()
        .tls_backend_preconfigured(tls::client_config(environment))
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_idle_timeout(IDLE_TIMEOUT)
}

/// A proxy that cannot be used is an error, because going around it may show traffic that the user wants hidden.
fn proxy_for(scheme: &str, environment: &Environment) -> Result<Option<Proxy>, HttpClientError> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, environment.text(name).filter(|value| !value.is_empty())?)))
    };
    // In a CGI program, HTTP_PROXY comes from the `Proxy` header of a stranger's request.
    let is_cgi = environment.var("REQUEST_METHOD").is_some();
    let for_scheme = match scheme {
        "https" => first_set(&["HTTPS_PROXY", "https_proxy"]),
        _ if is_cgi => first_set(&["http_proxy"]),
        _ => first_set(&["HTTP_PROXY", "http_proxy"]),
    };
    let Some((variable, value)) = for_scheme.or_else(|| first_set(&["ALL_PROXY", "all_proxy"])) else {
        return Ok(None);
    };
    let address = match value.split_once("://") {
        None => format!("http://{value}"),
        // GNOME's proxy settings export this scheme.
        Some(("socks", rest)) => format!("socks5h://{rest}"),
        Some(_) => value.to_owned(),
    };
    let address = Url::parse(&address).ok().filter(|address| PROXY_SCHEMES.contains(&address.scheme()));
    let proxy = address.and_then(|address| Proxy::all(address).ok()).ok_or(HttpClientError::InvalidProxy(variable))?;
    let exceptions = first_set(&["NO_PROXY", "no_proxy"]).and_then(|(_, hosts)| NoProxy::from_string(hosts));
    Ok(Some(proxy.no_proxy(exceptions)))
}

/// The cause of an HTTP failure in one line, without the URL, which may hold a secret. If the host itself
/// lacks something, [`cordis_os::describes_shortage`] holds for the line.
pub fn describe_http_error(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if !error.is_connect() {
        return cause;
    }
    if is_caused_by_shortage(&error) {
        return format!("this host lacks the resources to connect: {cause}");
    }
    // Without descriptors, name lookup and the trust store fail with errors that do not say so. A pipe takes two, as
    // reading the trust store during a handshake does.
    if let Some(shortage) = io::pipe().err().filter(is_resource_shortage) {
        return format!("this host lacks the resources to connect: {shortage}");
    }
    // This is how rustls reports an answer in plain HTTP.
    let advice = if cause.contains("InvalidContentType") { "; it does not speak TLS, so try http://" } else { "" };
    format!("cannot connect: {cause}{advice}")
}
