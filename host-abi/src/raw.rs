//! The ABI itself: everything that crosses between host and plugin. Hosts use it; plugins use the crate's root.
//!
//! It grows only by fields at the end of [`Module`], methods at the end of a trait, and keys in the JSON that it
//! carries. No function here may unwind.

// The code that `sabi_trait` and `StableAbi` generate trips these lints.
#![allow(
    unsafe_code,
    non_local_definitions,
    missing_docs,
    clippy::undocumented_unsafe_blocks,
    clippy::ptr_offset_with_cast
)]

use std::mem::MaybeUninit;

use abi_stable::library::RootModule;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RArc, RBox, RDuration, ROption, RResult, RSlice, RSliceMut, RStr, RString, RVec, Tuple2};
use abi_stable::{StableAbi, declare_root_module_statics, package_version_strings, sabi_trait};
use async_ffi::{FfiContext, FfiFuture, FfiPoll};

/// The symbol of the [`LibHeader`](abi_stable::library::LibHeader) through which a library exports its [`Module`].
pub const ENTRY_POINT: &str = "CORDIS_PLUGIN";

/// A value, or a message for a person.
pub type Outcome<T> = RResult<T, RString>;
/// An [`Outcome`] to wait for. Dropping it cancels the work.
pub type Promise<T> = FfiFuture<Outcome<T>>;

/// Since 1.2. The answer to a request, or a [`crate::Failure`] as JSON. The promise itself fails only after a panic.
pub type Answer<T> = Promise<RResult<T, RString>>;

/// What a plugin library exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)), missing_field(option))]
pub struct Module {
    /// Runs once, before anything else.
    pub attach: extern "C" fn(LoggerRef),
    /// Returns a [`crate::Inspection`] as JSON.
    pub inspect: extern "C" fn(Config<'_>) -> Outcome<RString>,
    /// The whole life of one row.
    #[sabi(last_prefix_field)]
    pub run: extern "C" fn(Config<'_>, RowRef) -> Promise<()>,
    /// Since 1.1. Runs a named one-off command for a row's config, and returns what to tell the user.
    pub command: extern "C" fn(RStr<'_>, Config<'_>, RuntimeRef, ROption<CallerRef>) -> Promise<RString>,
    /// Since 1.1. Returns the JSON Schema of the config.
    pub schema: extern "C" fn() -> Outcome<RString>,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "cordis_plugin";
    const NAME: &'static str = "cordis_plugin";
    const VERSION_STRINGS: VersionStrings = package_version_strings!();
}

/// A row's `config` as JSON, twice: see [`crate::Config`].
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Config<'a> {
    /// With YAML's types.
    pub value: RStr<'a>,
    /// With numbers and booleans as the text that was typed.
    pub as_typed: RStr<'a>,
}

/// A name and the text that belongs to it.
#[repr(C)]
#[derive(StableAbi, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A tool's name, or a block's type.
    pub name: RString,
    /// A tool's other fields, or a block's content.
    pub body: RString,
}

/// A name and borrowed bytes: a header, or an image with its media type.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Labelled<'a> {
    /// A header's name, or a media type.
    pub label: RStr<'a>,
    /// A header's value, or an encoded image.
    pub bytes: RSlice<'a, u8>,
}

/// Since 1.2. See [`crate::Client`].
#[repr(C)]
#[derive(StableAbi)]
pub struct Client {
    /// As JSON.
    pub description: ROption<RString>,
    /// The way to it outside any request.
    pub caller: ROption<CallerRef>,
}

/// The host's log.
#[sabi_trait]
pub trait LoggerApi: Send + Sync {
    /// Levels run from 1 (error) to 5 (trace).
    fn enabled(&self, level: u8) -> bool;
    /// Writes one line, with its secrets masked.
    fn log(&self, level: u8, message: RStr<'_>);
    /// Has `secret` masked from now on.
    fn conceal(&self, secret: RStr<'_>);
    /// Masks every secret that the host knows of.
    #[sabi(last_prefix_field)]
    fn redact(&self, text: RStr<'_>) -> RString;
    /// Since 1.2. Adds a line to the log of the row with this label. See [`crate::RowLogLine`]. A `pid` of 0 is none.
    fn log_for_row(&self, _row: RStr<'_>, _pid: u32, _stream: RStr<'_>, _text: RStr<'_>) {}
}
/// A handle on a [`LoggerApi`] that can cross the ABI.
pub type LoggerRef = LoggerApi_TO<'static, RBox<()>>;

/// The host's side of one row.
#[sabi_trait]
pub trait RowApi: Send + Sync + Clone {
    /// What the host lends to this row.
    fn runtime(&self) -> RuntimeRef;
    /// Each entry is a tool's name and its other fields as a JSON object.
    fn publish(&self, definitions: RVec<Entry>, tools: ToolsRef) -> Outcome<()>;
    /// Removes all of the row's tools.
    fn withdraw(&self);
    /// Takes a [`crate::Status`] as JSON.
    fn report(&self, status: RStr<'_>);
    /// Resolves when the row is to clean up.
    #[sabi(last_prefix_field)]
    fn stopping(&self) -> FfiFuture<()>;
    /// Since 1.2. Like `publish`, with each tool's name at its source. An empty or missing one is the tool's name
    /// without the row's namespace.
    fn publish_with_own_names(
        &self,
        definitions: RVec<Entry>,
        own_names: RVec<RString>,
        tools: ToolsRef,
    ) -> Outcome<()>;
    /// Since 1.2. Replaces the row's catalogue entries of one kind other than tools.
    fn publish_entries(&self, kind: RStr<'_>, entries: RVec<Entry>);
    /// Since 1.2. Has `service` take the row's requests other than tool calls.
    fn offer(&self, service: ServiceRef);
    /// Since 1.2. Tells all of the host's observers of something that belongs to no caller.
    fn notify(&self, method: RStr<'_>, params: RStr<'_>);
    /// Since 1.2. Resolves once the host knows whom it runs for.
    fn client(&self) -> FfiFuture<Client>;
    /// Since 1.2. Whether the row stops because it has been edited, disabled or removed.
    fn is_outdated(&self) -> bool;
}
/// A handle on a [`RowApi`] that can cross the ABI.
pub type RowRef = RowApi_TO<'static, RArc<()>>;

/// What the host lends: its executor, timers, reactor and clients.
#[sabi_trait]
pub trait RuntimeApi: Send + Sync + Clone {
    /// A task that ends in an error fails its row.
    fn spawn(&self, task: Promise<()>);
    /// Resolves once `duration` has passed from this call.
    fn sleep(&self, duration: RDuration) -> FfiFuture<()>;
    /// The host's clock, counted from a fixed moment.
    fn now(&self) -> RDuration;
    /// Takes ownership of the descriptor, also on failure.
    ///
    /// # Safety
    /// The descriptor is open, and nothing else uses or closes it.
    unsafe fn adopt(&self, descriptor: i32) -> Outcome<PipeRef>;
    /// Fails for a schema that is not valid, or refers to another document.
    #[sabi(last_prefix_field)]
    fn compile_schema(&self, schema: RStr<'_>) -> Outcome<SchemaRef>;
    /// Since 1.1. Sends one request, and neither follows redirects nor retries.
    fn http(
        &self,
        method: RStr<'_>,
        url: RStr<'_>,
        headers: RSlice<'_, Labelled<'_>>,
        body: RSlice<'_, u8>,
    ) -> Promise<ResponseRef>;
    /// Since 1.2. The folder from which the row's relative paths count.
    fn folder(&self) -> RSlice<'_, u8>;
    /// Since 1.2. The names and values of the row's environment variables.
    fn variables(&self) -> RVec<Tuple2<RSlice<'_, u8>, RSlice<'_, u8>>>;
    /// Since 1.2. Starts a task that outlives its row, and that the host waits for when it shuts down.
    fn spawn_protected(&self, task: Promise<()>);
    /// Since 1.2. The value that the program has given to all plugins under this name.
    fn option(&self, name: RStr<'_>) -> ROption<RSlice<'_, u8>>;
}
/// A handle on a [`RuntimeApi`] that can cross the ABI.
pub type RuntimeRef = RuntimeApi_TO<'static, RArc<()>>;

/// A descriptor on the host's reactor. Errors are `errno` values.
#[sabi_trait]
pub trait PipeApi: Send + Sync + Unpin {
    /// Returns how many bytes at the start of `buffer` it filled.
    fn poll_read(
        &mut self,
        context: &mut FfiContext<'_>,
        buffer: RSliceMut<'_, MaybeUninit<u8>>,
    ) -> FfiPoll<RResult<usize, i32>>;
    /// Returns how many bytes at the start of `bytes` it wrote.
    fn poll_write(&mut self, context: &mut FfiContext<'_>, bytes: RSlice<'_, u8>) -> FfiPoll<RResult<usize, i32>>;
    /// Ready once the descriptor has been readable.
    #[sabi(last_prefix_field)]
    fn poll_readable(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<RResult<(), i32>>;
}
/// A handle on a [`PipeApi`] that can cross the ABI.
pub type PipeRef = PipeApi_TO<'static, RBox<()>>;

/// A compiled JSON Schema.
#[sabi_trait]
pub trait SchemaApi: Send + Sync {
    /// The message names the path of the first mismatch.
    #[sabi(last_prefix_field)]
    fn check(&self, json: RStr<'_>) -> Outcome<()>;
}
/// A handle on a [`SchemaApi`] that can cross the ABI.
pub type SchemaRef = SchemaApi_TO<'static, RBox<()>>;

/// An HTTP response whose body is still to be read.
#[sabi_trait]
pub trait ResponseApi: Send {
    /// The status code.
    fn status(&self) -> u16;
    /// The first header of this lower-case name.
    fn header(&self, name: RStr<'_>) -> ROption<RSlice<'_, u8>>;
    /// All headers, with lower-case names.
    fn headers(&self) -> RVec<Labelled<'_>>;
    /// Moves on to the next chunk; false at the end of the body.
    fn poll_advance(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<Outcome<bool>>;
    /// The chunk that the last advance has reached.
    fn chunk(&self) -> RSlice<'_, u8>;
    /// Lets the rest of the body run out in the background, so that the connection can be used again.
    #[sabi(last_prefix_field)]
    fn release(&mut self);
}
/// A handle on a [`ResponseApi`] that can cross the ABI.
pub type ResponseRef = ResponseApi_TO<'static, RBox<()>>;

/// Runs the tools of one generation.
#[sabi_trait]
pub trait ToolsApi: Send + Sync {
    /// `index` counts the published definitions; `arguments` is a JSON object.
    #[sabi(last_prefix_field)]
    fn call(&self, index: usize, arguments: RString, caller: ROption<CallerRef>) -> Promise<OutputRef>;
    /// Since 1.2. Resolves once the row's catalogue is current, which may take a newer generation.
    fn refresh(&self) -> Promise<()> {
        FfiFuture::new(async { RResult::ROk(()) })
    }
    /// Since 1.2. Like `call`, with typed failures. `meta` is a JSON object, or empty.
    fn call_with_meta(
        &self,
        index: usize,
        arguments: RString,
        meta: RString,
        caller: ROption<CallerRef>,
    ) -> Answer<OutputRef> {
        drop(meta);
        let called = self.call(index, arguments, caller);
        FfiFuture::new(async { called.await.map(RResult::ROk) })
    }
    /// Since 1.2. Whether a change has been announced that this generation's definitions may lack.
    fn is_stale(&self) -> bool {
        false
    }
}
/// A handle on a [`ToolsApi`] that can cross the ABI.
pub type ToolsRef = ToolsApi_TO<'static, RBox<()>>;

/// Since 1.2. Takes a row's requests other than tool calls. Methods and kinds are the plugin's to define.
#[sabi_trait]
pub trait ServiceApi: Send + Sync {
    /// `params` is JSON.
    fn request(&self, method: RString, params: RString, caller: ROption<CallerRef>) -> Answer<OutputRef>;
    /// Takes a message that has no answer.
    fn notify(&self, method: RString, params: RString) -> Promise<()>;
    /// Resolves once the row's entries of this kind are published and current.
    #[sabi(last_prefix_field)]
    fn refresh(&self, kind: RString) -> Promise<()>;
}
/// A handle on a [`ServiceApi`] that can cross the ABI.
pub type ServiceRef = ServiceApi_TO<'static, RBox<()>>;

/// Whoever waits for a call.
#[sabi_trait]
pub trait CallerApi: Send + Sync + Clone {
    /// Whether anybody will see progress.
    fn wants_progress(&self) -> bool;
    /// Takes a [`crate::Progress`] as JSON.
    fn progress(&self, progress: RStr<'_>);
    /// Equal for callers whose questions reach the same person; 0 when there is nobody to ask.
    fn audience(&self) -> u64;
    /// Takes a question as JSON, and gives the answer as JSON if there is one.
    #[sabi(last_prefix_field)]
    fn ask(&self, question: RStr<'_>) -> FfiFuture<ROption<RString>>;
    /// Since 1.2. Whether it takes requests and notifications of any method.
    fn takes_messages(&self) -> bool;
    /// Since 1.2. `params` is JSON.
    fn notify(&self, method: RStr<'_>, params: RStr<'_>);
    /// Since 1.2. `params` and the answer are JSON.
    fn request(&self, method: RStr<'_>, params: RStr<'_>) -> Answer<RString>;
}
/// A handle on a [`CallerApi`] that can cross the ABI.
pub type CallerRef = CallerApi_TO<'static, RArc<()>>;

/// What a tool returned.
#[sabi_trait]
pub trait OutputApi: Send + Sync {
    /// Whether the tool reported that it failed.
    fn is_error(&self) -> bool;
    /// Names the shape of the value.
    fn format(&self) -> RStr<'_>;
    /// The canonical value, as JSON.
    fn value(&self) -> RStr<'_>;
    /// Each entry is named `text`, or `image` with a [`crate::Attachment`] as JSON.
    #[sabi(last_prefix_field)]
    fn project(&self, images: ROption<ImagesRef>) -> Outcome<RVec<Entry>>;
    /// Since 1.2. False if the call goes on in further requests of its caller.
    fn is_final(&self) -> bool {
        true
    }
}
/// A handle on an [`OutputApi`] that can cross the ABI.
pub type OutputRef = OutputApi_TO<'static, RBox<()>>;

/// The host's attachment store.
#[sabi_trait]
pub trait ImagesApi: Send + Sync {
    /// Stores all or none, and returns a list of [`crate::Attachment`] as JSON.
    #[sabi(last_prefix_field)]
    fn store(&self, images: RSlice<'_, Labelled<'_>>) -> Outcome<RString>;
}
/// A handle on an [`ImagesApi`] that can cross the ABI.
pub type ImagesRef = ImagesApi_TO<'static, RBox<()>>;
