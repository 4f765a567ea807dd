//! What [`export_plugin!`](crate::export_plugin) expands to.
#![doc(hidden)]

pub use abi_stable::library::LibHeader;
use abi_stable::library::{CheckTypeLayout, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::{ROption, RStr, RString};

use crate::{Caller, Config, Plugin, Row, Runtime, guard, log, raw};

/// Makes the crate a plugin library whose rows are run by this [`Plugin`] type.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        #[cfg(panic = "abort")]
        compile_error!("a plugin needs `panic = \"unwind\"`, or else its panics would end the host");

        #[unsafe(no_mangle)]
        static CORDIS_PLUGIN: $crate::export::LibHeader = $crate::export::header::<$plugin>();
    };
}

#[allow(unsafe_code)]
pub const fn header<P: Plugin>() -> LibHeader {
    // SAFETY: `module` returns the very type whose layout the header describes.
    unsafe { LibHeader::from_constructor::<raw::ModuleRef>(module::<P>, CheckTypeLayout::Yes) }
}

extern "C" fn module<P: Plugin>() -> RootModuleResult {
    let module = || {
        raw::Module {
            attach: attach::<P>,
            inspect: inspect::<P>,
            run: run::<P>,
            command: command::<P>,
            schema: schema::<P>,
        }
        .leak_into_prefix()
    };
    abi_stable::library::__call_root_module_loader(module)
}

extern "C" fn attach<P: Plugin>(logger: raw::LoggerRef) {
    let path = std::any::type_name::<P>();
    let _ = guard::catch(|| log::install(logger, path.split_once("::").map_or(path, |(own_crate, _)| own_crate)));
}

extern "C" fn inspect<P: Plugin>(config: raw::Config<'_>) -> raw::Outcome<RString> {
    guard::outcome(|| Ok(serde_json::to_string(&P::inspect(&Config::from_raw(config)?))?.into()))
}

extern "C" fn run<P: Plugin>(config: raw::Config<'_>, row: raw::RowRef) -> raw::Promise<()> {
    let config = Config::from_raw(config);
    guard::promise(async move { P::run(config?, Row::new(row)).await })
}

extern "C" fn command<P: Plugin>(
    name: RStr<'_>,
    config: raw::Config<'_>,
    runtime: raw::RuntimeRef,
    caller: ROption<raw::CallerRef>,
) -> raw::Promise<RString> {
    let (name, config) = (name.to_string(), Config::from_raw(config));
    guard::promise(
        async move { Ok(P::command(name, config?, Runtime::new(runtime), Caller::new(caller)).await?.into()) },
    )
}

extern "C" fn schema<P: Plugin>() -> raw::Outcome<RString> {
    guard::outcome(|| Ok(P::schema().to_string().into()))
}
