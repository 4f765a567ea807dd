//! The signals that end a command.

use std::io;

use cordis_os::this_process::is_hangup_ignored;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::exit::Exit;

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    /// Only the first SIGHUP counts. A closing terminal and its shell each send one, and the second must not cut the
    /// shutdown short.
    hangup: Option<Signal>,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let hangup = if is_hangup_ignored() { None } else { Some(signal(SignalKind::hangup())?) };
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())?, hangup })
    }

    pub async fn next(&mut self) -> Exit {
        tokio::select! {
            _ = self.interrupt.recv() => Exit::Interrupted,
            _ = self.terminate.recv() => Exit::Terminated,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {
                self.hangup = None;
                Exit::Terminated
            }
        }
    }
}

/// Runs work that may block the runtime's thread forever, and that leaves nothing to clean up. Another thread ends the
/// process if a signal comes meanwhile.
pub fn exiting_on_signal<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = {
        let _inside = runtime.enter();
        Signals::listen()?
    };
    // Dropping the sender, when this function returns, ends the thread.
    let (_working, done) = oneshot::channel::<()>();
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                biased;
                _ = done => {}
                exit = signals.next() => std::process::exit(exit as i32),
            }
        })
    })?;
    Ok(work())
}
