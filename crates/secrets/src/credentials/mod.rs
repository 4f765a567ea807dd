//! Tells credentials from ordinary settings, by their names and by their shapes.

mod arguments;
mod assignments;
mod inherited;
mod javascript;
mod mask;
mod names;
mod urls;
mod values;

pub use self::arguments::{secrets_in_argument, secrets_in_header, secrets_in_urls, secrets_in_variable};
pub use self::assignments::named_secrets;
pub use self::inherited::is_withheld;
pub use self::javascript::masked_javascript;
pub use self::mask::{DISTINCTIVE, MASK, masked};
pub use self::names::{is_credential_name, is_harmless, is_secret_name, is_secret_option, is_secret_variable};
pub use self::urls::{basic_credentials, random_runs, url_passwords, url_queries, url_secrets};
pub use self::values::{passwords_in, secrets_in, with_parts};
