//! Opens the byte stream to an origin: directly or through a proxy, and with TLS if its scheme says so.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use tower_service::Service;

use crate::error::Cause;

/// An event stream can be silent for hours. These probes notice a peer that is gone, and keep routers from forgetting
/// the connection.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);
const PROBES: u32 = 3;
/// How long sent data may stay unacknowledged.
#[cfg(target_os = "linux")]
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) trait Stream: hyper::rt::Read + hyper::rt::Write + Send + Sync + Unpin {}

impl<T: hyper::rt::Read + hyper::rt::Write + Send + Sync + Unpin> Stream for T {}

/// The way to one origin.
pub(crate) struct Route {
    /// Its scheme, host and port.
    pub(crate) origin: Uri,
    pub(crate) proxy: Option<Intercept>,
    pub(crate) tls: Arc<ClientConfig>,
}

impl Route {
    /// The proxy, if it reads the requests and sends them on, instead of carrying bytes.
    pub(crate) fn forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|proxy| !is_socks(proxy) && self.origin.scheme() == Some(&Scheme::HTTP))
    }

    pub(crate) async fn connect(&self) -> Result<Box<dyn Stream>, Cause> {
        let origin = self.origin.clone();
        let Some(proxy) = &self.proxy else { return open(self.with_tls(tcp()), origin).await };
        let address = proxy.uri().clone();
        if self.forwarding_proxy().is_some() {
            return open(self.with_tls(tcp()), address).await;
        }
        if is_socks(proxy) {
            return open(self.with_tls(Socks(proxy.clone())), origin).await;
        }
        let mut tunnel = Tunnel::new(address, self.with_tls(tcp()));
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        open(self.with_tls(tunnel), origin).await
    }

    /// The result adds TLS only for an `https` address.
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        (connector, Arc::clone(&self.tls)).into()
    }
}

async fn open<C>(mut connector: C, address: Uri) -> Result<Box<dyn Stream>, Cause>
where
    C: Service<Uri, Response: Stream + 'static, Error = Cause>,
{
    Ok(Box::new(connector.call(address).await?))
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(PROBE_INTERVAL));
    connector.set_keepalive_interval(Some(PROBE_INTERVAL));
    connector.set_keepalive_retries(Some(PROBES));
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(DELIVERY_TIMEOUT));
    connector
}

fn is_socks(proxy: &Intercept) -> bool {
    proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"))
}

/// Connects through a SOCKS proxy. The library's connectors would block the thread while they look a name up.
struct Socks(Intercept);

type TcpStream = <HttpConnector as Service<Uri>>::Response;

impl Service<Uri> for Socks {
    type Response = TcpStream;
    type Error = Cause;
    type Future = Pin<Box<dyn Future<Output = Result<TcpStream, Cause>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Cause>> {
        Ok(()).into()
    }

    fn call(&mut self, origin: Uri) -> Self::Future {
        Box::pin(through_socks(self.0.clone(), origin))
    }
}

async fn through_socks(proxy: Intercept, origin: Uri) -> Result<TcpStream, Cause> {
    let address = proxy.uri().clone();
    let version = proxy.uri().scheme_str().unwrap_or_default();
    // With the other two schemes, the proxy looks the name up.
    let origin = match version {
        "socks4" => look_up(origin, SocketAddr::is_ipv4).await?,
        "socks5" => look_up(origin, |_| true).await?,
        _ => origin,
    };
    if version.starts_with("socks4") {
        return Ok(SocksV4::new(address, tcp()).call(origin).await?);
    }
    let mut connector = SocksV5::new(address, tcp());
    if let Some((user, password)) = proxy.raw_auth() {
        connector = connector.with_auth(user.into(), password.into());
    }
    Ok(connector.call(origin).await?)
}

async fn look_up(origin: Uri, is_usable: fn(&SocketAddr) -> bool) -> Result<Uri, Cause> {
    let host_and_port = origin.authority().map(ToString::to_string).unwrap_or_default();
    let found = tokio::net::lookup_host(host_and_port).await?.find(is_usable);
    let found = found.ok_or_else(|| io::Error::other("the name has no address that the SOCKS proxy takes"))?;
    Ok(format!("http://{found}").parse()?)
}
