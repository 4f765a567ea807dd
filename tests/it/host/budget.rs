//! The default timings, through the real plugin and real children, on a clock that only the test moves.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use cordis_mcp::{Arguments, Host, RowState, RowStatus};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tokio::task::{JoinHandle, spawn_blocking};

use super::kit::{calls_of, fails, process_state, shown};
use crate::support::{PATIENCE, Scene};

struct Paused {
    scene: Scene,
    host: Host,
    /// While a blocking task runs, tokio does not advance a paused clock by itself.
    brake: mpsc::Sender<()>,
}

impl Paused {
    async fn start(options: &[&str]) -> Self {
        let (scene, (brake, released)) = (Scene::new(), mpsc::channel());
        spawn_blocking(move || released.recv());
        let host = cordis_mcp::builder().config(scene.configure([scene.row("s", options, json!({}))])).start().unwrap();
        let paused = Self { scene, host, brake };
        paused.until("it starts", |_| paused.starts() == 1).await;
        paused
    }

    async fn until(&self, what: &str, holds: impl Fn(&RowStatus) -> bool) -> RowStatus {
        let deadline = Instant::now() + PATIENCE;
        loop {
            spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).await.unwrap();
            let row = self.host.status().remove(0);
            if holds(&row) {
                return row;
            }
            assert!(Instant::now() < deadline, "waited in vain until {what}: {row:?}");
        }
    }

    async fn until_ready(&self) -> RowStatus {
        self.until("it is ready", |row| row.state == RowState::Ready).await
    }

    fn begin(&self, tool: &str, arguments: &str) -> JoinHandle<Result<String, String>> {
        let (host, tool, arguments) = (self.host.clone(), format!("mcp__s__{tool}"), arguments.parse::<Arguments>());
        tokio::spawn(async move { shown(host.call(&tool, arguments.unwrap()).await) })
    }

    async fn begin_endless_call(&self) -> JoinHandle<Result<String, String>> {
        self.until_ready().await;
        let call = self.begin("sleep", r#"{"ms":600000}"#);
        self.until("the call arrives", |_| calls_of(&self.scene, "s", "sleep") == 1).await;
        call
    }

    async fn crash_after(&self, seconds: u64) -> RowStatus {
        self.until_ready().await;
        pass(seconds * 1000).await;
        fails(self.begin("exit", "{}").await.unwrap(), "status 3");
        self.until("the crash is seen", |row| row.state != RowState::Ready).await
    }

    /// Stops the server's process, and lets three calls time out.
    async fn freeze_and_time_out(&self, pid: u32) {
        signal(pid, Signal::SIGSTOP);
        self.until("it has stopped", |_| process_state(pid) == Some('T')).await;
        for _ in 0..3 {
            let call = self.begin("echo", "{}");
            pass(0).await;
            pass(60_000).await;
            self.until("the call ends", |_| call.is_finished()).await;
            fails(call.await.unwrap(), "toolCallTimeoutMs");
            pass(0).await;
        }
    }

    fn starts(&self) -> usize {
        self.scene.journal("s", "start").len()
    }

    async fn end(self) {
        drop(self.brake);
        self.host.shutdown().await;
    }
}

fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

/// Moves the clock, and lets what is due run. It takes short steps, as timers take a jump for a pause of the host.
async fn pass(mut millis: u64) {
    loop {
        let step = millis.min(25);
        tokio::time::advance(Duration::from_millis(step)).await;
        tokio::task::yield_now().await;
        millis -= step;
        if millis == 0 {
            break;
        }
    }
    spawn_blocking(|| ()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_crash_every_five_minutes_is_survived_for_ever() {
    let paused = Paused::start(&[]).await;
    for _ in 0..25 {
        let row = paused.crash_after(300).await;
        assert_eq!((row.state, row.retry_in_ms), (RowState::Retrying, Some(500)));
        pass(500).await;
    }
    assert_eq!((paused.until_ready().await.restarts, paused.starts()), (25, 26));
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_two_seconds_after_each_start_is_given_up_after_ten_attempts() {
    let paused = Paused::start(&[]).await;
    for (restarts, delay) in (0..).zip([500, 1000, 2000, 4000, 8000, 16000, 30000, 30000, 30000, 30000]) {
        let row = paused.crash_after(2).await;
        assert!(row.retry_in_ms == Some(delay) && row.tools > 0, "{row:?}");
        pass(delay - 1).await;
        assert_eq!(paused.host.status()[0].restarts, restarts);
        pass(1).await;
    }
    assert_eq!(paused.crash_after(2).await.state, RowState::Failed);
    tokio::time::advance(Duration::from_secs(86_400)).await;
    pass(60_000).await;
    assert!(paused.host.tools().is_empty() && paused.starts() == 11);

    assert_eq!(paused.host.restart_failed().await, ["row-s"]);
    assert_eq!(paused.crash_after(2).await.retry_in_ms, Some(500));
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn thirty_seconds_of_uptime_refill_the_budget() {
    let paused = Paused::start(&[]).await;
    for (uptime, delay) in [(0, 500), (29, 1000), (30, 500)] {
        assert_eq!(paused.crash_after(uptime).await.retry_in_ms, Some(delay));
        pass(delay).await;
    }
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn disposal_cancels_a_pending_retry() {
    let paused = Paused::start(&[]).await;
    paused.crash_after(0).await;
    paused.host.shutdown().await;
    tokio::time::advance(Duration::from_secs(86_400)).await;
    pass(60_000).await;
    assert!(paused.host.tools().is_empty() && paused.starts() == 1);
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_mute_server_gets_a_minute_to_start() {
    let paused = Paused::start(&["--fault", "mute"]).await;
    pass(59_999).await;
    assert_eq!(paused.host.status()[0].state, RowState::Starting);
    pass(1).await;
    let row = paused.until("it times out", |row| row.state == RowState::Retrying).await;
    assert!(row.error.unwrap().contains("startupTimeoutMs"));
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_gets_a_minute() {
    let paused = Paused::start(&[]).await;
    let call = paused.begin_endless_call().await;
    pass(59_999).await;
    assert!(!call.is_finished());
    pass(1).await;
    fails(call.await.unwrap(), "toolCallTimeoutMs");
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_answered_a_ping_and_then_hangs_is_restarted() {
    let paused = Paused::start(&[]).await;
    let pid = paused.until_ready().await.pid.unwrap();
    paused.begin("echo", "{}").await.unwrap().unwrap();
    pass(0).await;
    pass(5_000).await;
    paused.until("it is pinged", |_| paused.scene.journal("s", "ping").len() == 1).await;
    // The server answers in order, so its answer to the ping has been read after this.
    paused.begin("echo", "{}").await.unwrap().unwrap();
    paused.freeze_and_time_out(pid).await;
    pass(9_999).await;
    assert_eq!(paused.host.status()[0].state, RowState::Ready);
    pass(1).await;
    let row = paused.until("the hang is seen", |row| row.state == RowState::Retrying).await;
    assert!(row.error.unwrap().contains("ping"));
    signal(pid, Signal::SIGCONT);
    pass(500).await;
    assert_ne!(paused.until_ready().await.pid, Some(pid));
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_never_answered_a_ping_is_left_running() {
    let paused = Paused::start(&[]).await;
    let pid = paused.until_ready().await.pid.unwrap();
    paused.freeze_and_time_out(pid).await;
    pass(60_000).await;
    signal(pid, Signal::SIGCONT);
    assert_eq!(paused.begin("pid", "{}").await.unwrap(), Ok(pid.to_string()));
    paused.end().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_gets_ten_seconds_when_its_row_is_edited() {
    let paused = Paused::start(&[]).await;
    let call = paused.begin_endless_call().await;
    paused.scene.configure([paused.scene.row("s", &[], json!({"env": {"EDITED": "1"}}))]);
    paused.host.reload().await.unwrap();
    pass(0).await;
    pass(9_999).await;
    assert!(!call.is_finished() && paused.starts() == 1);
    pass(1).await;
    paused.until("the call ends", |_| call.is_finished()).await;
    fails(call.await.unwrap(), "stopped");
    paused.until_ready().await;
    assert_eq!((paused.starts(), calls_of(&paused.scene, "s", "sleep")), (2, 1));
    paused.end().await;
}
