//! Random calls, sleeps and wakes, clients that join and leave, crashes, stops and kills, all at once.

use std::collections::{BTreeSet, HashMap};
use std::process::Child;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Agent, shared, starts, stat};
use crate::host::kit::{eager, eventually, is_running};
use crate::remote::merged;
use crate::support::{Done, Scene, until};

const SEATS: usize = 3;
const IDLE_TIMEOUT_MS: u64 = 40;

#[derive(Debug, Clone, Copy)]
enum Step {
    /// By the agent in that seat, which joins first if the seat is empty.
    Call {
        takes: u64,
    },
    ShellCall,
    /// Long enough for the clients to sleep, and for the background host to begin its exit.
    Pause(u64),
    Leave,
    Crash,
    KillHost,
    Stop,
}

/// Each step with its seat, and the milliseconds to the next. Without `faults`, no call has a reason to fail.
fn steps(faults: bool) -> impl Strategy<Value = Vec<(Step, usize, u64)>> {
    let harmless = prop_oneof![
        20 => (0..15_u64).prop_map(|takes| Step::Call { takes }),
        3 => Just(Step::ShellCall),
        6 => (IDLE_TIMEOUT_MS - 10..IDLE_TIMEOUT_MS + 40).prop_map(Step::Pause),
        1 => Just(Step::Leave),
    ];
    let harmful = prop_oneof![Just(Step::Crash), Just(Step::KillHost), Just(Step::KillHost), Just(Step::Stop)];
    let step = if faults { prop_oneof![10 => harmless, 1 => harmful].boxed() } else { harmless.boxed() };
    proptest::collection::vec((step, 0..SEATS, 0..5_u64), 150)
}

/// An agent, with the id and the token of each of its calls.
struct Seat {
    agent: Agent,
    calls: Vec<(Value, String)>,
}

/// For each token, the text of the call's result or of its failure.
type Outcomes = HashMap<String, Result<String, String>>;

impl Seat {
    fn join(scene: &Scene) -> Self {
        // The handshake fails if the server has just been killed and no catalogue is stored.
        let agent = until("an agent joins", || {
            let mut agent = Agent::start(scene);
            agent.client.greeting().get("result").is_some().then_some(agent)
        });
        Self { agent, calls: Vec::new() }
    }

    fn call(&mut self, tool: &str, takes: u64, token: String) {
        let id = self.agent.client.begin_call(tool, json!({"ms": takes, "text": token}));
        self.calls.push((id, token));
    }

    fn leave(mut self, outcomes: &mut Outcomes) {
        for (id, token) in &self.calls {
            let response = self.agent.client.wait(id);
            let result = &response["result"];
            let text = result["content"][0]["text"].as_str().filter(|_| result["isError"] != true);
            outcomes.insert(token.clone(), text.map(String::from).ok_or_else(|| response.to_string()));
        }
        self.agent.client.hang_up(&Value::Null);
        assert_eq!(self.agent.served.child.exit_code(), Some(0));
        for (id, token) in &self.calls {
            assert_eq!(self.agent.client.count_responses_to(id), 1, "{token}");
        }
    }
}

/// The background host of the newest server, while both run.
fn current_host(scene: &Scene) -> Option<u32> {
    let host: u32 = stat(*starts(scene).last()?)?[1].parse().ok()?;
    // A server whose host has died has another parent, which is not ours to kill.
    let command = std::fs::read(format!("/proc/{host}/cmdline")).ok()?;
    command.starts_with(b"cordis-mcp\0background-host\0").then_some(host)
}

fn run(steps: Vec<(Step, usize, u64)>) -> Outcomes {
    let scene = shared(&[], merged(eager(), json!({"idleTimeoutMs": IDLE_TIMEOUT_MS})));
    let mut seats: [Option<Seat>; SEATS] = Default::default();
    let mut shell_calls: Vec<(Child, String)> = Vec::new();
    let mut stops = Vec::new();
    let mut outcomes = Outcomes::new();
    let mut hosts = BTreeSet::new();
    for (number, (step, index, pause)) in steps.into_iter().enumerate() {
        let token = format!("call-{number}");
        let seat = &mut seats[index];
        match step {
            Step::Call { takes } => seat.get_or_insert_with(|| Seat::join(&scene)).call("sleep", takes, token),
            Step::Crash => seat.get_or_insert_with(|| Seat::join(&scene)).call("exit", 0, token),
            Step::ShellCall => {
                let command = scene.command(&["call", "s.echo", &format!("text={token}")]).spawn().unwrap();
                shell_calls.push((command, token));
            }
            Step::Pause(millis) => std::thread::sleep(Duration::from_millis(millis)),
            Step::Leave => seat.take().into_iter().for_each(|seat| seat.leave(&mut outcomes)),
            Step::KillHost => {
                if let Some(host) = current_host(&scene) {
                    let _ = kill(Pid::from_raw(host.cast_signed()), Signal::SIGKILL);
                }
            }
            Step::Stop => stops.push(scene.command(&["stop"]).spawn().unwrap()),
        }
        hosts.extend(current_host(&scene));
        std::thread::sleep(Duration::from_millis(pause));
    }
    for stop in stops {
        Done::from(stop.wait_with_output().unwrap()).exits(0);
    }
    for (command, token) in shell_calls {
        let done = Done::from(command.wait_with_output().unwrap());
        outcomes.insert(token, if done.code == Some(0) { Ok(done.out.trim().into()) } else { Err(done.err) });
    }
    for mut seat in seats.into_iter().flatten() {
        until("each agent recovers", || seat.agent.try_server_pid());
        seat.leave(&mut outcomes);
    }
    eventually("no process is left", || !starts(&scene).iter().chain(&hosts).any(|pid| is_running(*pid)));
    assert!(starts(&scene).len() > 1, "the server has never slept");

    let mut arrivals = HashMap::new();
    for entry in scene.journal("s", "tools/call") {
        if let Some(token) = entry["message"]["params"]["arguments"]["text"].as_str() {
            *arrivals.entry(token.to_owned()).or_insert(0) += 1;
        }
    }
    assert!(arrivals.values().all(|count| *count == 1), "{arrivals:?}");
    for (token, outcome) in &outcomes {
        assert!(outcome.as_ref().ok().is_none_or(|text| text == token && arrivals.contains_key(token)), "{outcome:?}");
    }
    outcomes
}

proptest! {
    // PROPTEST_CASES and PROPTEST_RNG_SEED ask for a longer or another run.
    #![proptest_config(ProptestConfig {
        cases: 2,
        rng_seed: RngSeed::Fixed(1),
        max_shrink_iters: 0,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn sleeping_waking_joining_and_leaving_lose_no_call(steps in steps(false)) {
        let failures: Vec<_> = run(steps).into_values().filter_map(Result::err).collect();
        assert!(failures.is_empty(), "{failures:?}");
    }

    #[test]
    fn through_kills_each_call_ends_once_runs_at_most_once_and_no_process_is_left(steps in steps(true)) {
        assert!(run(steps).values().any(Result::is_ok));
    }
}
