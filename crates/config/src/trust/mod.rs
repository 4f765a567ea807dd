//! Which projects may add their own rows to the user's.
//!
//! Trust is given to content. An approval lists the digest of each file that makes up a project's rows. A load reads
//! those files once into a [`Snapshot`], compares them, and then takes the project's rows from the snapshot alone.

mod approval;
mod snapshot;
mod store;

pub use self::approval::{Edit, Standing};
pub use self::snapshot::{PROJECT_FILE, Snapshot};
pub use self::store::{TrustError, TrustStore};
