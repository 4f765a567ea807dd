//! Sends a request on a connection to its origin.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use cordis_os::Environment;
use cordis_secrets::origin::is_loopback;
use http::header::{ACCEPT, ACCEPT_ENCODING, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::Full;
use parking_lot::Mutex;
use rustls::ClientConfig;
use tokio::runtime::Handle;
use url::{Position, Url};

use crate::body::Body;
use crate::connect::Route;
use crate::decoder::Decoder;
use crate::error::{Cause, Error};
use crate::pool::Pool;
use crate::{proxy, tls};

/// Sends requests with the system's trust store, and with the proxies and certificates that an environment names.
///
/// No request to a loopback address goes through a proxy. That would connect to its own loopback address, and could
/// read what is sent unencrypted only because it stays on this machine.
pub struct Client {
    environment: Environment,
    runtime: Handle,
    tls: OnceLock<Arc<ClientConfig>>,
    pools: Mutex<HashMap<Uri, Arc<Pool>>>,
    /// Most requests go to the same URL as the one before.
    last_target: Mutex<Option<Arc<Target>>>,
}

/// All that follows from a URL.
struct Target {
    url: String,
    pool: Arc<Pool>,
    /// What the request line names.
    resource: Uri,
    host: HeaderValue,
}

impl Client {
    /// Its connections belong to the current tokio runtime, but any executor may poll its futures.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(environment: Environment) -> Self {
        Self {
            environment,
            runtime: Handle::current(),
            tls: OnceLock::new(),
            pools: Mutex::default(),
            last_target: Mutex::default(),
        }
    }

    /// Finds the faults of a URL and of its proxy that [`send`](Self::send) would, without connecting.
    pub fn check(&self, url: &Url) -> Result<(), Error> {
        self.route_to(url).map(drop)
    }

    /// Sends a request, and waits for the head of its response. Dropping the future closes the connection. A user and
    /// a password in `url` are ignored.
    pub fn send(
        &self,
        method: Method,
        url: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> impl Future<Output = Result<http::Response<Body>, Error>> + Send + use<> {
        let target = self.target(url);
        async move {
            let target = target?;
            let mut request = target.request(method, headers, body);
            loop {
                let reused = target.pool.reuse();
                let is_reused = reused.is_some();
                let mut connection = match reused {
                    Some(connection) => connection,
                    // Boxed, so that it does not enlarge the future of every request.
                    None => Box::pin(target.pool.connect()).await?,
                };
                let mut response = pin!(connection.sender.try_send_request(request));
                match poll_fn(|context| connection.poll(context, |context| response.as_mut().poll(context))).await {
                    Ok(mut response) => {
                        let decoder = Decoder::for_response(response.headers_mut());
                        return Ok(response.map(|incoming| Body::new(incoming, connection, decoder)));
                    }
                    // A request comes back only if none of it was written, as when the server has closed an idle
                    // connection.
                    Err(mut failure) => match failure.take_message() {
                        Some(unsent) if is_reused => request = unsent,
                        _ => return Err(Error::Transfer(failure.into_error())),
                    },
                }
            }
        }
    }

    fn target(&self, url: &str) -> Result<Arc<Target>, Error> {
        if let Some(last) = self.last_target.lock().as_ref().filter(|last| last.url == url) {
            return Ok(Arc::clone(last));
        }
        let parsed = Url::parse(url).map_err(invalid_url)?;
        let pool = self.pool_for(&parsed)?;
        let host = &parsed[Position::BeforeHost..Position::AfterPort];
        let path = &parsed[Position::BeforePath..Position::AfterQuery];
        let resource = match pool.route.forwarding_proxy() {
            Some(_) => format!("http://{host}{path}").parse(),
            None => path.parse(),
        };
        let resource = resource.map_err(invalid_url)?;
        let target = Arc::new(Target { url: url.into(), pool, resource, host: host.parse().map_err(invalid_url)? });
        *self.last_target.lock() = Some(Arc::clone(&target));
        Ok(target)
    }

    fn pool_for(&self, url: &Url) -> Result<Arc<Pool>, Error> {
        let origin = origin_of(url)?;
        let mut pools = self.pools.lock();
        if let Some(pool) = pools.get(&origin) {
            return Ok(Arc::clone(pool));
        }
        // Redirects can lead to any number of origins.
        pools.retain(|_, pool| Arc::strong_count(pool) > 1 || !pool.is_empty());
        let pool = Pool::new(self.route_to(url)?, self.runtime.clone());
        pools.insert(origin, Arc::clone(&pool));
        Ok(pool)
    }

    fn route_to(&self, url: &Url) -> Result<Route, Error> {
        let origin = origin_of(url)?;
        let proxy = if is_loopback(url) { None } else { proxy::for_origin(&origin, &self.environment)? };
        let tls = self.tls.get_or_init(|| Arc::new(tls::client_config(&self.environment)));
        Ok(Route { origin, proxy, tls: Arc::clone(tls) })
    }
}

impl Target {
    fn request(&self, method: Method, mut headers: HeaderMap, body: Bytes) -> Request<Full<Bytes>> {
        headers.entry(HOST).or_insert_with(|| self.host.clone());
        headers.entry(ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
        // Compressing middleware tends to hold back the events of a stream, so compression is not asked for. A response
        // that is compressed all the same is decoded.
        headers.entry(ACCEPT_ENCODING).or_insert(const { HeaderValue::from_static("identity") });
        if let Some(credentials) = self.pool.route.forwarding_proxy().and_then(|proxy| proxy.basic_auth()) {
            headers.entry(PROXY_AUTHORIZATION).or_insert_with(|| credentials.clone());
        }
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = self.resource.clone();
        *request.headers_mut() = headers;
        request
    }
}

/// The scheme, the host and the port, which is always named.
fn origin_of(url: &Url) -> Result<Uri, Error> {
    match (url.scheme(), url.host_str(), url.port_or_known_default()) {
        (scheme @ ("http" | "https"), Some(host), Some(port)) => {
            format!("{scheme}://{host}:{port}").parse().map_err(invalid_url)
        }
        _ => Err(Error::Scheme),
    }
}

fn invalid_url(error: impl Into<Cause>) -> Error {
    Error::Url(error.into())
}
