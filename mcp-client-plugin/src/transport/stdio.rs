//! A child process that speaks one message a line.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use host_abi::{Pipe, Runtime, Task};
use mcp_wire::{Clue, Line, LineBuffer, Outbox, clue_in_head, id_in_tail};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::SetOnce;

use super::stderr::Tail;
use crate::config::Program;
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::process::Child;

/// After the first sign of a server's end, how long its exit status and its last output get to arrive. Descendants may
/// hold its streams open for good.
const AFTERMATH: Duration = Duration::from_millis(200);
/// How long an overlong line gets to end. Until it does the server can say nothing else, so after that it is replaced.
const OVERLONG_PATIENCE: Duration = Duration::from_secs(2);
/// How long queued lines get to leave when the connection is closed.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Stdio {
    pub outbox: Arc<Outbox>,
    child: Child,
    runtime: Runtime,
    shared: Arc<Shared>,
    writer: Mutex<Option<Task>>,
    /// They read on while the server stops, so that it never blocks on a full pipe.
    readers: Mutex<Vec<Task>>,
}

#[derive(Default)]
struct Shared {
    stderr: Tail,
    stdin_ended: SetOnce<()>,
    stdout_ended: SetOnce<()>,
    stderr_ended: SetOnce<()>,
}

impl Stdio {
    pub fn start(program: &Program, runtime: &Runtime, inbox: Arc<Inbox>, limit: usize) -> io::Result<Self> {
        let (child, streams) = Child::spawn(program, &crate::environment::of(runtime), Duration::from_secs(5))?;
        let (stdin, stdout, stderr, mut exited) = (
            runtime.pipe(streams.stdin)?,
            runtime.pipe(streams.stdout)?,
            runtime.pipe(streams.stderr)?,
            runtime.pipe(streams.exited)?,
        );
        let (outbox, shared, exit_status) =
            (Arc::new(Outbox::default()), Arc::new(Shared::default()), child.exit_status());
        let handles = || (Arc::clone(&shared), Arc::clone(&inbox), runtime.clone());

        let ((state, ..), queued) = (handles(), Arc::clone(&outbox));
        let writer = runtime.spawn(async move {
            let _ = queued.write_to(stdin).await;
            let _ = state.stdin_ended.set(());
        });
        let (state, messages, clock) = handles();
        let reader = runtime.spawn(async move {
            read_messages(stdout, &messages, &clock, limit).await;
            let _ = state.stdout_ended.set(());
        });
        let (state, log, _) = handles();
        let drain = runtime.spawn(async move {
            state.stderr.drain(stderr, &log.log).await;
            let _ = state.stderr_ended.set(());
        });
        let (state, inbox, clock) = handles();
        let monitor = runtime.spawn(async move {
            let first_sign = tokio::select! {
                _ = exited.readable() => "exited",
                _ = state.stdout_ended.wait() => "closed its standard output",
                _ = state.stdin_ended.wait() => "closed its standard input",
            };
            let _ = clock
                .timeout(AFTERMATH, join3(exited.readable(), state.stdout_ended.wait(), state.stderr_ended.wait()))
                .await;
            let how = exit_status().unwrap_or_else(|| first_sign.into());
            let last_words = Some(state.stderr.recent_output()).filter(|words| !words.is_empty());
            inbox.close(Failure::Lost(format!(
                "the server {how}{}",
                last_words.unwrap_or_else(|| inbox.log.recent_output())
            )));
        });
        Ok(Self {
            outbox,
            child,
            runtime: runtime.clone(),
            shared,
            writer: Mutex::new(Some(writer)),
            readers: Mutex::new(vec![reader, drain, monitor]),
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn recent_output(&self) -> String {
        self.shared.stderr.recent_output()
    }

    pub async fn close(&self) {
        self.outbox.close();
        let _ = self.runtime.timeout(FLUSH_TIMEOUT, self.shared.stdin_ended.wait()).await;
        self.writer.lock().take();
        self.child.stop().await;
        self.readers.lock().clear();
    }
}

async fn read_messages(mut stdout: Pipe, inbox: &Arc<Inbox>, runtime: &Runtime, limit: usize) {
    let mut lines = LineBuffer::new(limit);
    // While an overlong line is being dropped: what its start said, and the time that it has left.
    let mut overlong = None;
    let mut is_open = true;
    while is_open {
        let read = stdout.read_buf(lines.room());
        is_open = match &mut overlong {
            None => read.await.is_ok_and(|read| read > 0),
            Some((_, patience)) => tokio::select! {
                biased;
                () = patience => return inbox.close(Failure::TooLarge(limit)),
                read = read => read.is_ok_and(|read| read > 0),
            },
        };
        if !is_open {
            lines.finish();
        }
        for line in lines.by_ref() {
            let refused = match line {
                Line::Whole(line) => {
                    inbox.receive(line, None).await;
                    continue;
                }
                Line::Overlong(head) => {
                    let (clue, patience) = (clue_in_head(&head), runtime.sleep(OVERLONG_PATIENCE));
                    if let Some(id) = inbox.only_request().filter(|_| clue == Clue::Noise) {
                        inbox.settle_unless_answered(id, Err(Failure::TooLarge(limit)));
                    }
                    inbox.log.skip("a line longer than maxMessageBytes");
                    overlong = Some((clue, patience));
                    // Any other id is at the line's end, and may be that of a call that was given up.
                    if let Clue::Response(id) = clue { Some(id) } else { None }
                }
                Line::OverlongEnd(tail) => match overlong.take() {
                    Some((Clue::Open, _)) => id_in_tail(&tail).or_else(|| inbox.only_request()),
                    Some((Clue::Noise, _)) => id_in_tail(&tail),
                    _ => None,
                },
            };
            refused.into_iter().for_each(|id| inbox.settle(id, Err(Failure::TooLarge(limit))));
        }
    }
}
