//! A background host has no terminal, so its log goes to its clients.

use tokio::sync::broadcast;
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::logging::{OWN_TARGETS, line_of};

/// A client that is further behind misses lines.
const MAX_QUEUED_LINES: usize = 256;

pub fn install() -> broadcast::Sender<String> {
    let lines = broadcast::Sender::new(MAX_QUEUED_LINES);
    let filter = Targets::new().with_targets(OWN_TARGETS.map(|target| (target, LevelFilter::DEBUG)));
    let subscriber = tracing_subscriber::registry().with(filter).with(Broadcast(lines.clone()));
    let _ = tracing::subscriber::set_global_default(subscriber);
    lines
}

struct Broadcast(broadcast::Sender<String>);

impl<S: Subscriber> Layer<S> for Broadcast {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let _ = self.0.send(line_of(event));
    }
}
