//! Logs what a server says besides its answers, within bounds.

use host_abi::Runtime;
use parking_lot::Mutex;

use crate::excerpt::{Throttle, excerpt};

const NOISE_A_MINUTE: u32 = 5;
const LOGS_A_MINUTE: u32 = 200;
const MAX_KEPT_NOISE: usize = 16 << 10;

pub struct ServerLog {
    server_name: String,
    noise: Mutex<Throttle>,
    logs: Mutex<Throttle>,
    last_noise: Mutex<String>,
}

impl ServerLog {
    pub fn new(server_name: &str, runtime: &Runtime) -> Self {
        Self {
            server_name: server_name.into(),
            noise: Mutex::new(Throttle::new(runtime, NOISE_A_MINUTE)),
            logs: Mutex::new(Throttle::new(runtime, LOGS_A_MINUTE)),
            last_noise: Mutex::default(),
        }
    }

    /// Takes output that should have been a message.
    pub fn skip(&self, noise: &str) {
        if noise.trim().is_empty() {
            return;
        }
        if noise.len() <= MAX_KEPT_NOISE {
            noise.clone_into(&mut self.last_noise.lock());
        }
        if self.noise.lock().admits() {
            tracing::warn!("{}: skipped output that is not an MCP message: {}", self.server_name, excerpt(noise));
        }
    }

    /// The last such output, as the end of a sentence; empty if there was none.
    pub fn recent_output(&self) -> String {
        let noise = excerpt(&self.last_noise.lock());
        if noise.is_empty() { noise } else { format!("; its last line on stdout: {noise}") }
    }

    /// Takes what the server itself logs.
    pub fn log(&self, channel: &str, text: &str) {
        if self.logs.lock().admits() {
            tracing::debug!("{} {channel}: {}", self.server_name, excerpt(text));
        }
    }
}
