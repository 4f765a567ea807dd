//! Tells what this process or this machine lacks at the moment from what is really wrong.

use std::io;

use nix::errno::Errno;

const SHORTAGES: [Errno; 7] =
    [Errno::EMFILE, Errno::ENFILE, Errno::ENOMEM, Errno::EAGAIN, Errno::ENOBUFS, Errno::ENOSPC, Errno::EDQUOT];

/// Whether an operation failed for lack of descriptors, memory, processes, threads, buffers, file watches or disk
/// space. Such a failure is nobody's fault and may pass, so the operation should be tried again later.
///
/// It also finds the cause inside an error made by [`io::Error::other`]. `EAGAIN` counts, because `fork` and a new
/// thread fail with it, so do not pass the error of a non-blocking read or write.
pub fn is_resource_shortage(error: &io::Error) -> bool {
    if let Some(code) = error.raw_os_error() {
        return SHORTAGES.contains(&Errno::from_raw(code));
    }
    let is_lacking =
        matches!(error.kind(), io::ErrorKind::OutOfMemory | io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
    is_lacking || error.get_ref().is_some_and(|inner| is_caused_by_shortage(inner))
}

/// Whether this error or one of its sources is an [`io::Error`] for which [`is_resource_shortage`] holds.
pub fn is_caused_by_shortage(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    causes.any(|cause| cause.downcast_ref().is_some_and(is_resource_shortage))
}

/// The same for a failure of which only the system's text is left, as with `dlopen`.
pub fn describes_shortage(message: &str) -> bool {
    SHORTAGES.iter().any(|errno| {
        let description = io::Error::from(*errno).to_string();
        description.split_once(" (os error").is_some_and(|(words, _)| message.contains(words))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_is_told_from_a_fault_also_when_it_is_wrapped() {
        for (errno, expected) in [(Errno::EMFILE, true), (Errno::EAGAIN, true), (Errno::ENOENT, false)] {
            let error = io::Error::from(errno);
            assert_eq!(is_resource_shortage(&error), expected);
            assert_eq!(describes_shortage(&format!("cannot open it: {error}")), expected);
            assert_eq!(is_resource_shortage(&io::Error::other(error)), expected);
        }
    }
}
