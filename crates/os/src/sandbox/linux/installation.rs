//! Finds the files that a program needs to run: itself, its interpreter, and their libraries.
//!
//! Only the parts of a prefix that hold programs count, never the whole of it. A prefix may well be the home folder,
//! `~/.cargo` with its tokens, or a project with its `.env`.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::environment::{DEFAULT_PATH, Environment};
use crate::files;

/// Links and interpreters are followed up to this many files, which also ends any loop among them.
const MAX_PROGRAMS: usize = 32;
/// How much of a file is read to find its `#!` line, or the settings of a virtual environment.
const MAX_HEAD_BYTES: u64 = 4 << 10;

const PROGRAM_FOLDERS: [&str; 3] = ["bin", "sbin", "libexec"];
const CODE_PARTS: [&str; 5] = ["bin", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// In `~/.local`, these hold the data of all of the user's programs.
const DATA_PARTS: [&str; 3] = ["include", "share", "ssl"];
/// What pyenv, rbenv, asdf and mise keep beside their `shims`.
const VERSION_MANAGER_PARTS: [&str; 9] =
    ["bin", "installs", "lib", "libexec", "plugins", "pyenv.d", "rbenv.d", "version", "versions"];

/// Where those look for the version to run. One that cannot read these runs another version.
const VERSION_FILES: [&str; 4] = [".node-version", ".python-version", ".ruby-version", ".tool-versions"];

/// The paths, without symbolic links, that make up the installation of `executable`.
pub fn paths_of(executable: &Path, child: &Environment, home: Option<&Path>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let mut pending = vec![child.folder().join(executable)];
    for _ in 0..MAX_PROGRAMS {
        let Some(program) = pending.pop() else { break };
        // Only a program counts, so that a link or a `#!` line that the server has changed gets it no other file.
        let Some(program) = with_real_folder(&program).filter(|program| files::is_executable(program)) else {
            continue;
        };
        let Some(folder) = program.parent() else { continue };
        for part in parts_around(folder, home) {
            if part.symlink_metadata().is_ok_and(|found| !found.is_symlink()) && !paths.contains(&part) {
                if part.ends_with("pyvenv.cfg") {
                    pending.extend(base_python(&part));
                }
                paths.push(part);
            }
        }
        if folder.ends_with("shims") {
            paths.extend(version_files(child.folder()));
        }
        if let Ok(target) = program.read_link() {
            pending.push(folder.join(target));
        } else {
            pending.extend(interpreters(&read_head(&program), child));
            paths.push(program);
        }
    }
    paths
}

/// Resolves all links but the last, since a link's own place may be part of the installation.
fn with_real_folder(file: &Path) -> Option<PathBuf> {
    Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?))
}

/// What belongs to a program in this folder. Not all of it need exist.
fn parts_around(folder: &Path, home: Option<&Path>) -> Vec<PathBuf> {
    // Node looks for a package's dependencies in each `node_modules` above it.
    if let Some(outermost) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return vec![outermost.into()];
    }
    let (Some(prefix), Some(name)) = (folder.parent(), folder.file_name().and_then(OsStr::to_str)) else {
        return Vec::new();
    };
    let mut names = Vec::new();
    if name == "shims" {
        names.extend(VERSION_MANAGER_PARTS);
    } else if PROGRAM_FOLDERS.contains(&name) {
        names.extend(CODE_PARTS);
        if !prefix.ends_with(".local") {
            names.extend(DATA_PARTS);
        }
        if prefix.join("lib/modules").is_file() {
            // This is a Java runtime, which does not start without its security settings.
            names.push("conf");
        }
    } else {
        return Vec::new();
    }
    if home.is_some_and(|home| home.starts_with(prefix)) {
        // `~/lib` and `~/share` may hold anything.
        names.clear();
    }
    names.into_iter().chain([name]).map(|name| prefix.join(name)).collect()
}

/// The files in and above the working folder that select a version.
fn version_files(working_folder: &Path) -> Vec<PathBuf> {
    let real = working_folder.canonicalize().unwrap_or_default();
    let candidates = real.ancestors().flat_map(|folder| VERSION_FILES.map(|name| folder.join(name)));
    candidates.filter(|file| file.symlink_metadata().is_ok_and(|found| found.is_file())).collect()
}

/// The Python from which a virtual environment was made, under each name that it may have.
fn base_python(settings: &Path) -> Vec<PathBuf> {
    let text = read_head(settings);
    let mut assignments = text.lines().filter_map(|line| line.split_once('='));
    let Some((_, folder)) = assignments.find(|(key, _)| key.trim() == "home") else { return Vec::new() };
    ["python", "python3"].map(|name| Path::new(folder.trim()).join(name)).into()
}

/// The program in a script's `#!` line and, if that is `env`, the one that it looks up.
fn interpreters(head: &str, child: &Environment) -> Vec<PathBuf> {
    let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
    let mut words = line.split_ascii_whitespace();
    let Some(first) = words.next() else { return Vec::new() };
    let mut found = vec![child.folder().join(first)];
    if first.ends_with("/env")
        && let Some(name) = words.find(|word| !word.starts_with('-') && !word.contains('='))
    {
        let search_path = child.var("PATH").unwrap_or(DEFAULT_PATH.as_ref());
        found.extend(files::find_executable(name, search_path, child.folder()).map(|file| child.folder().join(file)));
    }
    found
}

/// Empty for anything but a file that can be read. Opening a named pipe would wait for good.
fn read_head(file: &Path) -> String {
    let mut head = Vec::new();
    if file.is_file()
        && let Ok(opened) = File::open(file)
    {
        let _ = opened.take(MAX_HEAD_BYTES).read_to_end(&mut head);
    }
    String::from_utf8_lossy(&head).into_owned()
}
