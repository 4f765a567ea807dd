//! Supplies a running row with its access token, and renews it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use host_abi::Runtime;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::challenge::{Challenge, MAX_SCOPES};
use super::grant::{Grant, Tokens};
use super::store::{Draft, Record, Store, StoreError, or_empty_if_damaged};
use super::web::{ExchangeError, Web, WebError, timeout_while_running};
use crate::config::{Settings, Target};
use crate::failure::{Failure, LoginNeeded};

/// How soon a login or a logout in another process is noticed.
const REREAD_INTERVAL: Duration = Duration::from_millis(500);
/// For this long after a failed refresh, requests get its error instead of trying again.
const FAILURE_REUSE_PERIOD: Duration = Duration::from_secs(1);
/// For this long after a failed refresh, a token is renewed only if the server refuses it.
const EARLY_REFRESH_PAUSE: Duration = Duration::from_secs(30);
/// The answer to a refresh is awaited for at least this long, even if the row's requests have stopped waiting for it.
const MIN_REFRESH_TIMEOUT: Duration = Duration::from_secs(30);
const WRITE_RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct Token {
    /// The value of `Authorization`.
    pub header: String,
    tokens: Tokens,
    serial: u64,
    /// Set while the server refuses it although it is new, so that another refresh would not help.
    pub is_refused_when_new: AtomicBool,
}

pub struct Keeper {
    server_name: String,
    store: Store,
    web: Web,
    runtime: Runtime,
    state: Mutex<State>,
    /// Whether the server has ever accepted a token on a POST.
    pub accepts_posts: AtomicBool,
    /// The same for a GET. With `sse` it must, so this starts as true there.
    pub accepts_gets: AtomicBool,
    /// Held from the start of a refresh until its result is stored. Contains the last refresh, if that failed.
    renewal: Arc<tokio::sync::Mutex<Option<FailedRefresh>>>,
}

struct FailedRefresh {
    at: Duration,
    failure: Failure,
}

#[derive(Default)]
struct State {
    /// The grant in the file at `read_at`. Until a refresh has been written, `grant` is newer.
    stored: Option<Grant>,
    read_at: Duration,
    /// Why the file could not be read at `read_at`.
    read_error: Option<String>,
    grant: Option<Grant>,
    token: Option<Arc<Token>>,
    /// Counts the changes of `grant`, and so tells tokens apart.
    serial: u64,
}

impl State {
    fn adopt(&mut self, grant: Option<Grant>) {
        if grant != self.grant {
            self.serial += 1;
            self.token = grant.as_ref().and_then(|grant| grant.tokens.clone()).map(|tokens| {
                let header = format!("Bearer {}", tokens.access);
                Arc::new(Token { header, tokens, serial: self.serial, is_refused_when_new: AtomicBool::new(false) })
            });
            self.grant = grant;
        }
    }
}

impl Keeper {
    /// `None` for a row to which no login applies.
    pub fn new(settings: &Settings, runtime: &Runtime) -> Option<Arc<Self>> {
        let remote = settings.target.remote().filter(|remote| !remote.has_authorization())?;
        let mut web = Web::new(remote, runtime);
        web.timeout = web.timeout.max(MIN_REFRESH_TIMEOUT);
        let keeper = Self {
            server_name: settings.server_name.clone(),
            store: Store::new(&settings.server_name, remote, runtime).ok()?,
            web,
            runtime: runtime.clone(),
            state: Mutex::default(),
            accepts_posts: AtomicBool::new(false),
            accepts_gets: AtomicBool::new(matches!(settings.target, Target::Sse(_))),
            renewal: Arc::default(),
        };
        keeper.reread();
        Some(Arc::new(keeper))
    }

    /// A quick check, with which the requests of a row without a login skip everything else here.
    pub fn has_token(&self) -> bool {
        self.current().is_some()
    }

    fn current(&self) -> Option<Arc<Token>> {
        let state = self.state.lock();
        if self.runtime.now() - state.read_at < REREAD_INTERVAL {
            return state.token.clone();
        }
        drop(state);
        self.reread()
    }

    /// Whether there has been a login, even one that has ended.
    pub fn has_grant(&self) -> bool {
        self.state.lock().grant.is_some()
    }

    /// What tells the current login from others. It holds no token, and stays the same when they are renewed.
    pub fn login(&self) -> Option<String> {
        self.reread();
        let state = self.state.lock();
        let grant = state.grant.as_ref().filter(|grant| grant.tokens.is_some())?;
        Some([&*grant.id, &grant.issuer, &grant.client.id, &grant.scopes.join(" ")].join("\n"))
    }

    /// Takes up what a login, a logout or another host's refresh has changed.
    pub fn reread(&self) -> Option<Arc<Token>> {
        let mut state = self.state.lock();
        self.adopt_stored(&mut state, &self.store.read());
        state.token.clone()
    }

    fn adopt_stored(&self, state: &mut State, read: &Result<Record, StoreError>) {
        state.read_at = self.runtime.now();
        state.read_error = read.as_ref().err().map(ToString::to_string);
        if let Ok(record) = read
            && record.grant != state.stored
        {
            state.stored.clone_from(&record.grant);
            state.adopt(record.grant.clone().filter(|grant| self.web.oauth.accepts(&grant.issuer)));
        }
    }

    /// The token to send. One that is due is renewed first; if that fails, it is still worth a try.
    pub async fn token(self: &Arc<Self>) -> Option<Arc<Token>> {
        let token = self.current()?;
        if token.tokens.are_due() && !self.has_failed_recently() {
            Box::pin(self.renew(&token, false)).await.unwrap_or(Some(token))
        } else {
            Some(token)
        }
    }

    fn has_failed_recently(&self) -> bool {
        let Ok(last) = self.renewal.try_lock() else { return false };
        last.as_ref().is_some_and(|failed| self.runtime.now() - failed.at < EARLY_REFRESH_PAUSE)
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
            Some(token) if token.is(refused) && token.is_refused_when_new.load(Relaxed) => Ok(None),
            Some(token) if token.is(refused) || token.tokens.are_due() => {
                self.renew(&token, by_post && token.is(refused)).await
            }
            other => Ok(other),
        }
    }

    /// Waits up to `requestTimeoutMs` for the successor of `old`.
    async fn renew(self: &Arc<Self>, old: &Arc<Token>, is_expired: bool) -> Result<Option<Arc<Token>>, Failure> {
        if old.tokens.refresh.is_none() {
            return Ok(None);
        }
        let limit = self.web.oauth.request_timeout();
        let renewed = timeout_while_running(&self.runtime, limit, self.refresh_once(old, is_expired)).await;
        renewed.map_err(|_| Failure::Lost(cannot_renew(ExchangeError::Timeout(limit))))??;
        Ok(self.state.lock().token.clone())
    }

    /// Refreshes `old`, unless somebody else has. One refresh serves all requests of this row, by the mutex, and all
    /// other hosts, by the file's lock.
    async fn refresh_once(self: &Arc<Self>, old: &Arc<Token>, is_expired: bool) -> Result<(), Failure> {
        let mut last_failure = Arc::clone(&self.renewal).lock_owned().await;
        if !old.is(self.state.lock().token.as_ref()) {
            return Ok(());
        }
        if let Some(failed) = &*last_failure
            && self.runtime.now() - failed.at < FAILURE_REUSE_PERIOD
        {
            return Err(failed.failure.clone());
        }
        let prepared = self.prepare_refresh(old).await.map_err(|error| Failure::Local(cannot_renew(error)))?;
        let Some((draft, mut record)) = prepared else { return Ok(()) };

        // The answer holds the only copy of the next refresh token, so the task outlives the request and the row.
        let keeper = Arc::clone(self);
        let old = Arc::clone(old);
        let (sender, receiver) = oneshot::channel();
        self.runtime.spawn_protected(async move {
            if let Some(grant) = &mut record.grant
                && let Err(error) = keeper.refresh(grant, is_expired).await
            {
                let failure = keeper.failure_of(&error, &old);
                *last_failure = Some(FailedRefresh { at: keeper.runtime.now(), failure: failure.clone() });
                let _ = sender.send(Err(failure));
                return;
            }
            *last_failure = None;
            let written = draft.commit(&record).await;
            keeper.state.lock().adopt(record.grant.clone());
            let _ = sender.send(Ok(()));
            if let Err(error) = written {
                keeper.retry_write(&draft, &record, error).await;
            }
        });
        receiver.await.map_err(|_| Failure::Lost(cannot_renew("the host is stopping")))?
    }

    /// Takes the file's lock and reserves room, so that no refresh token is spent whose successor could not be stored.
    /// Returns the record to renew, or `None` if another host has replaced `old`.
    async fn prepare_refresh(&self, old: &Token) -> Result<Option<(Arc<Draft>, Record)>, StoreError> {
        let lock = self.store.lock(&self.runtime).await?;
        let read = self.store.read();
        let mut state = self.state.lock();
        self.adopt_stored(&mut state, &read);
        if !old.is(state.token.as_ref()) {
            return Ok(None);
        }
        // If the file cannot be read, another host may have spent our refresh token, and it must not be sent again.
        let record = Record { grant: state.grant.clone(), ..or_empty_if_damaged(read)? };
        Ok(Some((lock.reserve()?, record)))
    }

    /// Replaces the grant's tokens, or removes those that are of no more use.
    async fn refresh(&self, grant: &mut Grant, is_expired: bool) -> Result<(), WebError> {
        let Some(Tokens { refresh: Some(refresh_token), .. }) = &grant.tokens else { return Ok(()) };
        match grant.refresh(&self.web, refresh_token).await {
            Ok(tokens) => {
                tracing::debug!("{}: the login has been renewed", self.server_name);
                grant.tokens = Some(tokens);
            }
            Err(WebError::Refused { code, .. }) if code == "invalid_grant" => {
                tracing::debug!("{}: the login can no longer be renewed", self.server_name);
                match &mut grant.tokens {
                    Some(tokens) if !is_expired => tokens.refresh = None,
                    tokens => *tokens = None,
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn failure_of(&self, error: &WebError, old: &Arc<Token>) -> Failure {
        if error.is_final() {
            self.needs_login(error, Some(old))
        } else if error.is_local_shortage() {
            Failure::Local(cannot_renew(error))
        } else {
            Failure::Lost(cannot_renew(error))
        }
    }

    /// Tries until the write succeeds. The draft keeps the file locked, so that no other host sends the spent refresh
    /// token that is still in it.
    async fn retry_write(&self, draft: &Arc<Draft>, record: &Record, mut error: StoreError) {
        tracing::error!("{}: its renewed login is not stored yet: {error}", self.server_name);
        // If the user has deleted the folder, the login is not brought back.
        while !matches!(&error, StoreError::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound) {
            self.runtime.sleep(WRITE_RETRY_INTERVAL).await;
            match draft.commit(record).await {
                Ok(()) => return tracing::info!("{}: its renewed login has been stored", self.server_name),
                Err(next) => error = next,
            }
        }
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
        if record == before { Ok(()) } else { lock.write(&record).await }
    }

    pub fn needs_login(&self, cause: &dyn std::fmt::Display, refused: Option<&Arc<Token>>) -> Failure {
        let aside = self.state.lock().read_error.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        Failure::LoginNeeded(Box::new(LoginNeeded {
            server_name: self.server_name.clone(),
            cause: format!("{cause}{aside}"),
            refused: refused.map(|token| token.serial),
        }))
    }

    /// Resolves once there is another token than the one that was not good enough.
    pub async fn logged_in(&self, need: &LoginNeeded) {
        while self.reread().is_none_or(|token| Some(token.serial) == need.refused) {
            self.runtime.sleep(REREAD_INTERVAL).await;
        }
    }
}

impl Token {
    pub fn is(&self, other: Option<&Arc<Self>>) -> bool {
        other.is_some_and(|other| other.serial == self.serial)
    }
}

fn cannot_renew(cause: impl std::fmt::Display) -> String {
    format!("cannot renew the login: {cause}")
}
