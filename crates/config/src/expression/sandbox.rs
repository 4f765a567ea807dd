//! QuickJS, which has no access to files or the network, with limits and with the scripts in `js/` loaded.

use std::cell::Cell;
use std::collections::HashMap;
use std::env::consts::{ARCH, OS};
use std::rc::Rc;
use std::time::{Duration, Instant};

use cordis_os::Environment;
use rquickjs::{Context, Function, Runtime};
use serde_json::json;

use super::error::{ExpressionError, MEMORY_LIMIT};
use super::natives::natives;

const STACK_LIMIT: usize = 256 << 10;

/// The scripts share the scope of one function, which expressions cannot see.
const SETUP: &str = concat!(
    "(facts, natives) => { 'use strict';\n",
    include_str!("js/members.js"),
    include_str!("js/path.js"),
    include_str!("js/url.js"),
    include_str!("js/env.js"),
    include_str!("js/globals.js"),
    include_str!("js/unset.js"),
    include_str!("js/evaluate.js"),
    "return evaluate }",
);

/// One expression to evaluate.
pub(super) struct Job {
    pub(super) source: String,
    /// The absolute path of the file that holds it.
    pub(super) file: String,
    /// Whether only its truth is wanted.
    pub(super) as_condition: bool,
    pub(super) time_limit: Duration,
}

pub(super) struct Sandbox {
    context: Context,
    deadline: Rc<Cell<Option<Instant>>>,
}

impl Sandbox {
    pub(super) fn new(environment: Environment) -> rquickjs::Result<Self> {
        let runtime = Runtime::new()?;
        runtime.set_memory_limit(MEMORY_LIMIT);
        runtime.set_max_stack_size(STACK_LIMIT);
        let deadline = Rc::new(Cell::new(None));
        let watched = Rc::clone(&deadline);
        runtime.set_interrupt_handler(Some(Box::new(move || watched.get().is_some_and(|end| Instant::now() > end))));
        let context = Context::full(&runtime)?;
        context.with(|context| {
            let facts = context.json_parse(facts(&environment).to_string())?;
            let setup: Function = context.eval(SETUP)?;
            let evaluate: Function = setup.call((facts, natives(&context, environment)?))?;
            context.globals().prop("__evaluate", evaluate)
        })?;
        Ok(Self { context, deadline })
    }

    /// The report of `evaluate.js`, as JSON.
    pub(super) fn run(&self, job: Job) -> Result<String, ExpressionError> {
        let deadline = Instant::now() + job.time_limit;
        self.deadline.set(Some(deadline));
        let report = self.context.with(|context| {
            let evaluate: Function = context.globals().get("__evaluate")?;
            evaluate.call((job.source, job.file, job.as_condition))
        });
        match report {
            Ok(report) => Ok(report),
            Err(_) if Instant::now() > deadline => Err(ExpressionError::OutOfTime(job.time_limit)),
            Err(_) => Err(ExpressionError::NoResult),
        }
    }
}

/// What the scripts know of the machine, in Node's terms.
fn facts(environment: &Environment) -> serde_json::Value {
    let variables: HashMap<_, _> =
        environment.variables().map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy())).collect();
    json!({
        "env": variables,
        "cwd": environment.folder().to_string_lossy(),
        "home": environment.home().unwrap_or_default().to_string_lossy(),
        "platform": OS.replace("macos", "darwin"),
        "arch": ARCH.replace("x86_64", "x64").replace("aarch64", "arm64"),
    })
}
