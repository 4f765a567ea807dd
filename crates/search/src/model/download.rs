//! Downloads one file from Hugging Face, or from a mirror of it.

use std::time::Duration;

use cordis_http::header::{CONTENT_LENGTH, ETAG, LOCATION, USER_AGENT};
use cordis_http::{Bytes, Client, HeaderMap, HeaderValue, Method, Response};
use cordis_os::Environment;
use url::Url;

use super::error::ModelError;
use super::files::{Content, MAX_FILE_BYTES};

const MAX_REDIRECTS: usize = 5;
/// The limit on each wait for more of an answer. A mirror may have to fetch the file before it answers.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// How far the download of a file has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// How many bytes have arrived. The first report for a file has none.
    pub bytes: u64,
    /// The size of the file, if the server has told it.
    pub total: Option<u64>,
}

pub struct Downloaded {
    pub content: Content,
    /// The commit that the hub has taken the file from.
    pub commit: Option<String>,
    /// The checksum that the hub has given. It gives one only for large files.
    pub announced_sha256: Option<String>,
}

pub async fn download(
    mut url: Url,
    environment: &Environment,
    report: &impl Fn(Progress),
) -> Result<Downloaded, ModelError> {
    let (mut commit, mut announced_sha256) = (None, None);
    let client = Client::new(environment.clone());
    for redirects in 0..=MAX_REDIRECTS {
        let host = host_of(&url);
        let agent = HeaderValue::from_static(concat!("cordis-mcp/", env!("CARGO_PKG_VERSION")));
        let request = client.send(Method::GET, url.as_str(), HeaderMap::from_iter([(USER_AGENT, agent)]), Bytes::new());
        let response = within_timeout(&host, request).await?;
        let status = response.status();
        commit = commit.or_else(|| hex_header(&response, "x-repo-commit", 40));
        announced_sha256 = announced_sha256.or_else(|| hex_header(&response, "x-linked-etag", 64));
        if status.is_success() {
            // The ETag of a storage server, to which the hub redirects, is another kind of hash.
            if redirects == 0 {
                announced_sha256 = announced_sha256.or_else(|| hex_header(&response, ETAG.as_str(), 64));
            }
            let bytes = read_body(response, &host, report).await?;
            let content = tokio::task::spawn_blocking(|| Content::new(bytes)).await?;
            return Ok(Downloaded { content, commit, announced_sha256 });
        }
        if !status.is_redirection() {
            return Err(ModelError::Status { host, status });
        }
        let location = response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
        let is_as_safe = |next: &Url| next.scheme() == "https" || next.scheme() == url.scheme();
        url = location.filter(is_as_safe).ok_or(ModelError::BadRedirect { host })?;
    }
    Err(ModelError::BadRedirect { host: host_of(&url) })
}

/// Messages name only the host, because the rest of a URL may hold a password or a signature.
fn host_of(url: &Url) -> String {
    url.host_str().unwrap_or_default().into()
}

/// The value of a header, if it is this many hexadecimal digits, with or without quotes.
fn hex_header(response: &Response, name: &str, digits: usize) -> Option<String> {
    let value = response.headers().get(name)?.to_str().ok()?.trim_matches('"');
    (value.len() == digits && value.bytes().all(|digit| digit.is_ascii_hexdigit())).then(|| value.to_ascii_lowercase())
}

async fn read_body(mut response: Response, host: &str, report: &impl Fn(Progress)) -> Result<Vec<u8>, ModelError> {
    let total = response.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let mut body = Vec::new();
    loop {
        let bytes = body.len() as u64;
        if bytes.max(total.unwrap_or(0)) > MAX_FILE_BYTES {
            return Err(ModelError::TooLarge(MAX_FILE_BYTES));
        }
        report(Progress { bytes, total });
        match within_timeout(host, response.body_mut().chunk()).await? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(body),
        }
    }
}

async fn within_timeout<T>(
    host: &str,
    step: impl Future<Output = Result<T, cordis_http::Error>>,
) -> Result<T, ModelError> {
    let cause = match tokio::time::timeout(READ_TIMEOUT, step).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("nothing has come for {} s", READ_TIMEOUT.as_secs()),
    };
    Err(ModelError::Network { host: host.into(), cause })
}
