//! OAuth. The `login` command gets tokens and stores them; a running row's [`Keeper`] sends and renews them.
//!
//! The two meet only in the token file, so they may be in different processes.

mod authorization;
mod callback;
mod challenge;
mod client;
mod discovery;
mod grant;
mod keeper;
mod login;
mod store;
mod web;

use std::io;
use std::time::Duration;

use host_abi::{Caller, Runtime};
use rmcp::transport::auth::AuthError;

use self::discovery::DiscoveryError;
pub use self::keeper::{Keeper, Token};
use self::store::{Store, StoreError};
use self::web::{Web, WebError};
use crate::config::{Remote, Settings};
use crate::excerpt::excerpt;
use crate::failure::Failure;

/// Why `login` or `logout` came to nothing.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("a login applies only to the HTTP transports")]
    NotRemote,
    #[error("its Authorization header, or the password in its URL, wins over a login; remove that first")]
    HeaderWins,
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
    #[error(
        "the login page is not at the origin of {0} and has not said which issuer it speaks for; if you trust that \
         issuer, set `oauth.issuer` to it"
    )]
    UnprovenIssuer(String),
    #[error("cannot listen for the browser on 127.0.0.1: {0}")]
    Callback(#[from] io::Error),
    #[error("the address that was entered does not belong to this login")]
    ForeignAnswer,
    #[error("the login was not finished within {} minutes", .0.as_secs() / 60)]
    Abandoned(Duration),
    #[error("the answer does not come from the authorization server that was asked")]
    WrongIssuer,
    #[error("the authorization server has refused the login: {0}")]
    Denied(String),
    #[error("{}", excerpt(&.0.to_string()))]
    Protocol(#[from] AuthError),
    #[error(transparent)]
    Web(#[from] WebError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn remote_of(settings: &Settings) -> Result<&Remote, LoginError> {
    settings.target.remote().ok_or(LoginError::NotRemote)
}

pub async fn login(settings: Settings, runtime: &Runtime, caller: &Caller) -> Result<String, LoginError> {
    let name = settings.server_name.clone();
    login::run(settings, runtime, caller).await.map(|()| format!("logged in to {name}"))
}

/// Deletes the login, and then asks the authorization server to revoke its tokens.
pub async fn logout(settings: &Settings, runtime: &Runtime) -> Result<String, LoginError> {
    let (name, remote) = (&settings.server_name, remote_of(settings)?);
    let lock = Store::new(name, &remote.url)?.lock(runtime).await?;
    let record = lock.store().read();
    lock.remove()?;
    let grant = match record {
        Ok(record) => record.grant.filter(|grant| grant.tokens.is_some()),
        Err(_) => return Ok(format!("removed the unreadable login of {name}")),
    };
    let Some(grant) = grant else { return Ok(format!("there was no login to {name}")) };
    if let Err(error) = grant.revoke(&Web::new(remote, runtime)).await {
        tracing::warn!("{name}: its tokens are deleted here, but could not be revoked: {error}");
    }
    Ok(format!("logged out of {name}"))
}
