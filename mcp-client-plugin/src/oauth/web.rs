//! Requests to an authorization server and for metadata, through the host's HTTP client.

use std::pin::pin;
use std::time::Duration;

use cordis_secrets::origin::{is_loopback, same_origin};
use host_abi::{Elapsed, HttpError, HttpRequest, HttpResponse, Runtime};
use serde_json::Value;
use url::Url;

use crate::config::{OAuth, Remote};
use crate::excerpt::excerpt;

const MAX_BODY: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;
/// The most that a pause of the process takes from a time limit.
const TIMEOUT_STEP: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, thiserror::Error)]
pub enum WebError {
    #[error("a login needs https, or a server on this machine, which {0} is not")]
    Insecure(String),
    #[error("{origin}: {cause}")]
    Failed { origin: String, cause: ExchangeError },
    #[error("the authorization server answered HTTP {status} {}", excerpt(&format!("{code} {description}")))]
    Refused { status: u16, code: String, description: String },
    #[error("the authorization server's answer has no {0}")]
    Lacks(&'static str),
}

/// Why a request has no complete answer.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ExchangeError {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    TooManyRedirects,
    #[error("the answer is larger than {MAX_BODY} bytes")]
    TooLarge,
    #[error("no answer within {} ms; oauth.requestTimeoutMs can allow more", .0.as_millis())]
    Timeout(Duration),
}

impl WebError {
    /// Whether the authorization server has refused for good, so that trying again later would not help.
    pub fn is_final(&self) -> bool {
        let Self::Refused { status, code, .. } = self else { return false };
        let is_temporary =
            matches!(status, 408 | 429 | 500..) || ["temporarily_unavailable", "server_error"].contains(&code.as_str());
        !is_temporary && (matches!(status, 400 | 401) || !code.is_empty())
    }

    pub fn is_local_shortage(&self) -> bool {
        let Self::Failed { cause: ExchangeError::Http(error), .. } = self else { return false };
        cordis_os::describes_shortage(&error.to_string())
    }
}

/// Like [`Runtime::timeout`], but counts only the time in which the process runs. After SIGSTOP or a suspend, an answer
/// that waits in the socket is therefore still read.
pub async fn timeout_while_running<T>(
    runtime: &Runtime,
    limit: Duration,
    future: impl Future<Output = T>,
) -> Result<T, Elapsed> {
    let mut future = pin!(future);
    let mut remaining = limit;
    while remaining > TIMEOUT_STEP {
        if let Ok(value) = runtime.timeout(TIMEOUT_STEP, &mut future).await {
            return Ok(value);
        }
        remaining -= TIMEOUT_STEP;
    }
    runtime.timeout(remaining, future).await
}

pub struct Web {
    pub remote: Remote,
    /// The row's `oauth` field, or the defaults.
    pub oauth: OAuth,
    /// The limit on each request.
    pub timeout: Duration,
    runtime: Runtime,
}

impl Web {
    pub fn new(remote: &Remote, runtime: &Runtime) -> Self {
        let oauth = remote.oauth.as_deref().cloned().unwrap_or_default();
        Self { remote: remote.clone(), timeout: oauth.request_timeout(), oauth, runtime: runtime.clone() }
    }

    /// Parses an address that may be contacted. Plain HTTP is only for a server on this machine, so that a remote one
    /// cannot direct us to a local service.
    pub fn admit(&self, address: &str) -> Result<Url, WebError> {
        let is_local = |url: &Url| url.scheme() == "http" && is_loopback(url) && is_loopback(&self.remote.url);
        let url = Url::parse(address).ok().filter(|url| url.scheme() == "https" || is_local(url));
        url.ok_or_else(|| WebError::Insecure(excerpt(address)))
    }

    /// The answer, unless it is a refusal. Some servers send one with the status 200.
    pub async fn post(&self, address: &str, headers: &[(&str, &str)], body: &str) -> Result<Value, WebError> {
        let (status, answer) = self.send("POST", address, headers, body.as_bytes()).await?;
        let [code, description] = ["error", "error_description"].map(|name| answer[name].as_str().unwrap_or(""));
        if (200..300).contains(&status) && code.is_empty() {
            return Ok(answer);
        }
        Err(WebError::Refused { status, code: code.into(), description: description.into() })
    }

    /// The status, and the body if that is JSON. A request holds codes and secrets, so it is never redirected to
    /// another origin.
    pub async fn send(
        &self,
        method: &str,
        address: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<(u16, Value), WebError> {
        let first = self.admit(address)?;
        let exchange = async {
            let mut url = first.clone();
            for _ in 0..=MAX_REDIRECTS {
                let mut response = self.runtime.http(&self.request(method, &url, headers, body)).await?;
                let is_redirect = matches!((response.status(), method), (307 | 308, _) | (301..=303, "GET"));
                let next = response.header("location").and_then(|location| url.join(location).ok());
                if let Some(next) = next.filter(|next| is_redirect && same_origin(next, &first)) {
                    url = next;
                    continue;
                }
                return Ok((response.status(), read_json(&mut response).await?));
            }
            Err(ExchangeError::TooManyRedirects)
        };
        let cause = match timeout_while_running(&self.runtime, self.timeout, exchange).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(cause)) => cause,
            Err(Elapsed) => ExchangeError::Timeout(self.timeout),
        };
        Err(WebError::Failed { origin: first.origin().ascii_serialization(), cause })
    }

    fn request<'a>(
        &'a self,
        method: &'a str,
        url: &'a Url,
        headers: &'a [(&'a str, &'a str)],
        body: &'a [u8],
    ) -> HttpRequest<'a> {
        let mut request = HttpRequest::new(method, url.as_str(), body);
        request.header("accept", "application/json");
        for (name, value) in headers {
            request.header(name, value);
        }
        if same_origin(url, &self.remote.url) {
            for (name, value) in self.remote.headers.iter().filter(|(name, _)| *name != "authorization") {
                request.header(name, value);
            }
        } else {
            request.header("user-agent", Remote::USER_AGENT);
        }
        request
    }
}

/// Null if the body is not JSON.
async fn read_json(response: &mut HttpResponse) -> Result<Value, ExchangeError> {
    // A server that answers every path as its MCP endpoint opens an endless stream.
    if response.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream")) {
        return Ok(Value::Null);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > MAX_BODY {
            return Err(ExchangeError::TooLarge);
        }
        body.extend_from_slice(chunk);
    }
    Ok(serde_json::from_slice(&body).unwrap_or_default())
}
