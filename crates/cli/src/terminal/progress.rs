//! The spinner and the progress bar.

use std::io::{self, IsTerminal};
use std::time::Duration;

use cordis_host::text::safe_line;
use cordis_host::{Listener, Progress};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

/// Work that is over sooner than this shows no spinner.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

/// The spinner or bar that is on the terminal, or will be after the delay.
static SHOWN: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Runs `write` with the spinner, the bar or the prompt out of its way.
pub fn without_progress<T>(write: impl FnOnce() -> T) -> T {
    super::editor::leave_prompt_line();
    let shown = SHOWN.lock().clone();
    match shown {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Takes the spinner or the bar off the terminal until the result is dropped, for a dialogue with the user.
pub fn pause_progress() -> impl Drop {
    struct Paused(Option<ProgressBar>);
    impl Drop for Paused {
        fn drop(&mut self) {
            if let Some(bar) = self.0.take().filter(|bar| !bar.is_finished()) {
                *SHOWN.lock() = Some(bar);
            }
        }
    }
    let bar = SHOWN.lock().take();
    if let Some(bar) = &bar {
        bar.set_draw_target(ProgressDrawTarget::hidden());
        let _ = console::Term::stderr().clear_line();
    }
    Paused(bar)
}

/// A spinner on standard error for as long as it lives, which turns into a bar when progress comes. Only in a terminal.
pub struct Activity(Option<(ProgressBar, AbortOnDropHandle<()>)>);

impl Activity {
    pub fn new(what: &str) -> Self {
        if !io::stderr().is_terminal() {
            return Self(None);
        }
        let bar = ProgressBar::hidden().with_style(style("{spinner} {wide_msg}")).with_message(safe_line(what));
        *SHOWN.lock() = Some(bar.clone());
        let ticker = tokio::spawn(async {
            tokio::time::sleep(DELAY).await;
            loop {
                if let Some(bar) = &*SHOWN.lock() {
                    if bar.is_hidden() {
                        bar.set_draw_target(ProgressDrawTarget::stderr());
                    }
                    bar.tick();
                }
                tokio::time::sleep(TICK).await;
            }
        });
        Self(Some((bar, AbortOnDropHandle::new(ticker))))
    }

    /// Turns the spinner into a bar of bytes, if their total is known.
    #[cfg(feature = "search-model")]
    pub fn show_download(&self, bytes: u64, total: Option<u64>) {
        let (Some((bar, _)), Some(total)) = (&self.0, total) else { return };
        if bar.length() != Some(total) {
            bar.set_style(style("{bar:30} {decimal_bytes} of {decimal_total_bytes} {wide_msg}"));
            bar.set_length(total);
        }
        bar.set_position(bytes);
    }

    pub(super) fn show_progress(&self, listener: Listener) -> Listener {
        let Some(bar) = self.0.as_ref().map(|(bar, _)| bar.clone()) else { return listener };
        listener.on_progress(move |Progress { progress, total, message }| {
            if let Some(done) = progress.as_f64()
                && let Some(total) = total.and_then(|total| total.as_f64())
                && total > 0.0
            {
                bar.set_style(style("{bar:30} {percent:>3}% {wide_msg}"));
                bar.set_length(STEPS);
                bar.set_position((done / total * STEPS as f64) as u64);
            }
            if let Some(message) = message {
                bar.set_message(safe_line(&message));
            }
        })
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        if let Some((bar, _)) = &self.0 {
            SHOWN.lock().take();
            bar.finish_and_clear();
        }
    }
}

fn style(template: &'static str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
