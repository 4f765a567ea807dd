//! The `cordis-mcp` executable: the command, with the bundled plugin.

#[allow(unsafe_code)]
fn main() {
    // SAFETY: this is the first thing that the process does.
    unsafe { cordis_cli::run_process(cordis_mcp::builder) }
}
