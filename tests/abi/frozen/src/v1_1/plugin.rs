//! Written straight against ABI 1.1, and uses each thing that 1.1 added. Its one tool posts its arguments to the row's
//! `url`. A row without a `url` never gets ready, so that the host has to hold its calls.

mod raw;

use std::future::poll_fn;
use std::task::Poll;

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::rtry;
use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RDuration, ROk, ROption, RStr, RString, RVec};
use async_ffi::{ContextExt, FfiFuture};

// SAFETY: `module` returns the very type whose layout the header describes.
#[unsafe(no_mangle)]
static CORDIS_PLUGIN: LibHeader =
    unsafe { LibHeader::from_constructor::<raw::ModuleRef>(module, CheckTypeLayout::Yes) };

extern "C" fn module() -> RootModuleResult {
    let module = || raw::Module { attach, inspect, run, command, schema }.leak_into_prefix();
    abi_stable::library::__call_root_module_loader(module)
}

extern "C" fn attach(logger: raw::LoggerRef) {
    logger.log(4, "a plugin for ABI 1.1 is attached".into());
}

extern "C" fn inspect(_: raw::Config<'_>) -> raw::Outcome<RString> {
    let inspection = r#"{
        "fault": null, "label": "poster", "namespace": "poster_", "namespace_field": null, "essential": false,
        "secrets": [], "masked": null, "call_timeout": {"secs": 0, "nanos": 50000000}, "call_timeout_field": "limitMs"
    }"#;
    ROk(inspection.into())
}

extern "C" fn schema() -> raw::Outcome<RString> {
    ROk(r#"{"type":"object","properties":{"url":{"description":"Where the poster posts"}}}"#.into())
}

extern "C" fn command(
    name: RStr<'_>,
    config: raw::Config<'_>,
    runtime: raw::RuntimeRef,
    caller: ROption<raw::CallerRef>,
) -> raw::Promise<RString> {
    let report = format!("ran {name} for {}", config.value);
    FfiFuture::new(async move {
        caller.map(|caller| caller.progress(r#"{"progress":1}"#.into()));
        runtime.sleep(RDuration::from_millis(1)).await;
        ROk(report.into())
    })
}

extern "C" fn run(config: raw::Config<'_>, row: raw::RowRef) -> raw::Promise<()> {
    // The config is `{"url":"..."}` or `{}`.
    let url = config.value.as_str().split('"').nth(3).map(String::from);
    FfiFuture::new(async move {
        if let Some(url) = url {
            let tool = raw::Entry { name: "poster_post".into(), body: r#"{"inputSchema":{"type":"object"}}"#.into() };
            let poster = Poster { url, runtime: row.runtime() };
            rtry!(row.publish(vec![tool].into(), raw::ToolsRef::from_value(poster, TD_Opaque)));
            row.report(r#"{"state":"ready","protocol":"1.1"}"#.into());
        }
        row.stopping().await;
        ROk(())
    })
}

struct Poster {
    url: String,
    runtime: raw::RuntimeRef,
}

impl raw::ToolsApi for Poster {
    fn call(&self, _: usize, json: RString, _: ROption<raw::CallerRef>) -> raw::Promise<raw::OutputRef> {
        let headers = [raw::Labelled { label: "x-asked".into(), bytes: b"by the poster"[..].into() }];
        let sent =
            self.runtime.http("POST".into(), self.url.as_str().into(), headers[..].into(), json.as_bytes().into());
        FfiFuture::new(async move {
            let mut response = rtry!(sent.await);
            let mut body = String::new();
            while rtry!(advance(&mut response).await) {
                body += &String::from_utf8_lossy(&response.chunk());
            }
            let header = String::from_utf8_lossy(&response.header("x-answered".into()).unwrap()).into_owned();
            let is_listed = response.headers().iter().any(|header| header.label == "x-answered");
            let summary = format!("[{},{header:?},{is_listed},{body}]", response.status());
            response.release();
            ROk(raw::OutputRef::from_value(Json(summary.into()), TD_Opaque))
        })
    }
}

async fn advance(response: &mut raw::ResponseRef) -> raw::Outcome<bool> {
    poll_fn(|context| {
        let polled = context.with_ffi_context(|context| response.poll_advance(context));
        Poll::try_from(polled).unwrap_or_else(|_| panic!("the host panicked"))
    })
    .await
}

struct Json(RString);

impl raw::OutputApi for Json {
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
