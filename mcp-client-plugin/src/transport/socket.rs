//! A connection to a shared server, through its background host.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use cordis_sharing::{Ending, Event, Purpose};
use host_abi::{Pipe, Runtime, State, Task};
use mcp_wire::{Outbox, Revision};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::sync::SetOnce;

use super::background;
use super::stdio::read_messages;
use crate::config::SharedServer;
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::oauth::Keeper;

/// A host may lose its socket to another, or be stopped as we arrive. One that never answers has something wrong.
const MAX_STARTS: u32 = 20;
/// After one of the two connections has ended, how long the rest of the other gets to arrive.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long queued lines, such as cancellations, get to leave when the connection is closed.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

type Events = Lines<BufReader<Pipe>>;

pub struct Socket {
    pub outbox: Arc<Outbox>,
    shared: Arc<Shared>,
    max_message_bytes: usize,
    tasks: Mutex<Vec<Task>>,
}

/// What the tasks of one connection share.
struct Shared {
    server: Arc<SharedServer>,
    inbox: Arc<Inbox>,
    runtime: Runtime,
    keeper: Option<Arc<Keeper>>,
    is_closing: SetOnce<()>,
    writing_ended: SetOnce<()>,
    reading_ended: SetOnce<()>,
}

impl Socket {
    pub fn new(
        server: &Arc<SharedServer>,
        runtime: &Runtime,
        inbox: Arc<Inbox>,
        keeper: Option<Arc<Keeper>>,
        max_message_bytes: usize,
    ) -> Self {
        let shared = Shared {
            server: Arc::clone(server),
            inbox,
            runtime: runtime.clone(),
            keeper,
            is_closing: SetOnce::new(),
            writing_ended: SetOnce::new(),
            reading_ended: SetOnce::new(),
        };
        Self { outbox: Arc::default(), shared: Arc::new(shared), max_message_bytes, tasks: Mutex::default() }
    }

    /// Joins the background host, or starts it, and waits until its server has started. No request has been sent so
    /// far, so a host that goes away meanwhile is simply replaced.
    pub async fn connect(&self) -> Result<(), Failure> {
        let Shared { server, runtime, .. } = &*self.shared;
        let mut starts = 0;
        while starts < MAX_STARTS {
            let socket = background::socket_of(server, runtime).map_err(cannot_start)?;
            let Some(joined) = background::connect(&socket, Purpose::Join).map_err(cannot_start)? else {
                starts += u32::from(background::start_or_wait(server, &socket, runtime).await.map_err(cannot_start)?);
                continue;
            };
            let mut events = BufReader::new(runtime.pipe(joined).map_err(cannot_start)?).lines();
            if self.shared.await_start(&mut events).await?
                && let Some(messages) = background::connect(&socket, Purpose::Mcp).map_err(cannot_start)?
            {
                return self.run(events, messages).map_err(cannot_start);
            }
            server.status.send_replace(None);
        }
        Err(Failure::Lost("its background host exits as soon as it is started".into()))
    }

    fn run(&self, events: Events, messages: UnixStream) -> io::Result<()> {
        let runtime = &self.shared.runtime;
        let input = runtime.pipe(messages.try_clone()?)?;
        let output = runtime.pipe(messages)?;
        *self.tasks.lock() = vec![
            runtime.spawn(Arc::clone(&self.shared).write(output, Arc::clone(&self.outbox))),
            runtime.spawn(Arc::clone(&self.shared).read(input, self.max_message_bytes)),
            runtime.spawn(Arc::clone(&self.shared).report_end(events)),
        ];
        Ok(())
    }

    /// The revision that the server itself speaks.
    pub fn revision(&self) -> Option<Revision> {
        Revision::parse(self.shared.server.status.borrow().as_ref()?.protocol.as_ref()?)
    }

    /// Resolves when the background host is about to end, and waits for us to finish our requests and to leave.
    pub async fn closing(&self) {
        self.shared.is_closing.wait().await;
    }

    pub async fn close(&self) {
        self.outbox.close();
        if !self.tasks.lock().is_empty() {
            let _ = self.shared.runtime.timeout(FLUSH_TIMEOUT, self.shared.writing_ended.wait()).await;
        }
        self.tasks.lock().clear();
        self.shared.server.status.send_replace(None);
    }
}

impl Shared {
    /// Takes the next event. `None` if the host has gone without a last one.
    async fn next_event(&self, events: &mut Events) -> Option<Event> {
        let event = serde_json::from_str(&events.next_line().await.ok()??).ok()?;
        match &event {
            Event::Status(status) => _ = self.server.status.send_replace(Some(status.clone())),
            Event::Log(line) => tracing::debug!("background host: {line}"),
            Event::Closing | Event::Ended(_) => {}
        }
        Some(event)
    }

    /// False if the host has gone although nothing is wrong with its server.
    async fn await_start(&self, events: &mut Events) -> Result<bool, Failure> {
        loop {
            match self.next_event(events).await {
                Some(Event::Status(status)) if status.state != State::Starting => return Ok(true),
                Some(Event::Status(_) | Event::Log(_)) => {}
                Some(Event::Closing | Event::Ended(Ending::Stopped)) | None => return Ok(false),
                Some(Event::Ended(ending)) => return Err(self.failure_for(ending)),
            }
        }
    }

    async fn write(self: Arc<Self>, output: Pipe, outbox: Arc<Outbox>) {
        let _ = outbox.write_to(output).await;
        let _ = self.writing_ended.set(());
    }

    async fn read(self: Arc<Self>, input: Pipe, limit: usize) {
        read_messages(input, &self.inbox, &self.runtime, limit).await;
        let _ = self.reading_ended.set(());
    }

    /// Closes the inbox, with the cause, once the host has ended and its last responses have been read.
    async fn report_end(self: Arc<Self>, mut events: Events) {
        let last_event = async {
            loop {
                match self.next_event(&mut events).await? {
                    Event::Ended(ending) => return Some(ending),
                    Event::Closing => _ = self.is_closing.set(()),
                    Event::Status(_) | Event::Log(_) => {}
                }
            }
        };
        let no_event_is_to_come = async {
            self.reading_ended.wait().await;
            let _ = self.runtime.timeout(LAST_OUTPUT_TIMEOUT, self.is_closing.wait()).await;
        };
        let ending = tokio::select! {
            biased;
            ending = last_event => ending,
            () = no_event_is_to_come => None,
        };
        let _ = self.runtime.timeout(LAST_OUTPUT_TIMEOUT, self.reading_ended.wait()).await;
        // A host that begins to close as we arrive never takes our second connection, and waits for us to leave.
        let ending = ending.or(self.is_closing.initialized().then_some(Ending::Stopped));
        let has_died = || Failure::Lost("its background host has died, and the server with it".into());
        self.inbox.close(ending.map_or_else(has_died, |ending| self.failure_for(ending)));
    }

    fn failure_for(&self, ending: Ending) -> Failure {
        match (ending, &self.keeper) {
            (Ending::Stopped, _) => Failure::Stopped,
            (Ending::Shortage(cause), _) => Failure::Local(cause),
            (Ending::Postponed(cause, delay), _) => Failure::Postponed(cause, delay),
            // Whatever is stored now is what the background host has tried.
            (Ending::LoginNeeded(cause), Some(keeper)) => keeper.needs_login(&cause, keeper.reread().as_ref()),
            (Ending::Lost(cause) | Ending::LoginNeeded(cause), _) => Failure::Lost(cause),
        }
    }
}

fn cannot_start(error: io::Error) -> Failure {
    Failure::of_start(&error, format!("cannot start its background host: {error}"))
}
