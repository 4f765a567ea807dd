//! Sends a request with the row's login, and meets the server's challenges.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use host_abi::HttpResponse;
use url::Url;

use super::reply;
use super::sender::{Exchange, Sender};
use crate::excerpt::excerpt;
use crate::failure::Failure;
use crate::oauth::challenge::BearerParameters;
use crate::oauth::{Keeper, Token};

/// The error codes of RFC 6750, section 3.1.
const INVALID_TOKEN: &str = "invalid_token";
const INSUFFICIENT_SCOPE: &str = "insufficient_scope";

/// A request to the row's own origin.
///
/// It is sent again, with another token, only if the answer says that it was not run: a 401 (RFC 9110, section 15.5.2),
/// or a 403 whose challenge blames the token. Any other 403 may come from the tool itself.
pub struct Bearer<'a> {
    pub sender: &'a Sender,
    pub keeper: &'a Arc<Keeper>,
    pub url: &'a Url,
    pub exchange: Exchange<'a>,
}

impl Bearer<'_> {
    /// `refusal` is the response to an attempt without a token, if one has been made.
    pub async fn send(self, refusal: Option<HttpResponse>) -> Result<HttpResponse, Failure> {
        let (mut token, mut response) = match refusal {
            Some(refusal) => (None, refusal),
            None => {
                let token = self.keeper.token().await;
                let response = self.attempt(token.as_deref()).await?;
                (token, response)
            }
        };
        if !matches!(response.status(), 401 | 403) {
            return Ok(response);
        }
        let successor = if self.refuses_the_token(&response) {
            self.keeper.replace(token.as_ref(), self.exchange.method == "POST").await?
        } else if !self.exchange.has_effects || has_bearer_error(&response, INSUFFICIENT_SCOPE) {
            // A login with more scopes may just have been made.
            self.keeper.reread().filter(|newer| !newer.is(token.as_ref()))
        } else {
            None
        };
        if let Some(successor) = successor {
            response.release();
            response = self.attempt(Some(&successor)).await?;
            successor.is_refused_when_new.store(self.refuses_the_token(&response), Relaxed);
            token = Some(successor);
        }
        self.fail_if_login_needed(response, token.as_ref()).await
    }

    async fn attempt(&self, token: Option<&Token>) -> Result<HttpResponse, Failure> {
        let response = self.sender.send(self.url, self.exchange, token.map(|token| &*token.header)).await?;
        if let Some(token) = token.filter(|_| response.status() < 300) {
            token.is_refused_when_new.store(false, Relaxed);
            match self.exchange.method {
                "POST" => self.keeper.accepts_posts.store(true, Relaxed),
                "GET" => self.keeper.accepts_gets.store(true, Relaxed),
                _ => {}
            }
        }
        Ok(response)
    }

    fn refuses_the_token(&self, response: &HttpResponse) -> bool {
        // Some servers refuse all but POSTs, whatever the token.
        let is_about_the_method = self.exchange.method != "POST"
            && self.keeper.accepts_posts.load(Relaxed)
            && !self.keeper.accepts_gets.load(Relaxed);
        match response.status() {
            _ if is_about_the_method => false,
            403 => has_bearer_error(response, INVALID_TOKEN),
            status => status == 401,
        }
    }

    /// Fails if a login would help, and passes any other response on.
    async fn fail_if_login_needed(
        &self,
        response: HttpResponse,
        token: Option<&Arc<Token>>,
    ) -> Result<HttpResponse, Failure> {
        let header = reply::challenge(&response);
        let bearer = BearerParameters::parse(&header);
        let challenge = bearer.as_ref().map(|bearer| bearer.challenge(self.url)).unwrap_or_default();
        let cause = if response.status() == 403 && has_bearer_error(&response, INSUFFICIENT_SCOPE) {
            let scopes = excerpt(&challenge.scopes.join(" "));
            self.keeper.note(challenge, true).await.map_err(|error| {
                Failure::Local(format!("HTTP 403, and the scopes that it asks for cannot be noted: {error}"))
            })?;
            format!("HTTP 403 Forbidden: it lacks the scope `{scopes}`")
        } else if self.refuses_the_token(&response) && (bearer.is_some() || self.suggests_a_login(&header)) {
            // `login` repeats the harmless requests, and so gets their challenges by itself.
            if self.exchange.has_effects
                && let Err(error) = self.keeper.note(challenge, false).await
            {
                tracing::debug!("the server's challenge cannot be noted for the next login: {error}");
            }
            reply::refusal(response, None, &self.sender.runtime).await.summary()
        } else {
            return Ok(response);
        };
        Err(self.keeper.needs_login(&cause, token))
    }

    /// Whether a 401 without a Bearer challenge calls for a login. It may also be about a key in the config, or about a
    /// session.
    fn suggests_a_login(&self, header: &str) -> bool {
        let remote = &self.sender.remote;
        remote.oauth.is_some()
            || self.keeper.has_grant()
            || (header.is_empty() && self.exchange.session.is_none() && !remote.may_hold_a_key())
    }
}

fn has_bearer_error(response: &HttpResponse, error: &str) -> bool {
    BearerParameters::parse(&reply::challenge(response)).is_some_and(|bearer| bearer.get("error") == Some(error))
}
