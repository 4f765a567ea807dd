//! Sends a request in the current session, and again in a new one if the server has forgotten that.

use mcp_wire::Message;
use mcp_wire::protocol::method;

use super::connection::Session;
use super::request::Request;
use super::round::Round;
use crate::failure::Failure;
use crate::quirks;
use crate::transport::Link;

impl Session {
    /// Sends a request and waits for its result. Dropping the future cancels it.
    pub async fn request(&self, request: Request<'_>) -> Result<Message, Failure> {
        self.round_trip(&request).await?.into_complete(request.method)
    }

    /// Asks the server for a sign of life. The caller sets the time limit.
    pub async fn ping(&self) -> Result<(), Failure> {
        self.request(Request { method: self.negotiated().ping_method(), ..Request::default() }).await.map(drop)
    }

    /// Sends a request, and once more in a new session if the server has refused it for a forgotten one.
    pub(super) async fn round_trip(&self, request: &Request<'_>) -> Result<Round, Failure> {
        let negotiated = self.negotiated();
        let failure = match self.attempt(&negotiated, request).await {
            Ok(result) => return Ok(Round::of(result, &negotiated)),
            Err(failure) => failure,
        };
        if matches!(*self.link, Link::Streamable(_)) && quirks::sessions::may_be_forgotten(&negotiated, &failure) {
            // Boxed, so that this rare case does not enlarge the future of every call.
            return Box::pin(async {
                let renewed = self.recover(&negotiated, failure).await?;
                Ok(Round::of(self.attempt(&renewed, request).await?, &renewed))
            })
            .await;
        }
        if matches!(failure, Failure::LoginNeeded(_)) && request.method != method::LIST_TOOLS {
            // A fetch shows the supervisor whether the whole row needs the login, or only this tool.
            self.inbox.tools_changed.send_replace(());
        }
        Err(failure)
    }
}
