//! One request to the model: sending it, reading the answer as it comes, and trying again.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use cordis_http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use cordis_http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use cordis_secrets::credentials::basic_credentials;
use mcp_wire::EventParser;
use serde_json::Value;

use crate::endpoint::{Endpoint, KEY_HELP};
use crate::error::{ModelError, TurnError, error_message, is_transient_status};
use crate::frontend::AnswerOutput;
use crate::stream::{MAX_REPLY_BYTES, ReplyBuilder, TOO_LARGE};

const RETRIES: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(500);
/// An endpoint that asks for a longer wait is not waited for.
const MAX_DELAY: Duration = Duration::from_secs(60);
/// A model on a CPU may read a long prompt for minutes before it writes.
const READ_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Client {
    endpoint: Endpoint,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint }
    }

    pub fn model(&self) -> &str {
        &self.endpoint.model
    }

    /// Fills `reply`, which holds what has come so far if this fails or is dropped.
    pub async fn complete(
        &self,
        body: Bytes,
        reply: &mut ReplyBuilder,
        output: &mut impl AnswerOutput,
    ) -> Result<(), TurnError> {
        let mut retries = 0;
        loop {
            let error = match self.attempt(body.clone(), reply, output).await {
                // Text that has been shown cannot be taken back, so only a reply without any is tried again.
                Err(TurnError::Model(error)) if !reply.has_text() => error,
                outcome => return outcome,
            };
            let Some(delay) = retry_delay(&error, retries) else { return Err(error.into()) };
            retries += 1;
            tracing::warn!("{error}; retry {retries} of {RETRIES} in {:.1} s", delay.as_secs_f64());
            *reply = ReplyBuilder::default();
            tokio::time::sleep(delay).await;
        }
    }

    async fn attempt(
        &self,
        body: Bytes,
        reply: &mut ReplyBuilder,
        output: &mut impl AnswerOutput,
    ) -> Result<(), TurnError> {
        let mut response = self.send(body).await?;
        let content_type = header(response.headers(), CONTENT_TYPE.as_str()).unwrap_or_default();
        // Some endpoints do not stream when there are tools.
        if content_type.starts_with("application/json") {
            let text = reply.add_whole(&whole_body(&mut response).await?)?;
            return output.write(text).await.map_err(TurnError::Output);
        }
        if content_type.starts_with("text/html") {
            return Err(ModelError::Unreadable("it is a web page".into()).into());
        }
        let mut events = EventParser::new(MAX_REPLY_BYTES);
        while let Some(chunk) = next_chunk(&mut response).await? {
            let mut rest = &chunk[..];
            while let Some(event) = events.next_event(&mut rest).map_err(|_| TOO_LARGE)? {
                if event.data.trim_ascii() == b"[DONE]" {
                    return Ok(());
                }
                if event.is_message() || event.name == "error" {
                    let text = reply.add_chunk(&event.data)?;
                    output.write(text).await.map_err(TurnError::Output)?;
                }
            }
        }
        if !reply.has_finish_reason() {
            return Err(ModelError::Disconnected("the stream ended before the model had finished".into()).into());
        }
        Ok(())
    }

    async fn send(&self, body: Bytes) -> Result<Response, ModelError> {
        let Endpoint { http, url, key, .. } = &self.endpoint;
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (USER_AGENT, HeaderValue::from_static(concat!("cordis-mcp/", env!("CARGO_PKG_VERSION")))),
        ]);
        let from_url = || format!("Basic {}", basic_credentials(url)?).parse().ok();
        if let Some(authorization) = key.as_ref().map(|key| key.authorization.clone()).or_else(from_url) {
            headers.insert(AUTHORIZATION, authorization);
        }
        match within_read_timeout(http.send(Method::POST, url.as_str(), headers, body)).await? {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(self.read_refusal(response).await),
            Err(error) if error.is_connect() => {
                Err(ModelError::Unreachable { address: self.endpoint.address(), cause: error.to_string() })
            }
            Err(error) => Err(ModelError::Disconnected(error.to_string())),
        }
    }

    async fn read_refusal(&self, mut response: Response) -> ModelError {
        let status = response.status();
        let retry_after = retry_after(response.headers());
        let body = whole_body(&mut response).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
        let error = body.get("error").unwrap_or(&body);
        // OpenAI also answers 429 when the account has no credit left, and waiting does not help with that.
        let is_out_of_credit = ["type", "code"].into_iter().any(|field| error[field] == "insufficient_quota");
        let is_transient = is_transient_status(status.as_u16().into()) && !is_out_of_credit;
        let message = error_message(error) + &self.advice(status, retry_after);
        ModelError::Refused { status, message, is_transient, retry_after }
    }

    /// What the user can do about a refusal, as the end of its message.
    fn advice(&self, status: StatusCode, retry_after: Option<Duration>) -> String {
        match status.as_u16() {
            401 | 403 => match &self.endpoint.key {
                Some(key) => format!("; the key came from {}", key.variable),
                None => format!("; no key was sent. {KEY_HELP}"),
            },
            404 | 405 => format!("; check the model's name, and the URL {}", self.endpoint.address()),
            300..=399 => "; redirects are not followed, so give the final URL as the base URL".into(),
            _ => match retry_after {
                Some(wait) if wait > MAX_DELAY => format!("; it asks to try again in {} s", wait.as_secs()),
                _ => String::new(),
            },
        }
    }
}

/// How long to wait before the next attempt, or `None` if there should be no further one.
fn retry_delay(error: &ModelError, retries_so_far: u32) -> Option<Duration> {
    let requested = match error {
        ModelError::Refused { is_transient: true, retry_after, .. } => *retry_after,
        ModelError::Disconnected(_) | ModelError::TransientFailure(_) => None,
        _ => return None,
    };
    let random_fraction = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
    let backoff = (FIRST_DELAY * (1 << retries_so_far)).mul_f64(1.0 - random_fraction / 4.0);
    let delay = requested.unwrap_or(backoff);
    (retries_so_far < RETRIES && delay <= MAX_DELAY).then_some(delay)
}

async fn within_read_timeout<T>(read: impl Future<Output = T>) -> Result<T, ModelError> {
    tokio::time::timeout(READ_TIMEOUT, read).await.map_err(|_| ModelError::TimedOut(READ_TIMEOUT))
}

async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, ModelError> {
    let chunk = within_read_timeout(response.body_mut().chunk()).await?;
    chunk.map_err(|error| ModelError::Disconnected(error.to_string()))
}

async fn whole_body(response: &mut Response) -> Result<Vec<u8>, ModelError> {
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(response).await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(TOO_LARGE);
        }
    }
    Ok(body)
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_units = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let until_date = || {
        let date = httpdate::parse_http_date(header(headers, RETRY_AFTER.as_str())?).ok()?;
        date.duration_since(SystemTime::now()).ok()
    };
    in_units("retry-after-ms", 1000.0).or_else(|| in_units(RETRY_AFTER.as_str(), 1.0)).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_read_in_each_of_its_spellings() {
        let read = |name: &str, value: &str| {
            retry_after(&HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]))
        };
        assert_eq!(read("retry-after", "2"), Some(Duration::from_secs(2)));
        assert_eq!(read("retry-after-ms", "250"), Some(Duration::from_millis(250)));
        let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!((3000..=3600).contains(&read("retry-after", &in_an_hour).unwrap().as_secs()));
        for nonsense in ["-1", "NaN", "1e300", "soon"] {
            assert_eq!(read("retry-after", nonsense), None);
        }
    }

    #[test]
    fn the_waits_double_and_end() {
        let delay =
            |retries| retry_delay(&ModelError::Disconnected(String::new()), retries).map(|delay| delay.as_millis());
        for (retries, most) in [(0, 500), (1, 1000), (2, 2000), (3, 4000)] {
            assert!((most * 3 / 4..=most).contains(&delay(retries).unwrap()));
        }
        assert_eq!(delay(RETRIES), None);
    }
}
