//! ABI 1.1, frozen. If a test that loads this fails, the host has broken built plugins: fix the host, not this file.
#![allow(dead_code, non_local_definitions)]

use std::mem::MaybeUninit;

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RArc, RBox, RDuration, ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec};
use abi_stable::{StableAbi, declare_root_module_statics, sabi_trait};
use async_ffi::{FfiContext, FfiFuture, FfiPoll};

pub type Outcome<T> = RResult<T, RString>;
pub type Promise<T> = FfiFuture<Outcome<T>>;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)), missing_field(option))]
pub struct Module {
    pub attach: extern "C" fn(LoggerRef),
    pub inspect: extern "C" fn(Config<'_>) -> Outcome<RString>,
    #[sabi(last_prefix_field)]
    pub run: extern "C" fn(Config<'_>, RowRef) -> Promise<()>,
    pub command: extern "C" fn(RStr<'_>, Config<'_>, RuntimeRef, ROption<CallerRef>) -> Promise<RString>,
    pub schema: extern "C" fn() -> Outcome<RString>,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "cordis_plugin";
    const NAME: &'static str = "cordis_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.1.0");
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Config<'a> {
    pub value: RStr<'a>,
    pub as_typed: RStr<'a>,
}

#[repr(C)]
#[derive(StableAbi, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: RString,
    pub body: RString,
}

#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Labelled<'a> {
    pub label: RStr<'a>,
    pub bytes: RSlice<'a, u8>,
}

#[sabi_trait]
pub trait LoggerApi: Send + Sync {
    fn enabled(&self, level: u8) -> bool;
    fn log(&self, level: u8, message: RStr<'_>);
    fn conceal(&self, secret: RStr<'_>);
    #[sabi(last_prefix_field)]
    fn redact(&self, text: RStr<'_>) -> RString;
}
pub type LoggerRef = LoggerApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait RowApi: Send + Sync + Clone {
    fn runtime(&self) -> RuntimeRef;
    fn publish(&self, definitions: RVec<Entry>, tools: ToolsRef) -> Outcome<()>;
    fn withdraw(&self);
    fn report(&self, status: RStr<'_>);
    #[sabi(last_prefix_field)]
    fn stopping(&self) -> FfiFuture<()>;
}
pub type RowRef = RowApi_TO<'static, RArc<()>>;

#[sabi_trait]
pub trait RuntimeApi: Send + Sync + Clone {
    fn spawn(&self, task: Promise<()>);
    fn sleep(&self, duration: RDuration) -> FfiFuture<()>;
    fn now(&self) -> RDuration;
    unsafe fn adopt(&self, descriptor: i32) -> Outcome<PipeRef>;
    #[sabi(last_prefix_field)]
    fn compile_schema(&self, schema: RStr<'_>) -> Outcome<SchemaRef>;
    fn http(
        &self,
        method: RStr<'_>,
        url: RStr<'_>,
        headers: RSlice<'_, Labelled<'_>>,
        body: RSlice<'_, u8>,
    ) -> Promise<ResponseRef>;
}
pub type RuntimeRef = RuntimeApi_TO<'static, RArc<()>>;

#[sabi_trait]
pub trait PipeApi: Send + Sync + Unpin {
    fn poll_read(
        &mut self,
        context: &mut FfiContext<'_>,
        buffer: RSliceMut<'_, MaybeUninit<u8>>,
    ) -> FfiPoll<RResult<usize, i32>>;
    fn poll_write(&mut self, context: &mut FfiContext<'_>, bytes: RSlice<'_, u8>) -> FfiPoll<RResult<usize, i32>>;
    #[sabi(last_prefix_field)]
    fn poll_readable(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<RResult<(), i32>>;
}
pub type PipeRef = PipeApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait SchemaApi: Send + Sync {
    #[sabi(last_prefix_field)]
    fn check(&self, json: RStr<'_>) -> Outcome<()>;
}
pub type SchemaRef = SchemaApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait ResponseApi: Send {
    fn status(&self) -> u16;
    fn header(&self, name: RStr<'_>) -> ROption<RSlice<'_, u8>>;
    fn headers(&self) -> RVec<Labelled<'_>>;
    fn poll_advance(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<Outcome<bool>>;
    fn chunk(&self) -> RSlice<'_, u8>;
    #[sabi(last_prefix_field)]
    fn release(&mut self);
}
pub type ResponseRef = ResponseApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait ToolsApi: Send + Sync {
    #[sabi(last_prefix_field)]
    fn call(&self, index: usize, arguments: RString, caller: ROption<CallerRef>) -> Promise<OutputRef>;
}
pub type ToolsRef = ToolsApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait CallerApi: Send + Sync + Clone {
    fn wants_progress(&self) -> bool;
    fn progress(&self, progress: RStr<'_>);
    fn audience(&self) -> u64;
    #[sabi(last_prefix_field)]
    fn ask(&self, question: RStr<'_>) -> FfiFuture<ROption<RString>>;
}
pub type CallerRef = CallerApi_TO<'static, RArc<()>>;

#[sabi_trait]
pub trait OutputApi: Send + Sync {
    fn is_error(&self) -> bool;
    fn format(&self) -> RStr<'_>;
    fn value(&self) -> RStr<'_>;
    #[sabi(last_prefix_field)]
    fn project(&self, images: ROption<ImagesRef>) -> Outcome<RVec<Entry>>;
}
pub type OutputRef = OutputApi_TO<'static, RBox<()>>;

#[sabi_trait]
pub trait ImagesApi: Send + Sync {
    #[sabi(last_prefix_field)]
    fn store(&self, images: RSlice<'_, Labelled<'_>>) -> Outcome<RString>;
}
pub type ImagesRef = ImagesApi_TO<'static, RBox<()>>;
