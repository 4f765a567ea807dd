//! What a server asks of a client, and the client's answers.

use std::borrow::Cow;

use super::untranslatable::{Untranslatable, require_capability};
use super::{elicitation, sampling};
use crate::json::edit::{changed_or, edit_object};
use crate::protocol::method;
use crate::{Object, Revision};

/// The parameters of a server's request, for a client of revision `to` that has declared `client_capabilities`.
/// Those of a method that we do not know pass as they are.
pub fn server_request<'a>(
    method: &str,
    params: &'a str,
    to: Revision,
    client_capabilities: &str,
) -> Result<Cow<'a, str>, Untranslatable> {
    let translate = match method {
        method::SAMPLE => sampling::request,
        method::ELICIT => elicitation::request,
        method::LIST_ROOTS => return require_capability(client_capabilities, &["roots"]).map(|()| params.into()),
        _ => return Ok(params.into()),
    };
    let mut request = Object::parse(params);
    let mut changed = translate(&mut request, to, client_capabilities)?;
    if to != Revision::V2025_11_25 {
        changed |= request.remove("task").is_some();
    }
    Ok(if changed { request.to_json().into() } else { params.into() })
}

/// A client's result for a server's request, for a server of revision `to`.
pub fn client_response<'a>(method: &str, result: &'a str, to: Revision) -> Cow<'a, str> {
    let edited = match method {
        method::SAMPLE => edit_object(result, |result| sampling::response(result, to)),
        method::ELICIT => edit_object(result, elicitation::response),
        _ => None,
    };
    changed_or(edited, result)
}
