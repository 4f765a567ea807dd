//! `/mcp` and `/mcp/NAME`

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Abortable, join_all};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use mcp_wire::protocol::method;
use mcp_wire::{Kind, Message, Payload, Revision, RpcError, headers};
use tokio::sync::Semaphore;

use super::admission::{Admission, bearer_token};
use super::response::{self, Answer, Refusal, Response, within_budget};
use super::sessions::{InUse, Sessions};
use super::work::Work;
use super::{body, events, mirrors};
use crate::budget::{MessageShare, Reservation};
use crate::channel::{Channel, NoChannel};
use crate::client::{Client, Standing};
use crate::exchange::Exchange;
use crate::gateway::Gateway;
use crate::guard::Token;
use crate::intake::{self, Rejection};
use crate::profile::{Metadata, unsupported_version};
use crate::router;
use crate::tokens::LiveTokens;
use crate::view::View;

const MAX_BATCH: usize = 100;
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_millis(500);
// A name that is given as text would be parsed again at each lookup.
static VERSION_HEADER: HeaderName = HeaderName::from_static(headers::VERSION);
static SESSION_HEADER: HeaderName = HeaderName::from_static(headers::SESSION);

pub struct Endpoint {
    pub gateway: Gateway,
    pub admission: Admission,
    pub named_tokens: Option<LiveTokens>,
    /// `None` with `--stateless`.
    pub sessions: Option<Sessions>,
    pub waiting_uploads: Semaphore,
}

/// Who has sent a message.
enum Sender {
    Session(InUse),
    /// A client without a session. A modern one has its headers with it, which must be checked against its request.
    Transient(Arc<Client>, Option<HeaderMap>),
}

impl Sender {
    fn transient(view: Arc<View>, revision: Revision, headers: Option<HeaderMap>) -> Self {
        Self::Transient(Arc::new(Client::new(view, Standing::Transient, revision)), headers)
    }

    fn client(&self) -> &Arc<Client> {
        match self {
            Self::Session(session) => &session.client,
            Self::Transient(client, _) => client,
        }
    }
}

fn text<'a>(given: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    given.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn claims_modern(given: &HeaderMap) -> bool {
    text(given, &VERSION_HEADER) == Some(Revision::MODERN.as_str())
}

impl Endpoint {
    pub async fn handle(self: &Arc<Self>, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let view = match self.admit(&head.headers, head.uri.path()) {
            Ok(view) => view,
            Err(refusal) => {
                body::discard(body.into_data_stream());
                return Err(refusal);
            }
        };
        let session_id = text(&head.headers, &SESSION_HEADER).filter(|_| !claims_modern(&head.headers));
        match (&head.method, self.sessions.as_ref().zip(session_id)) {
            (&Method::POST, _) => {
                let (bytes, share) = body::read(body, &self.gateway.state.budget, &self.waiting_uploads).await?;
                if view.is_revoked() {
                    return Err(unauthorized());
                }
                self.post(view, head.headers, Payload::new(bytes), share).await
            }
            (&Method::GET, Some((sessions, _))) => Ok(self.open_stream(find_session(sessions, &view, &head.headers)?)),
            (&Method::DELETE, Some((sessions, id))) => {
                find_session(sessions, &view, &head.headers)?;
                sessions.close(id);
                Ok(response::empty(StatusCode::OK))
            }
            _ => Ok(response::method_not_allowed("POST")),
        }
    }

    /// Lets a request in or refuses it. Returns its named token, or `None` for the gateway's own.
    pub fn identify(&self, given: &HeaderMap) -> Result<Option<Arc<Token>>, Refusal> {
        self.admission.check_source(given).map_err(|(status, why)| Refusal::new(status, why))?;
        let value = bearer_token(given).ok_or_else(unauthorized)?;
        if self.admission.is_own_token(value) {
            return Ok(None);
        }
        let cannot_check =
            |_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "not run: tokens cannot be checked just now");
        let token = self.named_tokens.as_ref().ok_or_else(unauthorized)?.find(value).map_err(cannot_check)?;
        token.map(Some).ok_or_else(unauthorized)
    }

    /// The token is checked first, so that a stranger does not learn which rows there are.
    fn admit(&self, given: &HeaderMap, path: &str) -> Result<Arc<View>, Refusal> {
        let token = self.identify(given)?;
        let name = percent_encoding::percent_decode_str(path["/mcp".len()..].trim_matches('/')).decode_utf8_lossy();
        let state = &self.gateway.state;
        let narrows = state.options.filter.narrows() || token.as_ref().is_some_and(|token| token.filter.narrows());
        let is_beyond = |view: &View| {
            let row = view.row(&state.host);
            row.is_some_and(|row| !view.guard.may_keep_row(&row) && !view.keeps_row(&state.host, &row))
        };
        match self.gateway.view(Some(&*name).filter(|name| !name.is_empty()), token) {
            Ok(view) if !narrows || !is_beyond(&view) => Ok(view),
            // That error names all rows.
            Err(unknown) if !narrows => Err(Refusal::new(StatusCode::NOT_FOUND, unknown.to_string())),
            _ => Err(Refusal::new(StatusCode::NOT_FOUND, "no row of this name is within this token's view")),
        }
    }

    /// Ends the sessions of each token that is removed, also if it makes no further request. Never returns.
    pub async fn follow_tokens(&self) {
        let Some(tokens) = &self.named_tokens else { return std::future::pending().await };
        loop {
            tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
            if tokens.take_revocations()
                && let Some(sessions) = &self.sessions
            {
                sessions.close_revoked();
            }
        }
    }

    fn legacy_sender(&self, view: &Arc<View>, given: &HeaderMap) -> Result<Sender, Refusal> {
        match &self.sessions {
            Some(sessions) => find_session(sessions, view, given).map(Sender::Session),
            None => Ok(Sender::transient(Arc::clone(view), legacy_revision(given)?, None)),
        }
    }

    async fn post(
        self: &Arc<Self>,
        view: Arc<View>,
        given: HeaderMap,
        payload: Payload,
        share: MessageShare,
    ) -> Result<Response, Refusal> {
        let is_batch = payload.is_batch();
        let mut messages = payload.map(intake::accept);
        if is_batch {
            let messages = messages.take(MAX_BATCH + 1).collect::<Result<_, _>>()?;
            return Box::pin(self.batch(&view, &given, messages, share)).await;
        }
        let message = messages.next().expect("a payload that is no batch is one message")?;
        let is_request = message.kind() == Kind::Request;
        let is_handshake = is_request && message.method() == method::INITIALIZE;
        let mut new_session_id = None;
        // The header of a handshake is only the client's wish.
        let sender = if Metadata::of(&message).is_modern() || (claims_modern(&given) && !is_handshake) {
            if is_request {
                mirrors::check_standard(&given, &message).map_err(|error| Refusal::from(error).of(&message))?;
            }
            Sender::transient(view, Revision::MODERN, Some(given))
        } else if !is_handshake {
            self.legacy_sender(&view, &given).map_err(|refusal| refusal.of(&message))?
        } else if let Some(sessions) = &self.sessions {
            let opened = sessions.open(Client::new(view, Standing::Connected, Revision::LATEST_LEGACY));
            let (id, session) =
                opened.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
            new_session_id = HeaderValue::try_from(id).ok();
            Sender::Session(session)
        } else {
            Sender::transient(view, Revision::LATEST_LEGACY, None)
        };
        if !is_request {
            Box::pin(self.take_one_way(&sender, message)).await;
            return Ok(response::empty(StatusCode::ACCEPTED));
        }
        let budget = &self.gateway.state.budget;
        let (channel, events) = events::queue(budget);
        let work = self.begin(sender, message, channel, share).await?;
        let mut response = response::respond(work, events, budget).await;
        if let Some(id) = new_session_id {
            response.headers_mut().insert(&SESSION_HEADER, id);
        }
        Ok(response)
    }

    /// Takes a notification, or the response to a request of ours.
    async fn take_one_way(&self, sender: &Sender, message: Message) {
        match (message.kind(), sender) {
            (Kind::Result | Kind::Error, _) => sender.client().take_response(message),
            (_, Sender::Session(session)) if message.method() == method::CANCELLED => {
                session.in_flight.cancel(&message)
            }
            _ if message.method() == method::CANCELLED => {}
            _ => router::take_notification(&self.gateway.state, sender.client(), &message).await,
        }
    }

    /// Waits for room, and starts a request. Without a session, a disconnect cancels it. With one, only the client's
    /// notification does, as the specification of that era asks.
    async fn begin(
        self: &Arc<Self>,
        sender: Sender,
        request: Message,
        channel: Arc<dyn Channel>,
        share: MessageShare,
    ) -> Result<Work<Answer>, Refusal> {
        let reserve = self.gateway.state.budget.reserve(request.body().len(), share);
        let endpoint = Arc::clone(self);
        let session = match sender {
            Sender::Session(session) => session,
            Sender::Transient(client, headers) => {
                let reservation = within_budget(reserve).await.map_err(|refusal| refusal.of(&request))?;
                return Ok(Work::new(async move {
                    Some(endpoint.answer(&client, &request, headers, &channel, reservation).await)
                }));
            }
        };
        let own_room = session.in_flight.room_for(&request).await;
        let reservation = within_budget(reserve).await.map_err(|refusal| refusal.of(&request))?;
        let (serial, registration) = session.in_flight.begin(request.id().unwrap_or_default());
        Ok(Work::outliving_connection(async move {
            let answering = pin!(endpoint.answer(&session.client, &request, None, &channel, reservation));
            let answer = Abortable::new(answering, registration).await;
            session.in_flight.end(request.id().unwrap_or_default(), serial);
            drop(own_room);
            answer.ok()
        }))
    }

    async fn answer(
        &self,
        client: &Arc<Client>,
        request: &Message,
        headers: Option<HeaderMap>,
        channel: &Arc<dyn Channel>,
        reservation: Reservation,
    ) -> Answer {
        let is_modern = headers.is_some();
        let outcome = async {
            let exchange = Exchange::new(&self.gateway.state, client, channel, request, Some(reservation))?;
            if let Some(headers) = headers {
                mirrors::check_parameters(&headers, &exchange).await?;
            }
            router::answer(&exchange).await
        };
        let revoked = || Err(RpcError::new(RpcError::INTERNAL, "the token has been removed; the request may have run"));
        let outcome = client.view.until_revoked(pin!(outcome)).await.unwrap_or_else(revoked);
        Answer { outcome, id: request.id().unwrap_or("null").into(), is_modern }
    }

    /// Revision 2025-03-26 has batches.
    async fn batch(
        self: &Arc<Self>,
        view: &Arc<View>,
        given: &HeaderMap,
        messages: Vec<Message>,
        share: MessageShare,
    ) -> Result<Response, Refusal> {
        if messages.len() > MAX_BATCH || messages.iter().any(|message| Metadata::of(message).is_modern()) {
            let why = format!("a batch has at most {MAX_BATCH} messages, of the handshake era");
            return Err(Rejection::invalid(why).into());
        }
        let budget = &self.gateway.state.budget;
        let mut requests = Vec::new();
        for message in messages {
            let sender = self.legacy_sender(view, given)?;
            if message.kind() != Kind::Request {
                self.take_one_way(&sender, message).await;
                continue;
            }
            let share = share.clone();
            requests.push(async move {
                let answer = match self.begin(sender, message, Arc::new(NoChannel), share).await {
                    Ok(work) => work.await?,
                    Err(Refusal(_, Rejection { id, error })) => {
                        Answer { id: id?, outcome: Err(error), is_modern: false }
                    }
                };
                Some(answer.hold_as_json(budget).await)
            });
        }
        let mut parts = Vec::new();
        for answer in join_all(requests).await.into_iter().flatten() {
            parts.push(response::fixed(if parts.is_empty() { "[" } else { "," }));
            parts.extend(answer);
        }
        if parts.is_empty() {
            return Ok(response::empty(StatusCode::ACCEPTED));
        }
        parts.push(response::fixed("]"));
        Ok(response::json(StatusCode::OK, parts))
    }

    /// A session's GET stream. It starts with what has waited while the session had none.
    fn open_stream(&self, session: InUse) -> Response {
        let state = &self.gateway.state;
        let (channel, events) = events::queue(&state.budget);
        session.client.set_own_channel(Arc::clone(&channel));
        let replaced = session.replace_stream(&state.stopping);
        let deliver = async move {
            let subscriber = session.client.subscriber();
            session.client.view.until_revoked(replaced.run_until_cancelled(subscriber.deliver_to(&*channel))).await;
            None
        };
        response::event_stream(response::comment(), Work::new(deliver), events, &state.budget)
    }
}

fn unauthorized() -> Refusal {
    Refusal::new(StatusCode::UNAUTHORIZED, "send the gateway's token as `Authorization: Bearer TOKEN`")
}

/// The revision of a legacy request. The specification says which one to assume without the header.
fn legacy_revision(given: &HeaderMap) -> Result<Revision, Refusal> {
    let Some(name) = text(given, &VERSION_HEADER) else { return Ok(Revision::V2025_03_26) };
    Revision::parse(name).filter(|revision| !revision.is_modern()).ok_or_else(|| unsupported_version(name).into())
}

/// A session is valid only for the view in which it was opened, and so only with the token that has opened it.
fn find_session(sessions: &Sessions, view: &Arc<View>, given: &HeaderMap) -> Result<InUse, Refusal> {
    legacy_revision(given)?;
    let id = text(given, &SESSION_HEADER)
        .ok_or_else(|| Rejection::invalid("Mcp-Session-Id is missing; send `initialize` first"))?;
    let session = sessions.find(id).filter(|session| Arc::ptr_eq(&session.client.view, view));
    session.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "Session not found; send `initialize` again"))
}
