//! `connect`, `disconnect` and `doctor`. The agents are played by [`kit`], which starts an entry as its agent would.

mod doctor;
mod edits;
mod files;
mod kills;
mod kit;
mod rows;
mod starting;
