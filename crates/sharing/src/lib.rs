//! What a shared server's background host and its clients agree on.
//!
//! A background host runs one server, and lives exactly as long as that does. So its clients treat it as they treat a
//! server of their own: each starts it if it is not running, and starts it again when it has ended.
//!
//! The client that starts it writes a [`Handover`] to its standard input. It then listens on a socket in the
//! [`SocketFolder`]. Each connection opens with a line that gives its [`Purpose`]. A client makes two: one for the
//! host's [`Event`]s, and one for MCP.

mod folder;
mod handover;
mod messages;

pub use host_abi::{Failure, State, Status};

pub use crate::folder::{ListedHost, SocketFolder};
pub use crate::handover::{BACKGROUND_OPTION, Handover, Idling, SUBCOMMAND, UNUSED_TIMEOUT, VERSION};
pub use crate::messages::{
    ENDED_NOTICE, Ending, Event, Purpose, REFETCH_METHOD, STOP_COMMAND, decode_failure, encode_failure,
};
