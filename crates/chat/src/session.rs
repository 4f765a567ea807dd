//! What has been said in one session. Nothing enters the history before it is in the log.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::error::LogError;
use crate::log::Log;
use crate::message::{Message, Reply};

/// The version of the log's format, which docs/chat.md describes.
const LOG_VERSION: u32 = 1;

pub struct Session {
    folder: PathBuf,
    header: Value,
    /// Made for the first prompt, so that a session without one leaves no file.
    log: Option<Log>,
    /// The system prompt comes first.
    history: Arc<Vec<Message>>,
}

impl Session {
    pub fn new(folder: PathBuf, endpoint: &Endpoint, system: String) -> Self {
        let header =
            json!({"type": "session", "version": LOG_VERSION, "endpoint": endpoint.address(), "model": endpoint.model});
        Self { folder, header, log: None, history: Arc::new(vec![Message::System { text: system }]) }
    }

    /// Forgets all but the system prompt, and goes on in a new log.
    pub fn restart(&mut self) {
        self.log = None;
        Arc::make_mut(&mut self.history).truncate(1);
    }

    pub fn history(&self) -> Arc<Vec<Message>> {
        Arc::clone(&self.history)
    }

    pub async fn add(&mut self, message: Message) -> Result<(), LogError> {
        self.record(json!(message)).await?;
        Arc::make_mut(&mut self.history).push(message);
        Ok(())
    }

    /// Records why a turn has ended early, and leaves a history to which any endpoint accepts a further prompt.
    pub async fn abort_turn(&mut self, cause: String) -> Result<(), LogError> {
        let history = Arc::make_mut(&mut self.history);
        // A prompt that got no answer may be what the endpoint refuses, and some models take no two prompts in a row.
        history.pop_if(|last| matches!(last, Message::User { .. }));
        // Some take no prompt straight after results either, so an empty reply goes between them.
        if let Some(Message::Result(_)) = history.last() {
            let mut empty = Reply::default();
            let has_reasoning =
                |message: &Message| matches!(message, Message::Assistant(reply) if reply.reasoning.content.is_some());
            if history.iter().any(has_reasoning) {
                empty.reasoning.content = Some(String::new());
            }
            history.push(Message::Assistant(empty));
        }
        self.record(json!({"type": "abort", "cause": cause})).await
    }

    async fn record(&mut self, record: Value) -> Result<(), LogError> {
        let log = match &self.log {
            Some(log) => log,
            None => {
                let log = Log::create(self.folder.clone()).await?;
                log.append(self.header.clone()).await?;
                log.append(json!(self.history[0])).await?;
                self.log.insert(log)
            }
        };
        log.append(record).await
    }
}
