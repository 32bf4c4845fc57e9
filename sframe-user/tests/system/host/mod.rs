//! Tests that need more of the machine than the test programs and busybox.

mod agent;
mod annotate;
mod debug_frame;
mod examples;
mod files;
mod go;
mod habits;
mod installed_programs;
mod kubernetes;
mod labels;
mod languages;
mod musl;
mod packages;
mod privacy;
mod privileges;
mod push;
mod python;
mod queries;
mod readers;
mod report;
mod runtimes;
mod serve;
mod strain;
mod symbols;
mod timeline;
mod top;
