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

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{any, get};
use tokio::net::TcpListener;

pub use self::admission::Admission;
use self::endpoint::Endpoint;
pub use self::port::bind;
use self::sessions::Sessions;
use crate::gateway::{Gateway, IsShown};
use crate::tokens::LiveTokens;
pub use crate::tokens::{StoredToken, TokenError, TokenStore};

impl Gateway {
    /// Serves until [`stop`](Self::stop) is called, and returns once the requests in flight are answered. A legacy
    /// session is forgotten when it has been idle for `session_idle`.
    pub async fn serve_http(&self, listener: TcpListener, admission: Admission, session_idle: Duration) {
        let sessions = (!self.state.options.is_stateless).then(|| Sessions::new(session_idle));
        let waiting_uploads = tokio::sync::Semaphore::new(body::MAX_WAITING_UPLOADS);
        let named_tokens = admission.named_tokens.clone().map(LiveTokens::new);
        let endpoint = Arc::new(Endpoint { gateway: self.clone(), admission, named_tokens, sessions, waiting_uploads });
        let routes = Router::new()
            .route("/mcp", any(endpoint::handle))
            .route("/mcp/", any(endpoint::handle))
            .route("/mcp/{*row}", any(endpoint::handle))
            .route("/metrics", get(metrics::handle))
            .route("/healthz", get(health))
            .with_state(Arc::clone(&endpoint));
        tokio::select! {
            () = port::serve(listener, routes, self.state.stopping.clone()) => {}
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

/// Needs no token, so it tells nothing about the rows.
async fn health(State(endpoint): State<Arc<Endpoint>>) -> (StatusCode, &'static str) {
    if endpoint.gateway.state.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}
