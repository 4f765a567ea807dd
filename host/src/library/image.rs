//! Checks a library's bytes before the system's loader sees them: it crashes on a truncated file, and it would run the
//! constructors of a library that is no plugin.

use host_abi::raw::ENTRY_POINT;
use object::{File, Object, ObjectSegment, ObjectSymbol};

use super::error::LoadError;

pub(super) fn check(bytes: &[u8]) -> Result<(), LoadError> {
    let file = File::parse(bytes).map_err(|error| LoadError::NotAPlugin(error.to_string().to_lowercase()))?;
    if file.segments().any(|segment| segment.data().is_err()) {
        return Err(LoadError::NotAPlugin("it is cut short".into()));
    }
    let is_entry_point = |symbol: object::Symbol<'_, '_>| {
        !symbol.is_undefined() && symbol.name().is_ok_and(|name| name.trim_start_matches('_') == ENTRY_POINT)
    };
    if !file.dynamic_symbols().chain(file.symbols()).any(is_entry_point) {
        return Err(LoadError::NotAPlugin("it has no `export_plugin!`".into()));
    }
    Ok(())
}
