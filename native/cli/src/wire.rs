//! The options that stand for a job's settings, for the commands that start an engine as it would.

use clap::Args;
use faro_engine::Config;

use crate::network::Network;
use crate::size;

#[derive(Args)]
pub struct Wire {
    #[command(flatten)]
    network: Network,
    /// The engine's budget, as spark.shuffle.faro.memory
    #[arg(long, default_value = "192m", value_parser = size::budget)]
    memory: usize,
    /// Encrypt the bytes
    #[arg(long)]
    pub encrypt: bool,
}

impl Wire {
    /// Nothing falls back or is tried again, so that no figure hides a failure.
    pub fn config(&self) -> Config {
        Config { memory: self.memory, fallback: false, retries: 0, ..self.network.config() }
    }
}
