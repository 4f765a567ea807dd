//! Builds the `mcp-client` plugin, so that the crate can carry the library inside itself.
//!
//! `cargo install` ships only executables, and `cargo test` leaves a sibling `cdylib` missing or stale. Bytes in the
//! executable are there and current in every case; the host loads them as it loads any library.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCES: [&str; 8] = [
    "crates/os",
    "crates/secrets",
    "crates/sharing",
    "mcp-client-plugin",
    "mcp-wire",
    "host-abi",
    "Cargo.toml",
    "Cargo.lock",
];

/// Shrinks the table of relocations, which each start reads whole, to a fiftieth.
const PACK_RELOCATIONS: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> Result<(), Box<dyn Error>> {
    for source in SOURCES {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = env::var("TARGET")?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    // A check for another system has no linker for it, and needs no plugin.
    println!("cargo::rerun-if-env-changed=CORDIS_MCP_CHECK_ONLY");
    if env::var_os("CORDIS_MCP_CHECK_ONLY").is_some() {
        return Ok(fs::write(out_dir.join("mcp-client.plugin"), [])?);
    }
    let profile = if env::var("PROFILE")? == "release" { "plugin" } else { "plugin-dev" };
    // The outer build holds the lock on the usual target folder, so the plugin gets its own. That lies outside
    // `OUT_DIR`, so that check, build and test share it.
    let beside_build = out_dir.ancestors().find(|folder| folder.ends_with("build")).and_then(|build| build.parent());
    let target_dir = beside_build.unwrap_or(&out_dir).join("plugin");

    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--locked", "--package", "mcp-client-plugin", "--profile", profile, "--target", &target]);
    cargo.arg("--target-dir").arg(&target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
    if profile == "plugin" && can_pack_relocations(&target, &out_dir)? {
        println!("cargo::rustc-link-arg={PACK_RELOCATIONS}");
        cargo.args(["--", &format!("-Clink-arg={PACK_RELOCATIONS}")]);
    }
    // Under clippy this would lint the plugin a second time, and make the next plain build start over.
    if !cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").status()?.success() {
        return Err("building mcp-client-plugin failed".into());
    }
    let extension = if env::var("CARGO_CFG_TARGET_VENDOR")? == "apple" { "dylib" } else { "so" };
    let library = target_dir.join(target).join(profile).join("libmcp_client_plugin").with_extension(extension);
    fs::copy(library, out_dir.join("mcp-client.plugin"))?;
    Ok(())
}

/// The format needs glibc 2.36. So it is used only by a plain build for this machine, and only if an empty program with
/// it runs here. Whoever chooses a linker or flags may be building for older systems.
fn can_pack_relocations(target: &str, out_dir: &Path) -> Result<bool, Box<dyn Error>> {
    let is_plain = env::var_os("RUSTC_LINKER").is_none() && env::var("CARGO_ENCODED_RUSTFLAGS")?.is_empty();
    if !is_plain || !target.ends_with("-linux-gnu") || env::var("HOST")? != target {
        return Ok(false);
    }
    let program = out_dir.join("empty");
    let source = program.with_extension("rs");
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.arg(source).arg("-o").arg(&program).arg(format!("-Clink-arg={PACK_RELOCATIONS}"));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    Ok(succeeds(&mut rustc) && succeeds(&mut Command::new(program)))
}
