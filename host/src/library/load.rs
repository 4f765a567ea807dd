//! The ABI edge: opens a library and checks that it fits this host.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::path::Path;

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::{CheckingGlobals, check_layout_compatibility_with_globals};
use abi_stable::library::{AbiHeaderRef, LibHeader, LibraryError, RawLibrary, RootModule};
use host_abi::raw::{ENTRY_POINT, ModuleRef};

use super::error::LoadError;
use super::{copy, image};
use crate::lend;

/// The messages of abi_stable can run to pages.
const MAX_ERROR_WORDS: usize = 30;

/// The bytes of a library.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// Part of the executable, and built together with this host, so it needs no checks.
    BuiltWithHost(&'static [u8]),
    Other(&'a [u8]),
}

pub(super) fn load(source: Source<'_>) -> Result<ModuleRef, LoadError> {
    let library = match source {
        Source::BuiltWithHost(bytes) => open_embedded(bytes)?,
        Source::Other(bytes) => image::check(bytes).and_then(|()| copy::open(bytes, open))?,
    };
    // It is never unloaded, because its code may be referred to from anywhere for as long as the process lives.
    let library = ManuallyDrop::new(library);
    // SAFETY: `export_plugin!` makes this symbol a `LibHeader`, whose magic and version `upgrade` checks before use.
    let symbol = unsafe { library.get::<AbiHeaderRef>(ENTRY_POINT.as_bytes()) };
    let header = symbol.and_then(|header| header.upgrade()).map_err(|error| LoadError::EntryPoint(summarise(error)))?;
    check_version(header)?;
    if let Source::Other(_) = source {
        check_layout(header)?;
    }
    // SAFETY: the version and the layout fit; fields that an earlier library lacks read as `None`.
    let module = unsafe { header.unchecked_layout::<ModuleRef>() };
    let module = module.map_err(|error| LoadError::EntryPoint(error.to_string()))?;
    module.attach()(lend::logger());
    Ok(module)
}

fn open_embedded(bytes: &'static [u8]) -> Result<RawLibrary, LoadError> {
    #[cfg(target_os = "linux")]
    // SAFETY: the caller of `Builder::plugin_built_with_host` has promised what this needs.
    if let Some(path) = unsafe { cordis_os::embedded::load(bytes) } {
        return open(&path);
    }
    copy::open(bytes, open)
}

fn open(path: &Path) -> Result<RawLibrary, LoadError> {
    RawLibrary::load_at(path).map_err(|error| LoadError::of_message(summarise(error)))
}

fn check_version(header: &LibHeader) -> Result<(), LoadError> {
    let own = ModuleRef::VERSION_STRINGS;
    let found = header.version_strings();
    match (own.parsed(), found.parsed()) {
        (Ok(own), Ok(found)) if found.major == own.major && found.minor <= own.minor => Ok(()),
        _ => Err(LoadError::Version { found: found.to_string(), own: own.version.as_str() }),
    }
}

fn check_layout(header: &LibHeader) -> Result<(), LoadError> {
    // The library's layout is given as the interface, so that the host's may have grown past it. Each check starts
    // afresh: with the checker's shared memory, a plugin for an earlier ABI gets all later ones refused.
    let fits =
        |layout| check_layout_compatibility_with_globals(layout, ModuleRef::LAYOUT, &CheckingGlobals::new()).is_ok();
    if header.layout().is_some_and(fits) {
        Ok(())
    } else {
        Err(LoadError::Layout(ModuleRef::VERSION_STRINGS.version.as_str()))
    }
}

fn summarise(error: LibraryError) -> String {
    match error {
        LibraryError::OpenError { err, .. } => err.to_string(),
        other => other.to_string().split_whitespace().take(MAX_ERROR_WORDS).collect::<Vec<_>>().join(" "),
    }
}
