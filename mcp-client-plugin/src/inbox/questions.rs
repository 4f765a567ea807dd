//! A server's own requests that we have not answered yet.

use mcp_wire::Message;
use tokio::sync::oneshot;

use super::recipients::Recipient;

/// A request of the server's.
pub struct Question {
    pub request: Message,
    /// `None` if it is unclear whom to ask.
    pub recipient: Option<Recipient>,
    /// Resolves if the server withdraws the request.
    pub withdrawn: oneshot::Receiver<()>,
}

/// The questions that have not been answered yet, by their ids as JSON.
#[derive(Default)]
pub struct OpenQuestions(Vec<(String, oneshot::Sender<()>)>);

impl OpenQuestions {
    /// Returns the question's [`Question::withdrawn`].
    pub fn add(&mut self, id: &str) -> oneshot::Receiver<()> {
        self.0.retain(|(_, withdraw)| !withdraw.is_closed());
        let (withdraw, withdrawn) = oneshot::channel();
        self.0.push((id.into(), withdraw));
        withdrawn
    }

    /// Returns whether the question was still open.
    pub fn withdraw(&mut self, id: &str) -> bool {
        let Some(position) = self.0.iter().position(|(open, _)| open == id) else { return false };
        let (_, withdraw) = self.0.swap_remove(position);
        withdraw.send(()).is_ok()
    }
}
