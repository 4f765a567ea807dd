//! Recognises, remembers and masks secrets, the same way in the host and in its plugins.
//!
//! [`credentials`] finds the secrets in a value, and keeps no state. [`text`] remembers secrets, and masks them in
//! whatever is shown later.

pub mod credentials;
pub mod origin;
pub mod text;
