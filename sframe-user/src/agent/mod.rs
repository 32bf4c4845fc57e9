//! Profiling all the time, on a fleet. Samples go in; labelled profiles come out, into a store, over
//! HTTP and to servers.

#[cfg(feature = "agent")]
pub mod collection;
#[cfg(feature = "agent")]
pub mod kubernetes;
#[cfg(feature = "agent")]
pub mod push;
#[cfg(feature = "agent")]
pub mod serve;
pub mod store;
