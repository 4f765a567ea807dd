//! Rewrites what one side says in its revision of the protocol into what the other side's revision allows.
//!
//! Every function takes JSON that has already been checked, and borrows it back if nothing has to change. A member
//! that the receiver's revision merely does not know stays, since every revision allows unknown members.

mod capabilities;
mod content;
mod elicitation;
mod errors;
mod output;
mod requests;
mod results;
mod sampling;
mod untranslatable;

pub use self::capabilities::{client_capabilities, server_capabilities};
pub use self::errors::error_code;
pub use self::output::{tool, wrap_output, wraps_output};
pub use self::requests::{client_response, server_request};
pub use self::results::{result, sign, signed_result};
pub use self::untranslatable::Untranslatable;
