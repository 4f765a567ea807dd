//! Which proxy the environment names for an address.

use cordis_os::Environment;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use url::Url;

use crate::error::Error;

const SOCKS_PORT: u16 = 1080;

/// A proxy that cannot be used is an error, because going around it may show traffic that the user wants hidden.
pub(crate) fn for_origin(origin: &Uri, environment: &Environment) -> Result<Option<Intercept>, Error> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|name| Some((*name, environment.text(name).filter(|value| !value.is_empty())?)))
    };
    // In a CGI program, HTTP_PROXY comes from the `Proxy` header of a stranger's request.
    let is_cgi = environment.var("REQUEST_METHOD").is_some();
    let for_scheme = match origin.scheme_str() {
        Some("https") => first_set(&["HTTPS_PROXY", "https_proxy"]),
        _ if is_cgi => first_set(&["http_proxy"]),
        _ => first_set(&["HTTP_PROXY", "http_proxy"]),
    };
    let Some((variable, value)) = for_scheme.or_else(|| first_set(&["ALL_PROXY", "all_proxy"])) else {
        return Ok(None);
    };
    let address = normalise(value).ok_or(Error::InvalidProxy(variable))?;
    let exceptions = first_set(&["NO_PROXY", "no_proxy"]).map_or("", |(_, hosts)| hosts);
    let matcher = Matcher::builder().all(address.as_str()).no(exceptions).build_strict();
    Ok(matcher.map_err(|_| Error::InvalidProxy(variable))?.intercept(origin))
}

fn normalise(value: &str) -> Option<Url> {
    let address = match value.split_once("://") {
        None => format!("http://{value}"),
        // GNOME's proxy settings export this scheme.
        Some(("socks", rest)) => format!("socks5h://{rest}"),
        Some(_) => value.to_owned(),
    };
    let mut address = Url::parse(&address).ok()?;
    if address.scheme().starts_with("socks") && address.port().is_none() {
        address.set_port(Some(SOCKS_PORT)).ok()?;
    }
    Some(address)
}
