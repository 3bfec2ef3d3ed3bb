//! The fabric endpoint, through its public API.
//!
//! `FARO_TEST_PROVIDER` (default `tcp`) and `FARO_TEST_ADDRESS` (default `127.0.0.1`) say where.
//! `integration-tests/soft-roce/run` sets both for verbs; add `--include-ignored` there.

mod failures;
mod node;
mod opening;
mod process;
mod writes;
