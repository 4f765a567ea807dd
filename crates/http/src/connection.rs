//! One connection, which makes progress only while somebody polls it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use parking_lot::Mutex;
use tokio::task::coop::{Unconstrained, unconstrained};

use crate::connect::Stream;

/// How often one poll goes round before other tasks get a turn.
const MAX_ROUNDS: usize = 8;

/// The future that reads and writes the stream.
type Driver = http1::Connection<Box<dyn Stream>, Full<Bytes>>;

pub(crate) struct Connection {
    pub(crate) sender: SendRequest<Full<Bytes>>,
    /// `None` once the stream has ended.
    driver: Option<Unconstrained<Driver>>,
    signal: Arc<Signal>,
    /// Sets `signal`.
    waker: Waker,
}

/// The parts of a connection wake each other several times for each request. This notes that without involving the
/// scheduler, and passes a wake on only to a task that really waits.
struct Signal(Mutex<State>);

enum State {
    Quiet,
    Woken,
    AwaitedBy(Waker),
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let State::AwaitedBy(task) = self.replace(State::Woken) {
            task.wake();
        }
    }
}

impl Signal {
    fn replace(&self, state: State) -> State {
        std::mem::replace(&mut self.0.lock(), state)
    }

    /// Has the next wake go to `task`. Returns false if there has been one already.
    fn pass_on_to(&self, task: &Waker) -> bool {
        let mut state = self.0.lock();
        let is_quiet = !matches!(*state, State::Woken);
        if is_quiet {
            *state = State::AwaitedBy(task.clone());
        }
        is_quiet
    }
}

impl Connection {
    pub(crate) async fn new(stream: Box<dyn Stream>) -> hyper::Result<Box<Self>> {
        let (sender, driver) = http1::handshake(stream).await?;
        let signal = Arc::new(Signal(Mutex::new(State::Woken)));
        // Tokio's budget could make a connection that has finished its response look busy.
        let driver = Some(unconstrained(driver));
        Ok(Box::new(Self { sender, driver, waker: Arc::clone(&signal).into(), signal }))
    }

    /// Does the reading and writing that has become possible.
    pub(crate) fn drive(&mut self) {
        // The driver reports a failure to the response or the body that it concerns.
        if matches!(self.signal.replace(State::Quiet), State::Woken)
            && let Some(driver) = &mut self.driver
            && Pin::new(driver).poll(&mut Context::from_waker(&self.waker)).is_ready()
        {
            self.driver = None;
        }
    }

    /// Polls a response or a body of this connection, and drives the connection meanwhile.
    pub(crate) fn poll<T>(
        &mut self,
        context: &Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        for _ in 0..MAX_ROUNDS {
            self.drive();
            let polled = poll(&mut Context::from_waker(&self.waker));
            if polled.is_ready() || self.signal.pass_on_to(context.waker()) {
                return polled;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
