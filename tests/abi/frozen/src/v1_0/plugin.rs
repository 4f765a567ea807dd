//! Written straight against ABI 1.0. Its one tool uses what the host lends, and says its arguments back.

#[path = "raw.rs"]
mod raw;

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RDuration, ROk, ROption, RStr, RString, RVec};
use async_ffi::FfiFuture;

// SAFETY: `module` returns the very type whose layout the header describes.
#[unsafe(no_mangle)]
static CORDIS_PLUGIN: LibHeader =
    unsafe { LibHeader::from_constructor::<raw::ModuleRef>(module, CheckTypeLayout::Yes) };

extern "C" fn module() -> RootModuleResult {
    abi_stable::library::__call_root_module_loader(|| raw::Module { attach, inspect, run }.leak_into_prefix())
}

extern "C" fn attach(logger: raw::LoggerRef) {
    logger.log(4, "a plugin for ABI 1.0 is attached".into());
}

extern "C" fn inspect(_: raw::Config<'_>) -> raw::Outcome<RString> {
    ROk(r#"{"label":"frozen","namespace":"frozen_"}"#.into())
}

extern "C" fn run(_: raw::Config<'_>, row: raw::RowRef) -> raw::Promise<()> {
    FfiFuture::new(async move {
        let tool = raw::Entry { name: "frozen_echo".into(), body: r#"{"inputSchema":{"type":"object"}}"#.into() };
        abi_stable::rtry!(row.publish(vec![tool].into(), raw::ToolsRef::from_value(Echo(row.runtime()), TD_Opaque)));
        row.report(r#"{"state":"ready","protocol":"1.0"}"#.into());
        row.stopping().await;
        ROk(())
    })
}

struct Echo(raw::RuntimeRef);

impl raw::ToolsApi for Echo {
    fn call(&self, _: crate::Index, json: RString, caller: ROption<raw::CallerRef>) -> raw::Promise<raw::OutputRef> {
        let runtime = self.0.clone();
        FfiFuture::new(async move {
            let schema = abi_stable::rtry!(runtime.compile_schema(r#"{"required":["word"]}"#.into()));
            abi_stable::rtry!(schema.check(json.as_rstr()));
            caller.map(|caller| caller.progress(r#"{"progress":1}"#.into()));
            runtime.sleep(RDuration::from_millis(1)).await;
            ROk(raw::OutputRef::from_value(Said(json), TD_Opaque))
        })
    }
}

struct Said(RString);

impl raw::OutputApi for Said {
    fn is_error(&self) -> bool {
        false
    }

    fn format(&self) -> RStr<'_> {
        "json".into()
    }

    fn value(&self) -> RStr<'_> {
        self.0.as_rstr()
    }

    fn project(&self, _: ROption<raw::ImagesRef>) -> raw::Outcome<RVec<raw::Entry>> {
        ROk(vec![raw::Entry { name: "text".into(), body: self.0.clone() }].into())
    }
}
