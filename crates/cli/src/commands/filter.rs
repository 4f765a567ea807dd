//! The options that narrow a view, which `serve` and `token add` share.

use cordis_gateway::{Filter, Glob};

#[derive(clap::Args)]
pub struct FilterOptions {
    /// Keep only the tools and prompts whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Glob>,
    /// Leave out the tools and prompts whose names match, whatever --only says; may be repeated
    #[arg(long, value_name = "GLOB")]
    except: Vec<Glob>,
    /// Keep only the tools that say that they are read-only (readOnlyHint)
    #[arg(long, overrides_with = "read_only")]
    read_only: bool,
}

impl From<FilterOptions> for Filter {
    fn from(FilterOptions { only, except, read_only }: FilterOptions) -> Self {
        Self { only, except, is_read_only: read_only }
    }
}
