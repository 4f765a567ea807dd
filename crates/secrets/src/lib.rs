//! Recognises, stores and masks secrets, the same way in the host and in its plugins.
//!
//! [`credentials`] finds the secrets in a value, and keeps no state. [`text`] remembers secrets, and masks them in
//! whatever is shown later. [`store`] keeps the user's secrets on disk, and [`references`] is how a config names them.

pub mod credentials;
pub mod origin;
pub mod references;
pub mod store;
pub mod text;
