//! A child process that speaks one message a line.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join3;
use host_abi::{Pipe, Runtime, Task};
use mcp_wire::{Line, LineBuffer, MessageStart, Outbox, id_in_tail};
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::sync::SetOnce;

use super::stderr::Tail;
use crate::config::{Program, Sandbox, Settings};
use crate::failure::Failure;
use crate::inbox::{Inbox, Source};
use crate::process::Child;
use crate::quirks;

/// After the first sign of a server's end, how long its exit status and its last output get to arrive. Descendants may
/// hold its streams open for good.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(200);
/// How long an overlong line gets to end. Until it does the server can say nothing else, so after that it is replaced.
const OVERLONG_LINE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long queued lines get to leave when the connection is closed.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a stopped server's last lines get to be read. Only a descendant that has escaped makes it take this long.
const STDERR_END_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Stdio {
    pub outbox: Arc<Outbox>,
    child: Child,
    shared: Arc<Shared>,
    writer: Mutex<Option<Task>>,
    /// They read on while the server stops, so that it never blocks on a full pipe.
    readers: Mutex<Vec<Task>>,
}

/// What the tasks of one process share.
struct Shared {
    inbox: Arc<Inbox>,
    runtime: Runtime,
    stderr: Tail,
    /// What the sandbox allows; empty without one.
    sandbox_note: String,
    /// Set once we have begun to stop it.
    stopping: SetOnce<()>,
    stdin_ended: SetOnce<()>,
    stdout_ended: SetOnce<()>,
    stderr_ended: SetOnce<()>,
}

impl Stdio {
    pub fn start(program: &Program, settings: &Settings, runtime: &Runtime, inbox: Arc<Inbox>) -> io::Result<Self> {
        let (child, streams) = Child::spawn(program, runtime, settings.close_timeout)?;
        inbox.log.keep_start(child.pid());
        let stdin = runtime.pipe(streams.stdin)?;
        let stdout = runtime.pipe(streams.stdout)?;
        let stderr = runtime.pipe(streams.stderr)?;
        let exited = runtime.pipe(streams.exited)?;
        let outbox = Arc::new(Outbox::default());
        let shared = Arc::new(Shared {
            inbox,
            runtime: runtime.clone(),
            stderr: Tail::default(),
            sandbox_note: program.sandbox.as_ref().map(Sandbox::note).unwrap_or_default(),
            stopping: SetOnce::new(),
            stdin_ended: SetOnce::new(),
            stdout_ended: SetOnce::new(),
            stderr_ended: SetOnce::new(),
        });
        let writer = runtime.spawn(Arc::clone(&shared).write_stdin(stdin, Arc::clone(&outbox)));
        let readers = vec![
            runtime.spawn(Arc::clone(&shared).read_stdout(stdout, settings.max_message_bytes)),
            runtime.spawn(Arc::clone(&shared).read_stderr(stderr)),
            runtime.spawn(Arc::clone(&shared).report_end(exited, child.exit_status())),
        ];
        Ok(Self { outbox, child, shared, writer: Mutex::new(Some(writer)), readers: Mutex::new(readers) })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn recent_output(&self) -> String {
        self.shared.stderr.recent_output() + &self.shared.sandbox_note
    }

    pub async fn close(&self) {
        let _ = self.shared.stopping.set(());
        self.outbox.close();
        let _ = self.shared.runtime.timeout(FLUSH_TIMEOUT, self.shared.stdin_ended.wait()).await;
        self.writer.lock().take();
        self.child.stop().await;
        let _ = self.shared.runtime.timeout(STDERR_END_TIMEOUT, self.shared.stderr_ended.wait()).await;
        self.readers.lock().clear();
        self.shared.log_exit(self.child.exit_status()().as_deref().unwrap_or("exited"));
    }
}

impl Shared {
    async fn write_stdin(self: Arc<Self>, stdin: Pipe, outbox: Arc<Outbox>) {
        let _ = outbox.write_to(stdin).await;
        let _ = self.stdin_ended.set(());
    }

    async fn read_stdout(self: Arc<Self>, stdout: Pipe, limit: usize) {
        read_messages(stdout, &self.inbox, &self.runtime, limit).await;
        let _ = self.stdout_ended.set(());
    }

    async fn read_stderr(self: Arc<Self>, stderr: Pipe) {
        self.stderr.drain(stderr, &self.inbox.log, &self.inbox.turn, &self.runtime).await;
        let _ = self.stderr_ended.set(());
    }

    fn log_exit(&self, how: &str) {
        let cause = if self.stopping.initialized() { "was stopped, and " } else { "" };
        self.inbox.log.keep_exit(&format!("{cause}{how}"));
    }

    /// Closes the inbox, with the cause, once the process has exited or has closed a stream that we need.
    async fn report_end(self: Arc<Self>, mut exited: Pipe, exit_status: impl Fn() -> Option<String>) {
        let first_sign = tokio::select! {
            _ = exited.readable() => "exited",
            _ = self.stdout_ended.wait() => "closed its standard output",
            _ = self.stdin_ended.wait() => "closed its standard input",
        };
        let all_ended = join3(exited.readable(), self.stdout_ended.wait(), self.stderr_ended.wait());
        let _ = self.runtime.timeout(LAST_OUTPUT_TIMEOUT, all_ended).await;
        let how = exit_status().inspect(|how| self.log_exit(how)).unwrap_or_else(|| first_sign.into());
        let mut output = self.stderr.recent_output();
        if output.is_empty() {
            output = self.inbox.log.recent_output();
        }
        self.inbox.close(Failure::Lost(format!("the server {how}{output}{}", self.sandbox_note)));
    }
}

/// Puts each line into the inbox until the stream ends. A response past the limit fails its own request.
pub async fn read_messages(mut stdout: Pipe, inbox: &Inbox, runtime: &Runtime, limit: usize) {
    let mut lines = LineBuffer::new(limit);
    // While an overlong line is being dropped: how it started, and the timer for its end.
    let mut overlong = None;
    let mut is_open = true;
    while is_open {
        let read = stdout.read_buf(lines.room());
        let read = match &mut overlong {
            None => read.await,
            Some((_, timer)) => tokio::select! {
                biased;
                () = timer => return inbox.close(Failure::TooLarge(limit)),
                read = read => read,
            },
        };
        is_open = read.is_ok_and(|bytes| bytes > 0);
        if !is_open {
            lines.finish();
        }
        for line in lines.by_ref() {
            match line {
                Line::Whole(mut line) => {
                    quirks::stdout::strip_terminal_commands(&mut line);
                    if quirks::stdout::may_be_message(&line) {
                        inbox.receive(line, Source::Stdout).await;
                    } else {
                        inbox.log.skip(&line);
                        inbox.log.keep_stdout(&line);
                        inbox.turn.spend(line.len()).await;
                    }
                }
                Line::Overlong(head) => {
                    inbox.log.skip(b"a line longer than maxMessageBytes");
                    let start = MessageStart::of(&head);
                    if let MessageStart::Response(id) = start {
                        inbox.settle(id, Err(Failure::TooLarge(limit)));
                    }
                    overlong = Some((start, runtime.sleep(OVERLONG_LINE_TIMEOUT)));
                }
                Line::OverlongEnd(tail) => {
                    if let Some((MessageStart::Undecided, _)) = overlong.take()
                        && let Some(id) = id_in_tail(&tail)
                    {
                        inbox.settle(id, Err(Failure::TooLarge(limit)));
                    }
                    inbox.turn.spend(limit).await;
                }
            }
        }
    }
}
