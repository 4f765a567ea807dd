//! The authorization code flow, from the server's refusal to a stored grant.

use std::collections::BTreeSet;
use std::sync::Arc;

use host_abi::{Caller, Runtime};
use serde_json::json;

use super::authorization::{Authorization, OFFLINE_ACCESS, code_in, random_text};
use super::callback::{Answer, Callback, answer_in};
use super::discovery::{Discovered, discover};
use super::error::LoginError;
use super::registration::choose_client;
use crate::catalog;
use crate::config::Settings;
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::oauth::challenge::BearerParameters;
use crate::oauth::grant::Grant;
use crate::oauth::store::{Record, Store, or_empty_if_damaged};
use crate::oauth::web::Web;
use crate::session::Session;

pub async fn login(settings: Settings, runtime: &Runtime, caller: &Caller) -> Result<String, LoginError> {
    let settings = Arc::new(settings);
    let remote = settings.target.remote().ok_or(LoginError::NotRemote)?;
    if remote.has_authorization() {
        return Err(LoginError::HasAuthorizationHeader);
    }
    caller.audience().ok_or(LoginError::Unattended)?;
    let web = Web::new(remote, runtime);
    let store = Store::new(&settings.server_name, remote, runtime)?;
    // The query may hold a secret, which the authorization server must not get as part of the resource.
    let server = web.admit(&remote.url[..url::Position::AfterPath])?;
    let mut before = or_empty_if_damaged(store.read())?;

    let limit = web.oauth.authorization_timeout();
    let authorize = async {
        let challenge = match provoke_challenge(&settings, runtime).await.map_err(LoginError::Unreachable)? {
            Some(header) => {
                before.challenge = None;
                Some(BearerParameters::parse(&header).map(|bearer| bearer.challenge(&server)).unwrap_or_default())
            }
            // The stored challenge of a call counts only if the server refuses nothing but calls.
            None => before.challenge.clone(),
        };
        let discovered = discover(&web, &server, challenge.as_ref()).await?;
        Flow { web, discovered, before, runtime, caller }.authorize().await
    };
    let grant = runtime.timeout(limit, authorize).await.map_err(|_| LoginError::Timeout(limit))??;

    let lock = store.lock(runtime).await?;
    lock.write(&Record { grant: Some(grant), ..or_empty_if_damaged(store.read())? }).await?;
    Ok(format!("logged in to {}", settings.server_name))
}

/// Connects without a token. Returns the `WWW-Authenticate` of the refusal, or `None` if there is no refusal.
async fn provoke_challenge(settings: &Arc<Settings>, runtime: &Runtime) -> Result<Option<String>, Failure> {
    let session = Session::open(settings, runtime, None, None, Arc::default())?;
    let attempt = async {
        session.connect().await?;
        catalog::fetch(&session).await.map(drop)
    };
    let outcome = runtime.timeout(settings.startup_timeout, attempt).await;
    session.close().await;
    match outcome.map_err(|_| Failure::startup_timeout(settings.startup_timeout))? {
        Err(Failure::Status(refusal)) if matches!(refusal.status, 401 | 403) => Ok(Some(refusal.challenge)),
        Err(failure @ (Failure::Http(_) | Failure::Local(_))) => Err(failure),
        _ => Ok(None),
    }
}

struct Flow<'a> {
    web: Web,
    discovered: Discovered,
    /// The token file before this login.
    before: Record,
    runtime: &'a Runtime,
    caller: &'a Caller,
}

impl Flow<'_> {
    async fn authorize(&self) -> Result<Grant, LoginError> {
        let Self { web, discovered, .. } = self;
        let metadata = &discovered.metadata;
        let callback = Callback::bind(&web.oauth)?;
        let issuer = metadata.issuer.clone().unwrap_or_else(|| web.remote.url.origin().ascii_serialization());
        self.check_issuer_of_client(&issuer)?;
        let scopes = self.choose_scopes(&issuer);
        let client = choose_client(web, metadata, &callback.address, &scopes).await?;
        let request = Authorization::new(&web.oauth, discovered, &client.id, &callback.address, &scopes)?;
        let answer = self.await_answer(request.page.as_str(), &callback, &request.state).await?;
        let code = code_in(&answer, metadata)?;
        let mut grant = Grant {
            id: random_text()?,
            issuer,
            resource: discovered.resource.clone(),
            token_endpoint: metadata.token_endpoint.clone(),
            revocation_endpoint: metadata.revocation_endpoint.clone(),
            client,
            scopes,
            tokens: None,
        };
        grant.tokens = Some(grant.redeem(web, code, &request.verifier, &callback.address).await?);
        Ok(grant)
    }

    /// A configured client belongs to the issuer that is configured with it, or else to the first one it was used with.
    fn check_issuer_of_client(&self, issuer: &str) -> Result<(), LoginError> {
        let is_same_client = |grant: &&Grant| self.web.oauth.client_id.as_ref() == Some(&grant.client.id);
        match self.before.grant.as_ref().filter(is_same_client) {
            Some(grant) if grant.issuer != issuer && self.web.oauth.issuer.is_none() => {
                Err(LoginError::IssuerChanged { known: excerpt(&grant.issuer), named: excerpt(issuer) })
            }
            _ => Ok(()),
        }
    }

    fn choose_scopes(&self, issuer: &str) -> Vec<String> {
        let Self { web, discovered, before, .. } = self;
        let configured = web.oauth.configured_scopes();
        // A login that is made because a call was refused keeps the scopes of the login before it.
        let is_step_up = configured.is_none() && (!before.wanted_scopes.is_empty() || before.challenge.is_some());
        let mut scopes = configured.unwrap_or_else(|| discovered.scopes.clone());
        if let Some(grant) = before.grant.as_ref().filter(|grant| is_step_up && grant.issuer == issuer) {
            scopes.extend(grant.scopes.iter().filter(|scope| *scope != OFFLINE_ACCESS).cloned());
        }
        scopes.extend_from_slice(&before.wanted_scopes);
        // As the only scope, `offline_access` would displace the default scopes that a request without any is given.
        let offers_offline_access = discovered.metadata.scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
        if offers_offline_access && !scopes.is_empty() && web.oauth.offline_access != Some(false) {
            scopes.push(OFFLINE_ACCESS.into());
        }
        let mut seen = BTreeSet::new();
        scopes.retain(|scope| seen.insert(scope.clone()));
        scopes
    }

    /// The caller shows the page. If the browser is on another machine, it may answer with where that ended up.
    async fn await_answer(&self, page: &str, callback: &Callback, state: &str) -> Result<Answer, LoginError> {
        let entered = async {
            let reply = self.caller.ask(&json!({"authorizationUrl": page})).await?;
            Some(answer_in(reply["redirectedTo"].as_str()?, state))
        };
        tokio::select! {
            answer = callback.answer(state, self.runtime) => Ok(answer?),
            Some(answer) = entered => answer.ok_or(LoginError::WrongState),
        }
    }
}
