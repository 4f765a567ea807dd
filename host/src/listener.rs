use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, ROption, RStr, RString};
use async_ffi::FfiFuture;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use host_abi::{Progress, raw};
use serde_json::Value;

type Asker = dyn Fn(String, Value) -> BoxFuture<'static, Option<Value>> + Send + Sync;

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
    asker: Option<Arc<Asker>>,
    /// Names the asker, and no other after it; 0 without one.
    audience: u64,
    /// The row whose call this listens to.
    row: Arc<str>,
}

impl Listener {
    /// `show` runs on the task that reads from the tool's source, so it must not block.
    pub fn on_progress(self, show: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(show)), ..self }
    }

    /// The shape of questions and answers is the plugin's. Clones of this listener count as one person: where a plugin
    /// cannot tell which of several calls a question belongs to, it asks only if they all have the same.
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
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            asker: Some(Arc::new(move |row, question| ask(row, question).boxed())),
            audience: NEXT.fetch_add(1, Relaxed),
            ..self
        }
    }

    /// Whether progress is shown.
    pub fn takes_progress(&self) -> bool {
        self.progress.is_some()
    }

    /// Whether there is somebody to ask.
    pub fn takes_questions(&self) -> bool {
        self.asker.is_some()
    }

    /// Shows progress, for whoever relays a call that runs elsewhere.
    pub fn show(&self, progress: Progress) {
        self.progress.iter().for_each(|show| show(progress.clone()));
    }

    /// Asks a question, for whoever relays a call that runs elsewhere.
    pub async fn answer(&self, question: Value) -> Option<Value> {
        self.asker.as_ref()?(self.row.to_string(), question).await
    }

    pub(crate) fn into_raw(mut self, row: &str) -> raw::CallerRef {
        self.row = row.into();
        raw::CallerRef::from_ptr(RArc::new(self), TD_Opaque)
    }

    pub(crate) fn is_deaf(&self) -> bool {
        !self.takes_progress() && !self.takes_questions()
    }
}

/// The program's closures may panic, and that must not cross the ABI.
impl raw::CallerApi for Listener {
    fn wants_progress(&self) -> bool {
        self.takes_progress()
    }

    fn progress(&self, progress: RStr<'_>) {
        if let Ok(progress) = serde_json::from_str(&progress) {
            let _ = catch_unwind(AssertUnwindSafe(|| self.show(progress)));
        }
    }

    fn audience(&self) -> u64 {
        self.audience
    }

    fn ask(&self, question: RStr<'_>) -> FfiFuture<ROption<RString>> {
        let (listener, question) = (self.clone(), serde_json::from_str(&question).ok());
        let answer = async move { listener.answer(question?).await.map(|answer| RString::from(answer.to_string())) };
        FfiFuture::new(AssertUnwindSafe(answer).catch_unwind().map(|answer| answer.ok().flatten().into()))
    }
}
