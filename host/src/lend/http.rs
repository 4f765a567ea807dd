//! The HTTP client that plugins borrow.

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RErr, ROk, ROption, RSlice, RStr, RVec};
use async_ffi::{FfiContext, FfiFuture, FfiPoll};
use cordis_http::{Body, Bytes, Client, HeaderMap, HeaderName, HeaderValue, Method};
use futures_util::FutureExt;
use host_abi::raw;

/// The client adds this many headers of its own.
const ADDED_HEADERS: usize = 4;

/// Why a request was not sent.
#[derive(Debug, thiserror::Error)]
enum InvalidRequest {
    #[error("invalid HTTP method")]
    Method,
    #[error("the request has too many headers")]
    TooManyHeaders,
    #[error("the header {0} is not valid HTTP")]
    Header(String),
}

pub(super) fn send(
    client: &Client,
    method: &str,
    url: &str,
    headers: &[raw::Labelled<'_>],
    body: &[u8],
) -> raw::Promise<raw::ResponseRef> {
    let (method, headers) = match parse_head(method, headers) {
        Ok(head) => head,
        Err(error) => return FfiFuture::new(std::future::ready(RErr(error.to_string().into()))),
    };
    FfiFuture::new(client.send(method, url, headers, Bytes::copy_from_slice(body)).map(|outcome| {
        let response = outcome.map(|response| {
            let (head, body) = response.into_parts();
            let response = Response { status: head.status.as_u16(), headers: head.headers, body, chunk: Bytes::new() };
            raw::ResponseRef::from_value(response, TD_Opaque)
        });
        response.map_err(|error| error.to_string().into()).into()
    }))
}

fn parse_head(method: &str, headers: &[raw::Labelled<'_>]) -> Result<(Method, HeaderMap), InvalidRequest> {
    let method = method.parse().map_err(|_| InvalidRequest::Method)?;
    let mut parsed =
        HeaderMap::try_with_capacity(headers.len() + ADDED_HEADERS).map_err(|_| InvalidRequest::TooManyHeaders)?;
    for header in headers {
        match (HeaderName::from_bytes(header.label.as_bytes()), HeaderValue::from_bytes(&header.bytes)) {
            (Ok(name), Ok(value)) => parsed.append(name, value),
            _ => return Err(InvalidRequest::Header(header.label.to_string())),
        };
    }
    Ok((method, parsed))
}

struct Response {
    status: u16,
    headers: HeaderMap,
    body: Body,
    chunk: Bytes,
}

impl raw::ResponseApi for Response {
    fn status(&self) -> u16 {
        self.status
    }

    fn header(&self, name: RStr<'_>) -> ROption<RSlice<'_, u8>> {
        self.headers.get(name.as_str()).map(|value| value.as_bytes().into()).into()
    }

    fn headers(&self) -> RVec<raw::Labelled<'_>> {
        self.headers
            .iter()
            .map(|(name, value)| raw::Labelled { label: name.as_str().into(), bytes: value.as_bytes().into() })
            .collect()
    }

    fn poll_advance(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<raw::Outcome<bool>> {
        // The previous chunk is dropped first, so that the connection can use its buffer again.
        self.chunk = Bytes::new();
        let has_advanced = context.with_context(|context| self.body.poll_chunk(context)).map(|outcome| match outcome {
            Ok(Some(chunk)) => {
                self.chunk = chunk;
                ROk(true)
            }
            Ok(None) => ROk(false),
            Err(error) => RErr(error.to_string().into()),
        });
        has_advanced.into()
    }

    fn chunk(&self) -> RSlice<'_, u8> {
        self.chunk[..].into()
    }

    fn release(&mut self) {
        self.body.release();
    }
}
