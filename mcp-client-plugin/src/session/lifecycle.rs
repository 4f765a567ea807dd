//! Opens, connects and closes a session.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use host_abi::{Row, Runtime};
use parking_lot::Mutex;
use tokio::sync::{SetOnce, watch};

use super::connection::Session;
use super::identity::Identity;
use super::links::Links;
use super::{handshake, listen, questions, restore};
use crate::config::Settings;
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::oauth::Keeper;
use crate::setup::Setup;
use crate::transport::Link;

impl Session {
    /// Starts the process, if there is one. [`close`](Self::close) it, whatever becomes of the handshake.
    ///
    /// Without a `row`, as for a login, the session has no client and reports no changes.
    pub fn open(
        settings: &Arc<Settings>,
        runtime: &Runtime,
        row: Option<&Row>,
        keeper: Option<Arc<Keeper>>,
        setup: Arc<Setup>,
    ) -> Result<Arc<Self>, Failure> {
        let (inbox, asked) = Inbox::new(&settings.server_name, runtime, row);
        let inbox = Arc::new(inbox);
        let fallback = Link::fallback(settings, runtime, &inbox, keeper.as_ref());
        let link = Links::new(Link::open(settings, runtime, &inbox, keeper)?, fallback);
        let session = Arc::new_cyclic(|this| Self {
            settings: Arc::clone(settings),
            inbox,
            runtime: runtime.clone(),
            first_roots: Default::default(),
            outliving_questions: Default::default(),
            setup,
            link,
            identity: OnceLock::new(),
            log_level: Mutex::default(),
            negotiated: watch::Sender::default(),
            opening: Mutex::default(),
            renewal: Arc::default(),
            cancellations: Arc::default(),
            ended: SetOnce::new(),
            tasks: Mutex::default(),
            this: this.clone(),
        });
        session.spawn(|session| questions::answer_all(session, asked));
        Ok(session)
    }

    /// Makes the handshake, and starts to listen for changes.
    pub async fn connect(self: &Arc<Self>) -> Result<(), Failure> {
        self.link.connect().await?;
        self.meet_client().await?;
        let negotiated = match handshake::negotiate(self).await {
            Ok(negotiated) => negotiated,
            Err(refusal) => {
                self.link.fall_back(refusal, &self.runtime).await?;
                Box::pin(handshake::negotiate(self)).await?
            }
        };
        self.setup.uses_sse.store(matches!(*self.link, Link::Sse(_)), Relaxed);
        self.negotiated.send_replace(Arc::new(negotiated));
        listen::start(self).await;
        restore::restore(self, &self.negotiated()).await;
        Ok(())
    }

    /// Waits until the host knows its client, whom the handshake presents.
    async fn meet_client(&self) -> Result<(), Failure> {
        let Some(row) = &self.inbox.row else { return Ok(()) };
        let client = tokio::select! {
            biased;
            client = row.client() => client,
            cause = self.inbox.closed() => return Err(cause),
        };
        if self.identity.get_or_init(|| Identity::new(&client, self.settings.roots)).is_of_only_client {
            self.inbox.set_only_client(client.caller);
        }
        Ok(())
    }

    /// Fails the open requests, and ends the session or the process. May be called again, and then waits as well.
    pub async fn close(&self) {
        self.inbox.close(Failure::closed());
        self.tasks.lock().clear();
        let limit = self.settings.close_timeout;
        let end_session = async {
            let _ = self.runtime.timeout(limit / 4, self.cancellations.write()).await;
            self.link.end_session(&self.latest_negotiated()).await;
        };
        let _ = self.runtime.timeout(limit, end_session).await;
        self.link.close().await;
        let _ = self.ended.set(());
    }
}
