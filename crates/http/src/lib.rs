//! An HTTP/1.1 client on `hyper`, with kept-alive connections, TLS and proxies. It follows no redirects, and never
//! sends a request twice.
//!
//! General clients give each connection a task of its own, and waking that costs more than the rest of a small request.
//! Here a connection runs on the task that waits for its response.

mod body;
mod client;
mod connect;
mod connection;
mod decoder;
mod error;
mod pool;
mod proxy;
mod tls;

pub use bytes::Bytes;
pub use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};

pub use crate::body::Body;
pub use crate::client::Client;
pub use crate::error::Error;

/// A response whose body is still to be read.
pub type Response = http::Response<Body>;
