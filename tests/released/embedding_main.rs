//! The released embedding program. It is included, because the workspace's lints want this comment and it has none.

include!("embedding.rs");
