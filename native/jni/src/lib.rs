//! `libfaro.so`: the native methods of the Java classes in package `faro`.
//!
//! Only glue belongs here: arguments in, one call, results out. No panic crosses into the JVM, and
//! Java holds checked handles, never pointers.
#![allow(unsafe_code, reason = "exporting a symbol counts as unsafe")]

mod communicator;
mod engine;
mod guard;
mod handles;
mod host;
mod jvm;
mod library;
mod logging;
mod message;
mod reader;
mod writer;
