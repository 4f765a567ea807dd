//! What lend/pipe.rs needs of the os crate.

pub(crate) use cordis_os::streams::{PIPES_ARE_EDGE_TRIGGERED as EDGE_TRIGGERED, widen_pipe};
