//! What every test of real engines stands on, in this crate and those above it.

use std::time::{Duration, Instant};
use std::{env, thread};

use faro_engine::{Config, Transport};

pub const TRANSPORTS: [Transport; 2] = [Transport::Socket, Transport::Fabric];
pub const MIB: usize = 1 << 20;

/// An engine that uses `transport` or fails, with the fabric that the environment names.
pub fn only_by(transport: Transport) -> Config {
    Config {
        transport,
        provider: env::var("FARO_TEST_PROVIDER").unwrap_or("tcp".into()),
        fabric_address: env::var("FARO_TEST_ADDRESS").ok().map(|address| address.parse().unwrap()),
        fallback: false,
        ..Config::default()
    }
}

pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
