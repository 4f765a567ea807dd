use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll, ready};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RResult, RSlice, RSliceMut};
use async_ffi::{FfiContext, FfiPoll};
use cordis_os::streams::{PIPES_ARE_EDGE_TRIGGERED, widen_pipe};
use host_abi::raw;
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;

/// What a pipe holds unless it is widened.
const USUAL_CAPACITY: usize = 64 << 10;

#[allow(unsafe_code)]
pub(super) fn adopt(descriptor: OwnedFd) -> io::Result<raw::PipeRef> {
    rustix::fs::fcntl_setfl(&descriptor, rustix::fs::OFlags::NONBLOCK)?;
    // SAFETY: an `OwnedFd` stays open and the same for as long as it lives.
    let register = || unsafe { AsyncFd::register(descriptor) };
    // Tokio panics if it was built without I/O, and that must not cross the ABI.
    let descriptor = std::panic::catch_unwind(register)
        .map_err(|_| io::Error::other("the program's tokio runtime needs `enable_io`"))??;
    Ok(raw::PipeRef::from_value(Pipe { descriptor, widened: false }, TD_Opaque))
}

struct Pipe {
    descriptor: AsyncFd<OwnedFd>,
    widened: bool,
}

impl Pipe {
    fn read(&mut self, context: &mut Context<'_>, buffer: &mut [MaybeUninit<u8>]) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.descriptor.poll_read_ready(context))?;
            match rustix::io::read(readiness.get_inner(), &mut *buffer) {
                Ok((filled, spare)) => {
                    // A short read has emptied the pipe, and new data will raise a new edge: that saves a system call.
                    if !filled.is_empty() && !spare.is_empty() && PIPES_ARE_EDGE_TRIGGERED {
                        readiness.clear_ready();
                    }
                    let filled = filled.len();
                    return Poll::Ready(Ok(self.note_transfer(filled)));
                }
                Err(Errno::AGAIN) => readiness.clear_ready(),
                Err(Errno::INTR) => {}
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
    }

    fn write(&mut self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            let mut readiness = ready!(self.descriptor.poll_write_ready(context))?;
            match rustix::io::write(readiness.get_inner(), bytes) {
                Ok(written) => return Poll::Ready(Ok(self.note_transfer(written))),
                Err(Errno::AGAIN) => readiness.clear_ready(),
                Err(Errno::INTR) => {}
                Err(error) => return Poll::Ready(Err(error.into())),
            }
        }
    }

    /// Widens only the pipes that need it, as the system limits each user's total.
    fn note_transfer(&mut self, bytes: usize) -> usize {
        if bytes >= USUAL_CAPACITY / 2 && !std::mem::replace(&mut self.widened, true) {
            widen_pipe(self.descriptor.as_fd());
        }
        bytes
    }
}

/// Runs a poll for a plugin. An error crosses the ABI as its `errno`.
fn poll_across_abi<T>(
    context: &mut FfiContext<'_>,
    poll: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<T>>,
) -> FfiPoll<RResult<T, i32>> {
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(Errno::IO.raw_os_error());
    context.with_context(poll).map(|result| result.map_err(errno).into()).into()
}

impl raw::PipeApi for Pipe {
    fn poll_read(
        &mut self,
        context: &mut FfiContext<'_>,
        buffer: RSliceMut<'_, MaybeUninit<u8>>,
    ) -> FfiPoll<RResult<usize, i32>> {
        poll_across_abi(context, |context| self.read(context, buffer.into_mut_slice()))
    }

    fn poll_write(&mut self, context: &mut FfiContext<'_>, bytes: RSlice<'_, u8>) -> FfiPoll<RResult<usize, i32>> {
        poll_across_abi(context, |context| self.write(context, &bytes))
    }

    fn poll_readable(&mut self, context: &mut FfiContext<'_>) -> FfiPoll<RResult<(), i32>> {
        poll_across_abi(context, |context| self.descriptor.poll_read_ready(context).map_ok(drop))
    }
}
