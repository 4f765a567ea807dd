//! The HTTP client that plugins borrow.

mod client;

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RErr, ROk, ROption, RSlice, RStr, RVec};
use async_ffi::{FfiContext, FfiFuture, FfiPoll};
use bytes::Bytes;
use cordis_os::Environment;
pub use cordis_secrets::origin::is_loopback;
use host_abi::raw;
use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body::Body as _;
use parking_lot::Mutex;
use reqwest::{Body, Request, Url};
use tokio::runtime::Handle;

pub use self::client::{HttpClientError, describe_http_error, http_client, http_client_in};

/// How long a released body gets to end before its connection is closed instead.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// How many more chunks a released body may have before its connection is closed instead.
const RELEASE_CHUNKS: usize = 64;

/// Holds one client for each kind of URL that can have a proxy of its own. Each is built on first use.
pub(super) struct Client {
    environment: Environment,
    loopback: OnceLock<reqwest::Client>,
    http: OnceLock<reqwest::Client>,
    https: OnceLock<reqwest::Client>,
    /// Most requests go to the same address as the one before, and parsing it is a twentieth of a small call.
    last_url: Mutex<Option<Url>>,
}

/// Why a request was not sent.
#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error(transparent)]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Client(#[from] HttpClientError),
    #[error(transparent)]
    Method(#[from] http::method::InvalidMethod),
    #[error(transparent)]
    TooManyHeaders(#[from] http::header::MaxSizeReached),
    #[error("the header {0} is not valid HTTP")]
    Header(String),
}

impl Client {
    pub(super) fn new(environment: Environment) -> Self {
        Self {
            environment,
            loopback: OnceLock::new(),
            http: OnceLock::new(),
            https: OnceLock::new(),
            last_url: Mutex::default(),
        }
    }

    fn parse(&self, url: &str) -> Result<Url, url::ParseError> {
        let mut last = self.last_url.lock();
        match last.as_ref().filter(|last| last.as_str() == url) {
            Some(known) => Ok(known.clone()),
            None => Ok(last.insert(Url::parse(url)?).clone()),
        }
    }

    /// A failure to build the client is not remembered, so the next request tries again.
    fn client_for(&self, url: &Url) -> Result<&reqwest::Client, HttpClientError> {
        let slot = match url.scheme() {
            _ if is_loopback(url) => &self.loopback,
            "https" => &self.https,
            _ => &self.http,
        };
        if let Some(client) = slot.get() {
            return Ok(client);
        }
        let client = http_client_in(url, &self.environment)?;
        Ok(slot.get_or_init(|| client))
    }

    pub(super) fn send(
        &self,
        handle: &Handle,
        method: &str,
        url: &str,
        headers: &[raw::Labelled<'_>],
        body: &[u8],
    ) -> raw::Promise<raw::ResponseRef> {
        let begin = || {
            let url = self.parse(url)?;
            Ok::<_, RequestError>(self.client_for(&url)?.execute(request(method, url, headers, body)?))
        };
        let mut pending = match begin() {
            Ok(pending) => pending,
            Err(error) => return FfiFuture::new(std::future::ready(RErr(error.to_string().into()))),
        };
        let handle = handle.clone();
        FfiFuture::new(poll_fn(move |context| {
            // A call may be polled by any executor.
            let _context = handle.enter();
            let response = ready!(Pin::new(&mut pending).poll(context)).map(|response| {
                let (head, body) = http::Response::from(response).into_parts();
                let response = Response {
                    status: head.status.as_u16(),
                    headers: head.headers,
                    body: Some(body),
                    chunk: Bytes::new(),
                    handle: handle.clone(),
                };
                raw::ResponseRef::from_value(response, TD_Opaque)
            });
            Poll::Ready(response.map_err(|error| describe_http_error(error).into()).into())
        }))
    }
}

fn request(method: &str, url: Url, headers: &[raw::Labelled<'_>], body: &[u8]) -> Result<Request, RequestError> {
    let mut request = Request::new(Method::from_bytes(method.as_bytes())?, url);
    request.headers_mut().try_reserve(headers.len() + 3)?;
    for header in headers {
        match (HeaderName::from_bytes(header.label.as_bytes()), HeaderValue::from_bytes(&header.bytes)) {
            (Ok(name), Ok(value)) => request.headers_mut().append(name, value),
            _ => return Err(RequestError::Header(header.label.to_string())),
        };
    }
    // Compressing middleware tends to hold back the events of a stream, so compression is not asked for. A response
    // that is compressed all the same is decoded.
    request.headers_mut().entry(ACCEPT_ENCODING).or_insert(const { HeaderValue::from_static("identity") });
    if !body.is_empty() {
        *request.body_mut() = Some(Bytes::copy_from_slice(body).into());
    }
    Ok(request)
}

struct Response {
    status: u16,
    headers: HeaderMap,
    body: Option<Body>,
    chunk: Bytes,
    handle: Handle,
}

fn poll_chunk(body: &mut Body, context: &mut Context<'_>) -> Poll<reqwest::Result<Option<Bytes>>> {
    while !body.is_end_stream() {
        match ready!(Pin::new(&mut *body).poll_frame(context)).transpose()?.map(|frame| frame.into_data()) {
            Some(Ok(chunk)) => return Poll::Ready(Ok(Some(chunk))),
            Some(Err(_trailers)) => {}
            None => break,
        }
    }
    Poll::Ready(Ok(None))
}

/// Discards the rest of a body, or as much of it as `chunks_left` allows.
fn poll_discard(body: &mut Body, chunks_left: &mut usize, context: &mut Context<'_>) -> Poll<()> {
    while *chunks_left > 0
        && let Ok(Some(_)) = ready!(poll_chunk(body, context))
    {
        *chunks_left -= 1;
    }
    Poll::Ready(())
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
        let polled = match &mut self.body {
            Some(body) => context.with_context(|context| poll_chunk(body, context)),
            None => Poll::Ready(Ok(None)),
        };
        let has_advanced = polled.map(|outcome| match outcome {
            Ok(Some(chunk)) => {
                self.chunk = chunk;
                ROk(true)
            }
            Ok(None) => ROk(false),
            Err(error) => RErr(describe_http_error(error).into()),
        });
        has_advanced.into()
    }

    fn chunk(&self) -> RSlice<'_, u8> {
        self.chunk[..].into()
    }

    fn release(&mut self) {
        let Some(mut body) = self.body.take() else { return };
        let mut chunks_left = RELEASE_CHUNKS;
        let mut discard = move |context: &mut Context<'_>| poll_discard(&mut body, &mut chunks_left, context);
        if discard(&mut Context::from_waker(Waker::noop())).is_pending() {
            self.handle.spawn(async move { tokio::time::timeout(RELEASE_TIMEOUT, poll_fn(discard)).await });
        }
    }
}
