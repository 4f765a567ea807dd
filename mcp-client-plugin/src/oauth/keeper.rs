//! Supplies a running row with its access token, and renews it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use host_abi::Runtime;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::challenge::{Challenge, MAX_SCOPES};
use super::grant::{Grant, Tokens};
use super::store::{Lock, Record, Store, StoreError};
use super::web::{Web, WebError};
use crate::config::{Settings, Target};
use crate::failure::{Failure, LoginNeeded};

/// How soon a login or a logout in another process is noticed.
const REREAD: Duration = Duration::from_millis(500);
/// How long a failed refresh stands for all who need one.
const FAILURE_HOLD: Duration = Duration::from_secs(1);
/// How long after a failed refresh none is tried ahead of a refusal.
const EARLY_HOLD: Duration = Duration::from_secs(30);

pub struct Token {
    /// The value of `Authorization`.
    pub header: String,
    tokens: Tokens,
    serial: u64,
    /// Set while the server refuses it although it is new, so that another refresh would not help.
    pub is_futile: AtomicBool,
}

pub struct Keeper {
    server_name: String,
    store: Store,
    web: Web,
    runtime: Runtime,
    state: Mutex<State>,
    /// Whether the server has ever taken a token on a POST, and on a GET. With `sse`, it must on a GET.
    pub takes_posts: AtomicBool,
    pub takes_gets: AtomicBool,
    /// Held for the whole of a refresh, by its task. Holds the last failure and its time.
    renewal: Arc<tokio::sync::Mutex<Option<(Duration, Failure)>>>,
}

#[derive(Default)]
struct State {
    /// The grant in the file at `read_at`. After a refresh that could not be written, `grant` is newer.
    stored: Option<Grant>,
    read_at: Duration,
    unreadable: Option<String>,
    grant: Option<Grant>,
    token: Option<Arc<Token>>,
    serial: u64,
}

impl State {
    fn adopt(&mut self, grant: Option<Grant>) {
        if grant != self.grant {
            self.serial += 1;
            self.token = grant.as_ref().and_then(|grant| grant.tokens.clone()).map(|tokens| {
                let header = format!("Bearer {}", tokens.access);
                Arc::new(Token { header, tokens, serial: self.serial, is_futile: AtomicBool::new(false) })
            });
            self.grant = grant;
        }
    }
}

impl Keeper {
    /// `None` for a row to which no login applies.
    pub fn new(settings: &Settings, runtime: &Runtime) -> Option<Arc<Self>> {
        let remote = settings.target.remote().filter(|remote| !remote.has_authorization())?;
        let keeper = Self {
            server_name: settings.server_name.clone(),
            store: Store::new(&settings.server_name, &remote.url).ok()?,
            web: Web::new(remote, runtime),
            runtime: runtime.clone(),
            state: Mutex::default(),
            takes_posts: AtomicBool::new(false),
            takes_gets: AtomicBool::new(matches!(settings.target, Target::Sse(_))),
            renewal: Arc::default(),
        };
        keeper.reread();
        Some(Arc::new(keeper))
    }

    /// All that a request of a row without a login costs.
    pub fn has_token(&self) -> bool {
        self.current().is_some()
    }

    fn current(&self) -> Option<Arc<Token>> {
        let state = self.state.lock();
        if self.runtime.now() - state.read_at < REREAD {
            return state.token.clone();
        }
        drop(state);
        self.reread()
    }

    /// Whether there has been a login, even one that has ended.
    pub fn has_grant(&self) -> bool {
        self.state.lock().grant.is_some()
    }

    /// Takes up what a login, a logout or another host's refresh has changed.
    pub fn reread(&self) -> Option<Arc<Token>> {
        let mut state = self.state.lock();
        let read = self.store.read();
        (state.read_at, state.unreadable) = (self.runtime.now(), read.as_ref().err().map(ToString::to_string));
        if let Some(Record { grant, .. }) = read.ok().filter(|record| record.grant != state.stored) {
            state.stored.clone_from(&grant);
            let oauth = self.web.remote.oauth.as_ref();
            state.adopt(grant.filter(|grant| oauth.is_none_or(|oauth| oauth.accepts(&grant.issuer))));
        }
        state.token.clone()
    }

    /// The token to send. One that is due is renewed first; if that fails, it is still worth a try.
    pub async fn token(self: &Arc<Self>) -> Option<Arc<Token>> {
        let token = self.current()?;
        // While the authorization server is in trouble, calls do not wait for it unless the token is refused.
        let is_troubled = || {
            self.renewal
                .try_lock()
                .is_ok_and(|last| last.as_ref().is_some_and(|(at, _)| self.runtime.now() - *at < EARLY_HOLD))
        };
        if token.tokens.are_due() && !is_troubled() {
            Box::pin(self.renew(&token, false)).await.unwrap_or(Some(token))
        } else {
            Some(token)
        }
    }

    /// The token to try after the server has refused this one, if there is any.
    ///
    /// Only the refusal of a POST proves that a token is of no more use.
    pub async fn replace(
        self: &Arc<Self>,
        refused: Option<&Arc<Token>>,
        by_post: bool,
    ) -> Result<Option<Arc<Token>>, Failure> {
        match self.reread() {
            Some(token) if token.is(refused) && token.is_futile.load(Relaxed) => Ok(None),
            Some(token) if token.is(refused) || token.tokens.are_due() => {
                self.renew(&token, by_post && token.is(refused)).await
            }
            other => Ok(other),
        }
    }

    /// One refresh serves all calls of this row, by the mutex, and all other hosts, by the file's lock.
    async fn renew(self: &Arc<Self>, old: &Arc<Token>, is_spent: bool) -> Result<Option<Arc<Token>>, Failure> {
        let mut turn = Arc::clone(&self.renewal).lock_owned().await;
        let Some(refresh_token) = old.tokens.refresh.clone() else { return Ok(None) };
        let current = self.state.lock().token.clone();
        match &*turn {
            _ if !old.is(current.as_ref()) => return Ok(current),
            Some((at, failure)) if self.runtime.now() - *at < FAILURE_HOLD => return Err(failure.clone()),
            _ => {}
        }
        let lock = self.store.lock(&self.runtime).await.map_err(cannot_renew)?;
        let current = self.reread();
        let Some(grant) = self.state.lock().grant.clone().filter(|_| old.is(current.as_ref())) else {
            return Ok(current);
        };
        // The answer holds the only copy of the next refresh token, so it must outlive a call that is cancelled.
        let (keeper, old, (finish, finished)) = (Arc::clone(self), Arc::clone(old), oneshot::channel());
        let refresh = async move {
            let outcome = keeper.refresh(grant, &refresh_token, is_spent, lock).await.map_err(|error| match error {
                _ if error.is_final() => keeper.needs_login(&error, Some(&old)),
                _ => cannot_renew(error),
            });
            *turn = outcome.clone().err().map(|failure| (keeper.runtime.now(), failure));
            let _ = finish.send(outcome);
        };
        self.runtime.spawn(refresh).detach();
        finished.await.map_err(|_| cannot_renew("the row is stopping"))??;
        Ok(self.state.lock().token.clone())
    }

    async fn refresh(&self, mut grant: Grant, refresh_token: &str, is_spent: bool, lock: Lock) -> Result<(), WebError> {
        let outcome = match grant.refresh(&self.web, refresh_token).await {
            Err(WebError::Refused { code, .. }) if code == "invalid_grant" => {
                grant.tokens = grant.tokens.filter(|_| !is_spent).map(|tokens| Tokens { refresh: None, ..tokens });
                "can no longer be renewed"
            }
            refreshed => {
                grant.tokens = Some(refreshed?);
                "has been renewed"
            }
        };
        tracing::debug!("{}: the login {outcome}", self.server_name);
        let record = Record { grant: Some(grant.clone()), ..self.store.read().unwrap_or_default() };
        self.state.lock().adopt(Some(grant));
        if let Err(error) = lock.write(record).await {
            tracing::error!("{}: its renewed login lasts only as long as this row: {error}", self.server_name);
        }
        Ok(())
    }

    /// Waits for a refresh in flight to be stored.
    pub async fn settle(&self) {
        drop(self.renewal.lock().await);
    }

    /// Notes a challenge for the next login. The scopes that a token has lacked add up.
    pub async fn note(&self, challenge: Challenge, lacks_scopes: bool) -> Result<(), StoreError> {
        let lock = self.store.lock(&self.runtime).await?;
        let before = self.store.read()?;
        let mut record = before.clone();
        if lacks_scopes {
            for scope in challenge.scopes {
                if record.wanted_scopes.len() < MAX_SCOPES && !record.wanted_scopes.contains(&scope) {
                    record.wanted_scopes.push(scope);
                }
            }
        } else {
            record.challenge = Some(challenge);
        }
        if record == before { Ok(()) } else { lock.write(record).await }
    }

    pub fn needs_login(&self, cause: &dyn std::fmt::Display, refused: Option<&Arc<Token>>) -> Failure {
        let aside = self.state.lock().unreadable.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        Failure::LoginNeeded(Box::new(LoginNeeded {
            server_name: self.server_name.clone(),
            cause: format!("{cause}{aside}"),
            refused: refused.map(|token| token.serial),
        }))
    }

    /// Resolves once there is another token than the one that was not good enough.
    pub async fn logged_in(&self, need: &LoginNeeded) {
        while self.reread().is_none_or(|token| Some(token.serial) == need.refused) {
            self.runtime.sleep(REREAD).await;
        }
    }
}

impl Token {
    pub fn is(&self, other: Option<&Arc<Self>>) -> bool {
        other.is_some_and(|other| other.serial == self.serial)
    }
}

fn cannot_renew(cause: impl std::fmt::Display) -> Failure {
    Failure::Lost(format!("cannot renew the login: {cause}"))
}
