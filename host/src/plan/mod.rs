//! Decides what a new config means for the rows that exist. Pure: it starts and stops nothing.

mod decide;
mod pairing;
#[cfg(test)]
mod tests;

pub(crate) use self::decide::{Action, plan};
pub(crate) use self::pairing::Old;
