//! What each subcommand does.

pub mod agent;
pub mod check;
pub mod doctor;
pub mod dump;
pub mod flatten;
mod limit;
mod progress;
pub mod record;
pub mod report;
pub mod run;
mod session;
pub mod stack;
pub mod stdout;
pub mod top;
pub mod trace;

pub use limit::MemoryLimit;
pub use session::Target;
