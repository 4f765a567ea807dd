//! Serves many clients over Streamable HTTP: all rows at `/mcp`, and each row at `/mcp/NAME`.

mod admission;
mod body;
mod endpoint;
mod events;
mod metrics;
mod mirrors;
mod port;
mod response;
mod sessions;
mod work;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, StatusCode};
use tokio::net::TcpListener;

pub use self::admission::Admission;
use self::endpoint::Endpoint;
pub use self::port::bind;
use self::response::Response;
use self::sessions::Sessions;
use crate::gateway::{Gateway, IsShown};
use crate::tokens::LiveTokens;
pub use crate::tokens::{StoredToken, TokenError, TokenStore};

impl Gateway {
    /// Serves until [`stop`](Self::stop) is called, and returns once the requests in flight are answered. A legacy
    /// session is forgotten when it has been idle for `session_idle`.
    ///
    /// On a runtime with one thread, it starts further threads while there are many connections.
    pub async fn serve_http(&self, listener: TcpListener, admission: Admission, session_idle: Duration) {
        let sessions = (!self.state.options.is_stateless).then(|| Sessions::new(session_idle));
        let waiting_uploads = tokio::sync::Semaphore::new(body::MAX_WAITING_UPLOADS);
        let named_tokens = admission.named_tokens.clone().map(LiveTokens::new);
        let endpoint = Arc::new(Endpoint { gateway: self.clone(), admission, named_tokens, sessions, waiting_uploads });
        let shared = Arc::clone(&endpoint);
        let respond = move |request| route(Arc::clone(&shared), request);
        tokio::select! {
            () = port::serve(listener, respond, self.state.stopping.clone()) => {}
            () = endpoint.follow_tokens() => {}
        }
    }

    /// Offers what `render` returns at `/metrics`, to the tokens that narrow nothing. `render` is given a function that
    /// tells whether the page may name a row, or a row's tool by its own name.
    #[must_use]
    pub fn with_metrics(mut self, render: impl Fn(&IsShown<'_>) -> String + Send + Sync + 'static) -> Self {
        self.metrics = Some(Arc::new(render));
        self
    }

    /// Closes the gateway's ports and ends its clients' subscriptions.
    pub fn stop(&self) {
        self.state.stopping.cancel();
    }
}

async fn route(endpoint: Arc<Endpoint>, request: Request<Incoming>) -> Response {
    let stopping = &endpoint.gateway.state.stopping;
    let is_read = [Method::GET, Method::HEAD].contains(request.method());
    let mut response = match request.uri().path() {
        path if path == "/mcp" || path.starts_with("/mcp/") => {
            endpoint.handle(request).await.unwrap_or_else(Into::into)
        }
        "/healthz" | "/metrics" if !is_read => response::method_not_allowed("GET, HEAD"),
        "/metrics" => metrics::handle(&endpoint, request.headers()).unwrap_or_else(Into::into),
        // This needs no token, so it tells nothing about the rows.
        "/healthz" if stopping.is_cancelled() => response::text(StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        "/healthz" => response::text(StatusCode::OK, "ok\n"),
        _ => response::empty(StatusCode::NOT_FOUND),
    };
    if stopping.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
