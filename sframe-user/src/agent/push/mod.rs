//! Sends the store's profiles to Pyroscope or Parca, or as OTLP.

mod client;
mod credentials;
mod identity;
mod otlp;
mod parca;
mod parts;
mod protocol;
mod pusher;
mod pyroscope;
mod reply;
mod retry;
mod state;
#[cfg(test)]
mod tests;
mod worker;

pub use client::Backend;
pub use credentials::{Authentication, Credentials};
pub use protocol::Protocol;
pub use pusher::{Gauge, Pusher, flush};
pub use state::Throughput;
