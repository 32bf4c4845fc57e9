//! Profiling all the time, on a fleet. Samples go in; labelled profiles come out, into a store, over
//! HTTP and to servers.

pub mod collection;
pub mod kubernetes;
pub mod push;
pub mod serve;
pub mod store;
