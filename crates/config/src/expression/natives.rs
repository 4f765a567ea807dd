//! The Rust functions that the scripts in `js/` call. Expressions cannot reach them directly.

use cordis_os::Environment;
use cordis_os::files::find_executable;
use rquickjs::prelude::Func;
use rquickjs::{Ctx, Object};
// `quirks` is the URL API as browsers and Node define it.
use url::{Url, quirks};

pub(super) fn natives<'js>(context: &Ctx<'js>, environment: Environment) -> rquickjs::Result<Object<'js>> {
    let natives = Object::new(context.clone())?;
    natives.set("findNode", Func::from(move || find_node(&environment)))?;
    natives.set("parseUrl", Func::from(parse_url))?;
    natives.set("urlPart", Func::from(url_part))?;
    natives.set("withUrlPart", Func::from(with_url_part))?;
    natives.set("fileUrl", Func::from(|path: String| Url::from_file_path(path).ok().map(String::from)))?;
    Ok(natives)
}

/// Links are not resolved, because version managers tell by the name of the link which program is meant.
fn find_node(environment: &Environment) -> Option<String> {
    let node = find_executable("node", environment.var("PATH")?, environment.folder())?;
    environment.folder().join(node).to_str().map(Into::into)
}

fn parse_url(input: String, base: Option<String>) -> Option<String> {
    let url = match base {
        Some(base) => Url::parse(&base).ok()?.join(&input),
        None => Url::parse(&input),
    };
    url.ok().map(Into::into)
}

fn url_part(href: String, part: String) -> Option<String> {
    let url = Url::parse(&href).ok()?;
    Some(match part.as_str() {
        "origin" => quirks::origin(&url),
        "protocol" => quirks::protocol(&url).into(),
        "username" => quirks::username(&url).into(),
        "password" => quirks::password(&url).into(),
        "host" => quirks::host(&url).into(),
        "hostname" => quirks::hostname(&url).into(),
        "port" => quirks::port(&url).into(),
        "pathname" => quirks::pathname(&url).into(),
        "search" => quirks::search(&url).into(),
        "hash" => quirks::hash(&url).into(),
        _ => return None,
    })
}

/// As in Node, a value that does not fit leaves the URL as it is.
fn with_url_part(href: String, part: String, value: String) -> Option<String> {
    let mut url = Url::parse(&href).ok()?;
    match part.as_str() {
        "protocol" => _ = quirks::set_protocol(&mut url, &value),
        "username" => _ = quirks::set_username(&mut url, &value),
        "password" => _ = quirks::set_password(&mut url, &value),
        "host" => _ = quirks::set_host(&mut url, &value),
        "hostname" => _ = quirks::set_hostname(&mut url, &value),
        "port" => _ = quirks::set_port(&mut url, &value),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => return None,
    }
    Some(url.into())
}
