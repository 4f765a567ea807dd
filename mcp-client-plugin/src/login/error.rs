//! Why `login` or `logout` has failed.

use std::io;
use std::time::Duration;

use super::discovery::DiscoveryError;
use crate::failure::Failure;
use crate::oauth::store::StoreError;
use crate::oauth::web::WebError;

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("a login applies only to the HTTP transports")]
    NotRemote,
    #[error("its Authorization header, or the password in its URL, wins over a login; remove that first")]
    HasAuthorizationHeader,
    #[error("there is nobody to show the login page to")]
    Unattended,
    #[error(transparent)]
    Unreachable(Failure),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("the authorization server does not register clients; register one there, and set `oauth.clientId`")]
    NoClient,
    #[error("cannot register a client: {0}; `oauth.clientId` can name one that you have registered")]
    Registration(WebError),
    #[error(
        "`oauth.clientId` was used with {known}, but the server now names {named}; if that is right, log out first"
    )]
    IssuerChanged { known: String, named: String },
    #[error("the system gives no random numbers: {0}")]
    Random(#[from] getrandom::Error),
    #[error("cannot listen for the browser on 127.0.0.1: {0}")]
    Callback(#[from] io::Error),
    #[error("the address that was entered does not belong to this login")]
    WrongState,
    #[error("the login was not finished within oauth.authorizationTimeoutMs ({} ms)", .0.as_millis())]
    Timeout(Duration),
    #[error("the answer does not come from the authorization server that was asked")]
    WrongIssuer,
    #[error("the authorization server has refused the login: {0}")]
    Denied(String),
    #[error(transparent)]
    Web(#[from] WebError),
    #[error(transparent)]
    Store(#[from] StoreError),
}
