//! The way from a row back to whoever waits for a request.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, ROption, RStr, RString};
use async_ffi::FfiFuture;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use host_abi::{Failure, Progress, raw};
use serde_json::Value;

type Asker = dyn Fn(String, Value) -> BoxFuture<'static, Option<Value>> + Send + Sync;

/// Names one person or client. Where a plugin cannot tell which of several requests a question belongs to, it asks only
/// if they all have the same audience.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Audience(u64);

impl Audience {
    /// One that differs from all others.
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A client that speaks its rows' own protocol, and so takes messages of any method. `row` is the label of the row that
/// sends the message, or else its id; params and answers are JSON.
pub trait Peer: Send + Sync + 'static {
    /// Who it is.
    fn audience(&self) -> Audience;
    /// Whether it has asked for progress.
    fn wants_progress(&self) -> bool;
    /// Takes progress from a plugin that sends no messages of its own.
    fn progress(&self, progress: Progress);
    /// Takes a question from a plugin that sends no messages of its own.
    fn ask(self: Arc<Self>, row: String, question: Value) -> BoxFuture<'static, Option<Value>>;
    /// Takes a message that has no answer. It must not block.
    fn notify(&self, row: &str, method: &str, params: &str);
    /// Answers a request. The future is dropped if the row withdraws it.
    fn request(
        self: Arc<Self>,
        row: String,
        method: String,
        params: String,
    ) -> BoxFuture<'static, Result<String, Failure>>;
}

/// Takes what rows say to everybody, as opposed to the caller of one request.
pub trait Observer: Send + Sync + 'static {
    /// `row` is the row's label, or else its id, and `params` is JSON. It must not block.
    fn notice(&self, row: &str, method: &str, params: &str);
}

/// Takes the progress and the questions of a call.
///
/// ```
/// let listener = cordis_host::Listener::default()
///     .on_progress(|step| eprintln!("at {}", step.progress))
///     .on_question(|_form| async { Some(serde_json::json!({"action": "decline"})) });
/// ```
#[derive(Clone, Default)]
pub struct Listener {
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    asker: Option<(Arc<Asker>, Audience)>,
    /// Takes whatever the two above do not.
    peer: Option<Arc<dyn Peer>>,
}

impl Listener {
    /// A listener that passes everything to `peer`.
    pub fn of(peer: Arc<dyn Peer>) -> Self {
        Self { peer: Some(peer), ..Self::default() }
    }

    /// `show` runs on the task that reads from the tool's source, so it must not block.
    pub fn on_progress(self, show: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(show)), ..self }
    }

    /// The shape of questions and answers is the plugin's. Clones of this listener have the same [`Audience`].
    pub fn on_question<F>(self, ask: impl Fn(Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Value>> + Send + 'static,
    {
        self.on_question_from(move |_, question| ask(question))
    }

    /// Like [`on_question`](Self::on_question), and also tells which row asks: by its label, or else its id.
    pub fn on_question_from<F>(self, ask: impl Fn(String, Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Value>> + Send + 'static,
    {
        let asker = Arc::new(move |row, question| ask(row, question).boxed());
        Self { asker: Some((asker, Audience::unique())), ..self }
    }

    /// Whether progress is shown.
    pub fn takes_progress(&self) -> bool {
        self.progress.is_some() || self.peer.as_ref().is_some_and(|peer| peer.wants_progress())
    }

    /// Whether there is somebody to ask.
    pub fn takes_questions(&self) -> bool {
        self.audience().is_some()
    }

    fn audience(&self) -> Option<Audience> {
        let of_asker = self.asker.as_ref().map(|(_, audience)| *audience);
        of_asker.or_else(|| Some(self.peer.as_ref()?.audience()))
    }

    /// Shows progress, for whoever relays a call that runs elsewhere.
    pub fn show(&self, progress: Progress) {
        match (&self.progress, &self.peer) {
            (Some(show), _) => show(progress),
            (None, Some(peer)) => peer.progress(progress),
            (None, None) => {}
        }
    }

    /// Asks a question, for whoever relays a call that runs elsewhere.
    pub async fn answer(&self, question: Value) -> Option<Value> {
        self.answer_from(String::new(), question).await
    }

    /// Like [`answer`](Self::answer), with the name of the row that asks.
    pub async fn answer_from(&self, row: String, question: Value) -> Option<Value> {
        match &self.asker {
            Some((ask, _)) => ask(row, question).await,
            None => self.peer.clone()?.ask(row, question).await,
        }
    }

    /// The listener as one row's plugin sees it. A listener that takes nothing is `None`, which costs a call nothing.
    pub(crate) fn for_row(self, row: &Arc<str>) -> Option<raw::CallerRef> {
        if self.progress.is_none() && self.asker.is_none() && self.peer.is_none() {
            return None;
        }
        Some(raw::CallerRef::from_ptr(RArc::new(RowListener { listener: self, row: Arc::clone(row) }), TD_Opaque))
    }
}

#[derive(Clone)]
struct RowListener {
    listener: Listener,
    row: Arc<str>,
}

/// Runs the program's code, whose panics must not cross the ABI.
pub(crate) fn without_unwinding<T: Default>(work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_default()
}

impl raw::CallerApi for RowListener {
    fn wants_progress(&self) -> bool {
        without_unwinding(|| self.listener.takes_progress())
    }

    fn progress(&self, progress: RStr<'_>) {
        if let Ok(progress) = serde_json::from_str(&progress) {
            without_unwinding(|| self.listener.show(progress));
        }
    }

    fn audience(&self) -> u64 {
        without_unwinding(|| self.listener.audience().map_or(0, |Audience(number)| number))
    }

    fn ask(&self, question: RStr<'_>) -> FfiFuture<ROption<RString>> {
        let Self { listener, row } = self.clone();
        let question = serde_json::from_str(&question).ok();
        let answer = async move { Some(listener.answer_from(row.to_string(), question?).await?.to_string().into()) };
        FfiFuture::new(AssertUnwindSafe(answer).catch_unwind().map(|answer| answer.unwrap_or_default().into()))
    }

    fn takes_messages(&self) -> bool {
        self.listener.peer.is_some()
    }

    fn notify(&self, method: RStr<'_>, params: RStr<'_>) {
        if let Some(peer) = &self.listener.peer {
            without_unwinding(|| peer.notify(&self.row, &method, &params));
        }
    }

    fn request(&self, method: RStr<'_>, params: RStr<'_>) -> raw::Answer<RString> {
        let peer = self.listener.peer.clone();
        let (row, method, params) = (self.row.to_string(), method.into(), params.into());
        let answer = async move {
            let peer = peer.ok_or_else(|| Failure::Refused("the caller takes no requests".into()))?;
            peer.request(row, method, params).await.map(RString::from)
        };
        let caught = AssertUnwindSafe(answer).catch_unwind();
        FfiFuture::new(
            caught.map(|answer| answer.map(Failure::encode).map_err(|_| "the caller panicked".into()).into()),
        )
    }
}
