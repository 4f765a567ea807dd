//! Turns what a plugin implements into the trait objects of the ABI, with its panics caught.

use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{ROption, RStr, RString, RVec};

use crate::guard::{self, Shielded};
use crate::{Block, Call, Caller, Failure, ImageStore, Output, Request, Service, Tools, raw};

pub(crate) fn tools(tools: impl Tools) -> raw::ToolsRef {
    raw::ToolsRef::from_value(Erased(Shielded::new(Arc::new(tools))), TD_Opaque)
}

pub(crate) fn service(service: impl Service) -> raw::ServiceRef {
    raw::ServiceRef::from_value(Erased(Shielded::new(Arc::new(service))), TD_Opaque)
}

fn output(output: impl Output) -> raw::OutputRef {
    raw::OutputRef::from_value(ErasedOutput(Shielded::new(output)), TD_Opaque)
}

struct Erased<T>(Shielded<Arc<T>>);

impl<T: Tools> raw::ToolsApi for Erased<T> {
    fn call(&self, index: usize, arguments: RString, caller: ROption<raw::CallerRef>) -> raw::Promise<raw::OutputRef> {
        let tools = Arc::clone(&self.0);
        let call = Call { index, arguments, meta: RString::new(), caller: Caller::new(caller) };
        guard::promise(async move { tools.call(call).await.map(output) })
    }

    fn refresh(&self) -> raw::Promise<()> {
        let tools = Arc::clone(&self.0);
        guard::promise(async move {
            tools.refresh().await;
            Ok(())
        })
    }

    fn call_with_meta(
        &self,
        index: usize,
        arguments: RString,
        meta: RString,
        caller: ROption<raw::CallerRef>,
    ) -> raw::Answer<raw::OutputRef> {
        let tools = Arc::clone(&self.0);
        let call = Call { index, arguments, meta, caller: Caller::new(caller) };
        guard::promise(async move { Ok(Failure::encode(tools.call(call).await.map(output).map_err(Failure::of))) })
    }

    fn is_stale(&self) -> bool {
        guard::catch(|| self.0.is_stale()).unwrap_or(true)
    }
}

impl<S: Service> raw::ServiceApi for Erased<S> {
    fn request(
        &self,
        method: RString,
        params: RString,
        caller: ROption<raw::CallerRef>,
    ) -> raw::Answer<raw::OutputRef> {
        let service = Arc::clone(&self.0);
        let request = Request { method, params, caller: Caller::new(caller) };
        guard::promise(async move { Ok(Failure::encode(service.request(request).await.map(output))) })
    }

    fn notify(&self, method: RString, params: RString) -> raw::Promise<()> {
        let service = Arc::clone(&self.0);
        guard::promise(async move {
            service.notify(&method, &params).await;
            Ok(())
        })
    }

    fn refresh(&self, kind: RString) -> raw::Promise<()> {
        let service = Arc::clone(&self.0);
        guard::promise(async move {
            service.refresh(&kind).await;
            Ok(())
        })
    }
}

struct ErasedOutput<O>(Shielded<O>);

impl<O: Output> raw::OutputApi for ErasedOutput<O> {
    fn is_error(&self) -> bool {
        guard::catch(|| self.0.is_error() || self.0.value().is_empty()).unwrap_or(true)
    }

    fn is_final(&self) -> bool {
        guard::catch(|| self.0.is_final()).unwrap_or(true)
    }

    fn format(&self) -> RStr<'_> {
        O::FORMAT.into()
    }

    fn value(&self) -> RStr<'_> {
        guard::catch(|| self.0.value()).unwrap_or("null").into()
    }

    fn project(&self, images: ROption<raw::ImagesRef>) -> raw::Outcome<RVec<raw::Entry>> {
        let images = images.into_option().map(ImageStore);
        guard::outcome(|| Ok(self.0.project(images.as_ref()).into_iter().map(Block::into_raw).collect()))
    }
}
