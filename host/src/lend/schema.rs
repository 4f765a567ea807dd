//! The JSON Schema validator that the host lends to plugins.

use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RStr;
use cordis_schema::{Error, Schema};
use host_abi::raw;

pub(super) fn compile(source: &str) -> Result<raw::SchemaRef, String> {
    let schema = catching_panics(|| Schema::compile(source))?;
    Ok(raw::SchemaRef::from_value(LentSchema(schema), TD_Opaque))
}

struct LentSchema(Schema);

impl raw::SchemaApi for LentSchema {
    fn check(&self, json: RStr<'_>) -> raw::Outcome<()> {
        catching_panics(|| self.0.check(json.as_str())).map_err(Into::into).into()
    }
}

/// Schemas come from servers, and a panic over one must not cross the ABI.
fn catching_panics<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|_| "the schema validator failed")?;
    outcome.map_err(|error| error.to_string())
}
