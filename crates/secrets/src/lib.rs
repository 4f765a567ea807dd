//! Recognises, remembers and masks secrets, the same way in the host and in its plugins.

pub mod credentials;
pub mod origin;
pub mod text;
