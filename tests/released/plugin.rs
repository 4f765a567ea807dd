use std::sync::atomic::{AtomicU64, Ordering};

use host_abi::{Call, Config, Definition, Error, Inspection, Plugin, Row, TextOutput, Tools};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    start: u64,
}

struct Counter(AtomicU64);

impl Plugin for Counter {
    fn inspect(config: &Config) -> Inspection {
        let fault = config.parse::<Settings>().err();
        Inspection { fault, namespace: Some("counter_".into()), ..Inspection::default() }
    }

    async fn run(config: Config, row: Row) -> Result<(), Error> {
        let Settings { start } = config.parse()?;
        let tools = vec![Definition::described("counter_next", "Counts up by one.")];
        Ok(row.publish(tools, Counter(start.into()))?)
    }
}

impl Tools for Counter {
    type Output = TextOutput;

    async fn call(&self, _: Call) -> Result<TextOutput, Error> {
        Ok(TextOutput::new(format!("count {}", self.0.fetch_add(1, Ordering::Relaxed))))
    }
}

host_abi::export_plugin!(Counter);
