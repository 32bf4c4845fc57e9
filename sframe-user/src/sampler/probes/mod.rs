//! From a probe's spelling to the places where it attaches.

mod arguments;
mod kernel_side;
mod library;
mod site;
mod spelling;
mod suggest;
mod usdt;
mod user_side;

use anyhow::{Context as _, Result};

pub use self::site::Site;
pub use spelling::Spelling;

pub use self::library::Viewpoint;

/// `argument` is the number of the one that weighs a hit.
pub fn resolve(
    spelling: &Spelling,
    viewpoint: &Viewpoint,
    argument: Option<usize>,
) -> Result<Vec<Site>> {
    let sites = || match spelling {
        Spelling::Uprobe { file, symbol } => {
            user_side::uprobe(&library::find(file, viewpoint)?, symbol, argument)
        }
        Spelling::Usdt { file, provider, name } => {
            user_side::usdt(&library::find(file, viewpoint)?, provider, name, argument)
        }
        Spelling::Tracepoint { group, name } => {
            kernel_side::tracepoint(group, name, argument).map(|site| vec![site])
        }
        Spelling::Kprobe { function } => {
            kernel_side::kprobe(function, argument).map(|site| vec![site])
        }
    };
    sites().with_context(|| format!("cannot trace {spelling}"))
}
