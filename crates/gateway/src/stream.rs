//! Serves one client on any byte stream, with one message on each line.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cordis_host::{Listener, RowError};
use futures_util::FutureExt;
use futures_util::future::{Abortable, BoxFuture};
use mcp_wire::protocol::method;
use mcp_wire::{
    EncodedLine, Kind, Line, LineBuffer, Message, Outbox, Payload, Revision, RpcError, encode, id_in_tail,
    request_id_in_head,
};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::sync::SetOnce;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::backchannel::Backchannel;
use crate::budget::Reservation;
use crate::channel::Channel;
use crate::client::{Client, Standing};
use crate::exchange::{Exchange, Outcome, Reply, encode_response, is_slow_to_write, result_lost};
use crate::gateway::Gateway;
use crate::in_flight::InFlight;
use crate::intake::{self, MAX_MESSAGE_BYTES, Rejection};
use crate::profile::{Metadata, Profile};
use crate::router;
use crate::state::State;

/// How many requests are let in at once. Beyond that, one more gets in with each answer or each [`PACE`]. So slow calls
/// hold up no others, yet a flood of calls with large results fills the outbox, and is stopped, before many are in.
const BURST: usize = 64;
const PACE: Duration = Duration::from_millis(1);
/// How long requests in flight get after the end of input, for clients that write them all and then close.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Answers methods of the program's own, beside those of MCP.
pub trait Extension: Send + Sync + 'static {
    /// `None` leaves the request to the gateway. `params` and the result are JSON, and `listener` reaches the client.
    fn answer(
        &self,
        method: &str,
        params: &str,
        listener: Listener,
    ) -> Option<BoxFuture<'static, Result<String, RpcError>>>;
}

/// How a stream is served.
#[derive(Clone, Default)]
pub struct StreamOptions {
    /// The label or id of the one row to show as it is. Without it, all rows are merged.
    pub row: Option<String>,
    /// Whether the host's servers are to see this client as theirs. Build the host with
    /// [`expect_client`](cordis_host::Builder::expect_client), or else its rows are restarted for that.
    pub is_only_client: bool,
    /// Tells whether the client has closed its end, although there is still input to read. A client that has stopped
    /// reading and then left is noticed only by this.
    pub has_hung_up: Option<fn() -> bool>,
    /// Takes the requests first. Its forms reach the client as they are, without their server's name in their text.
    pub extension: Option<Arc<dyn Extension>>,
}

impl Gateway {
    /// Serves one client until its input ends or its output is closed.
    ///
    /// # Errors
    /// If there is no such row as the options name.
    pub async fn serve(
        &self,
        input: impl AsyncRead + Unpin + Send + 'static,
        output: impl AsyncWrite + Unpin + Send + 'static,
        options: StreamOptions,
    ) -> Result<(), RowError> {
        let standing = if options.is_only_client { Standing::Only } else { Standing::Connected };
        let mut client = Client::new(self.view(options.row.as_deref(), None)?, standing, Revision::LATEST_LEGACY);
        client.needs_forms_named &= options.extension.is_none();
        let outbox = Arc::new(Outbox::default());
        client.set_own_channel(Arc::clone(&outbox) as _);
        let connection = Arc::new(Connection {
            state: Arc::clone(&self.state),
            client: Arc::new(client),
            channel: Arc::clone(&outbox) as _,
            outbox: Arc::clone(&outbox),
            in_flight: InFlight::new(),
            has_answered_handshake: SetOnce::new(),
            options,
        });
        let _notifier = AbortOnDropHandle::new(tokio::spawn(Arc::clone(&connection).deliver_notifications()));
        let reader = Reader {
            connection,
            requests: JoinSet::new(),
            allowance: BURST,
            introduced: None,
            is_introduced_for_good: false,
        };
        let reader = AbortOnDropHandle::new(tokio::spawn(reader.run(input)));
        let mut writer = AbortOnDropHandle::new(tokio::spawn(async move { outbox.write_to(output).await }));
        tokio::select! {
            _ = reader => drop(timeout(DRAIN_TIMEOUT, writer).await),
            // The client has gone.
            _ = &mut writer => {}
        }
        Ok(())
    }
}

/// What the tasks of one stream share.
struct Connection {
    state: Arc<State>,
    client: Arc<Client>,
    outbox: Arc<Outbox>,
    /// The same as `outbox`.
    channel: Arc<dyn Channel>,
    in_flight: InFlight,
    has_answered_handshake: SetOnce<()>,
    options: StreamOptions,
}

impl Connection {
    /// A modern client makes no handshake; it subscribes instead.
    async fn deliver_notifications(self: Arc<Self>) {
        self.has_answered_handshake.wait().await;
        self.client.subscriber().deliver_to(&*self.channel).await;
    }

    async fn answer(&self, request: &Message, reservation: Reservation) -> Outcome {
        let exchange = Exchange::new(&self.state, &self.client, &self.channel, request, Some(reservation))?;
        let extension = self.options.extension.as_ref();
        match extension.and_then(|extension| extension.answer(&exchange.method, exchange.params(), exchange.listener()))
        {
            Some(answer) => answer.await.map(Reply::Written),
            None => router::answer(&exchange).await,
        }
    }

    async fn respond(&self, request: &Message, reservation: Reservation) {
        let id = request.id().unwrap_or_default();
        let outcome = self.answer(request, reservation).await;
        let is_handshake = outcome.is_ok() && request.method() == method::INITIALIZE;
        if self.outbox.is_full() || is_slow_to_write(&outcome) {
            Box::pin(self.respond_within_budget(id, outcome)).await;
        } else {
            self.outbox.push(|out| encode_response(out, id, &outcome));
        }
        if is_handshake {
            let _ = self.has_answered_handshake.set(());
        }
    }

    /// Sends a response that is large, or whose client is behind with reading.
    async fn respond_within_budget(&self, id: &str, outcome: Outcome) {
        let (is_slow, own_id) = (is_slow_to_write(&outcome), id.to_owned());
        let write = move || EncodedLine::new(|out| encode_response(out, &own_id, &outcome));
        let response = if is_slow { self.state.budget.on_thread(write).await } else { write() };
        if !self.outbox.is_full() {
            return self.outbox.push_line(response);
        }
        let held = self.state.budget.hold(response);
        self.outbox.room().await;
        self.outbox.push(|out| match held.and_then(|mut held| held.take(held.len())) {
            Ok(response) => out.extend_from_slice(&response),
            Err(cause) => encode::error(out, id, &result_lost(&cause)),
        });
    }

    /// Waits for room, which may never come. `None` if the client has closed our input in the meantime: the end of input
    /// then lies behind requests that we would never get to.
    async fn unless_abandoned<T>(&self, waiting: impl Future<Output = T>) -> Option<T> {
        let mut waiting = pin!(waiting);
        if let Some(ready) = waiting.as_mut().now_or_never() {
            return Some(ready);
        }
        loop {
            match timeout(DRAIN_TIMEOUT, &mut waiting).await {
                Ok(ready) => return Some(ready),
                Err(_) if self.options.has_hung_up.is_some_and(|has_hung_up| has_hung_up()) => return None,
                Err(_) => {}
            }
        }
    }
}

struct Reader {
    connection: Arc<Connection>,
    requests: JoinSet<()>,
    /// How many requests may be in flight now.
    allowance: usize,
    /// What the host's servers have been told of their only client.
    introduced: Option<Arc<Profile>>,
    /// Whether that came from more than a probe, so that only another handshake would change it.
    is_introduced_for_good: bool,
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.connection.client.leave();
        self.connection.outbox.close();
    }
}

impl Reader {
    async fn run(mut self, input: impl AsyncRead + Unpin) {
        // The client of an extension is a command, which closes its end only when it is cancelled.
        if self.read(input).await.is_some() && self.connection.options.extension.is_none() {
            self.connection.client.leave();
            let _ = timeout(DRAIN_TIMEOUT, async { while self.requests.join_next().await.is_some() {} }).await;
        }
    }

    /// `None` if the client gave up before the end of input was reached.
    async fn read(&mut self, mut input: impl AsyncRead + Unpin) -> Option<()> {
        let mut lines = LineBuffer::new(MAX_MESSAGE_BYTES);
        let mut overlong_id = None;
        let mut is_open = true;
        while is_open {
            is_open = input.read_buf(lines.room()).await.is_ok_and(|read| read > 0);
            if !is_open {
                lines.finish();
            }
            for line in lines.by_ref() {
                match line {
                    Line::Whole(line) if line.trim_ascii().is_empty() => {}
                    Line::Whole(line) => {
                        for parsed in Payload::new(line) {
                            self.take(intake::accept(parsed)).await?;
                        }
                    }
                    Line::Overlong(head) => overlong_id = request_id_in_head(&head),
                    Line::OverlongEnd(tail) => {
                        let id = overlong_id.take().or_else(|| id_in_tail(&tail).map(|id| id.to_string()));
                        self.take(Err(Rejection::too_large(id))).await?;
                    }
                }
            }
        }
        Some(())
    }

    async fn take(&mut self, message: Result<Message, Rejection>) -> Option<()> {
        let connection = &*self.connection;
        match message {
            // These two add nothing to the output, so they need not wait for room.
            Ok(response) if matches!(response.kind(), Kind::Result | Kind::Error) => {
                connection.client.take_response(response)
            }
            Ok(notice) if notice.kind() == Kind::Notification && notice.method() == method::CANCELLED => {
                connection.in_flight.cancel(&notice);
            }
            Ok(message) => self.begin(message).await?,
            Err(Rejection { id, error }) => {
                connection.unless_abandoned(connection.outbox.room()).await?;
                connection.outbox.push(|out| encode::error(out, id.as_deref().unwrap_or("null"), &error));
            }
        }
        Some(())
    }

    /// Starts a task for a request or a notification, once there is room for it.
    async fn begin(&mut self, message: Message) -> Option<()> {
        self.pace().await;
        let connection = Arc::clone(&self.connection);
        let room = async {
            connection.outbox.room().await;
            let (budget, bytes) = (&connection.state.budget, message.body().len());
            let own_room = connection.in_flight.room_for(&message).await;
            (own_room, budget.reserve(bytes, budget.share_for_message(bytes).await).await)
        };
        let (own_room, reservation) = connection.unless_abandoned(room).await?;
        let Some(id) = message.id() else {
            self.requests.spawn(async move {
                router::take_notification(&connection.state, &connection.client, &message).await;
                drop((own_room, reservation));
            });
            return Some(());
        };
        if connection.client.standing == Standing::Only {
            self.introduce(&message);
        }
        let (serial, registration) = connection.in_flight.begin(id);
        self.requests.spawn(async move {
            let _ = Abortable::new(pin!(connection.respond(&message, reservation)), registration).await;
            connection.in_flight.end(message.id().unwrap_or_default(), serial);
            drop(own_room);
        });
        Some(())
    }

    async fn pace(&mut self) {
        while self.requests.try_join_next().is_some() {}
        self.allowance = self.allowance.min(self.requests.len() + BURST);
        if self.requests.len() >= self.allowance && timeout(PACE, self.requests.join_next()).await.is_err() {
            self.allowance += 1;
        }
    }

    /// Tells the host's servers who their client is, from its first request that says so.
    fn introduce(&mut self, request: &Message) {
        let Connection { state, client, has_answered_handshake, .. } = &*self.connection;
        let method = request.method();
        if self.is_introduced_for_good && method != method::INITIALIZE {
            // Some clients never say that they are initialized, but their next request shows it.
            if has_answered_handshake.initialized() && !client.is_initialized.initialized() {
                let _ = client.is_initialized.set(());
            }
            return;
        }
        let metadata = Metadata::of(request);
        let profile = match metadata.profile() {
            _ if method == method::INITIALIZE => Profile::of_handshake(request.body()),
            Ok(profile) => profile,
            // A probe that we refuse is followed by a handshake.
            Err(_) if metadata.is_modern() || [method::DISCOVER, method::PING].contains(&&*method) => return,
            Err(_) => return state.host.stop_expecting_client(),
        };
        self.is_introduced_for_good = method != method::DISCOVER;
        // Telling the servers again restarts them, which is only worth it if they would behave differently.
        if self
            .introduced
            .as_ref()
            .is_some_and(|known| known.revision == profile.revision && !profile.declares_more_than(known))
        {
            return;
        }
        let profile = Arc::clone(self.introduced.insert(Arc::new(profile)));
        let description = profile.description(request);
        let backchannel = Backchannel {
            servers: Arc::downgrade(&state.servers),
            client: Arc::clone(client),
            profile,
            request: Mutex::new(None),
            questions: None,
        };
        state.host.set_client(description, Listener::of(Arc::new(backchannel)));
    }
}
