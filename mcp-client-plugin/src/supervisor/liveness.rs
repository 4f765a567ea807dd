//! Finds out that a server hangs.
//!
//! Many servers never answer a ping, so silence means something only from one that has answered before. Each is
//! therefore pinged early: at its first timeout, or else a while after its first answered call.

use std::time::Duration;

use crate::bridge::{Server, is_answer};
use crate::failure::Failure;
use crate::session::Session;

const TIMEOUTS_BEFORE_RESTART: u32 = 3;
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// The delays of the early ping. A command that ends with its one call is gone by then, and so sends none.
const DELAY_AFTER_FIRST_ANSWER: Duration = Duration::from_millis(500);
const DELAY_AFTER_TIMEOUT: Duration = Duration::from_millis(200);

/// What is known of a row's server, over all of its connections.
#[derive(Default)]
pub struct Liveness {
    was_pinged: bool,
    answers_pings: bool,
}

impl Liveness {
    /// Returns, with the cause, once the server on this connection has to be restarted.
    pub async fn hang(&mut self, server: &Server, session: &Session) -> Failure {
        let Server { health, runtime, .. } = server;
        let mut timeouts = 0;
        loop {
            let first_ping_is_due = async {
                health.first_answered_call().await;
                runtime.sleep(DELAY_AFTER_FIRST_ANSWER).await;
            };
            tokio::select! {
                changed = health.timeouts_other_than(timeouts) => {
                    timeouts = changed;
                    let threshold = if self.answers_pings { TIMEOUTS_BEFORE_RESTART } else { 1 };
                    if timeouts < threshold {
                        continue;
                    }
                    if !self.answers_pings {
                        runtime.sleep(DELAY_AFTER_TIMEOUT).await;
                    }
                }
                () = first_ping_is_due, if !self.was_pinged => {}
            }
            self.was_pinged = true;
            match runtime.timeout(PING_TIMEOUT, session.ping()).await {
                // An error such as "method not found" is a sign of life too.
                Ok(outcome) => self.answers_pings |= is_answer(outcome.as_ref().err()),
                // A call that was answered while the ping was open has reset the count.
                Err(_) if self.answers_pings && health.timeouts_in_a_row() >= TIMEOUTS_BEFORE_RESTART => {
                    return Failure::Lost(format!(
                        "it hangs: {} calls in a row have timed out, and it has ignored a ping for {} s",
                        health.timeouts_in_a_row(),
                        PING_TIMEOUT.as_secs()
                    ));
                }
                Err(_) => {}
            }
        }
    }
}
