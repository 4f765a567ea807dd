//! Every tolerance for servers that break the specification, each with a real server that needs it.
//!
//! A tolerance may recover what a server has plainly said, or fail a request early. It never turns a guess into a
//! successful result, and never causes a call to be sent twice.

pub mod lists;
