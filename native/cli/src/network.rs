//! The options that choose how an engine's bytes travel, for every command that starts one.

use std::net::IpAddr;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use faro_engine::{Config, Transport, interface_address};

#[derive(Args)]
pub struct Network {
    /// `auto` uses the fabric between hosts that have an active RDMA port, `fabric` tries it in any
    /// case, and `socket` never does
    #[arg(long, default_value = "auto", ignore_case = true)]
    #[arg(value_parser = one_of(["auto", "fabric", "socket"]).try_map(|it| it.parse::<Transport>()))]
    transport: Transport,
    /// The libfabric provider: `verbs`, `efa`, or `tcp` to try the fabric path on any network
    #[arg(long, default_value = "verbs", ignore_case = true)]
    #[arg(value_parser = one_of(["verbs", "efa", "tcp"]))]
    provider: String,
    /// The fabric's interface or subnet, as `ib0` or `10.1.0.0/16` [default: the first active RDMA
    /// port]
    #[arg(long, value_parser = |text: &str| interface_address(text))]
    interface: Option<IpAddr>,
}

impl Network {
    /// The defaults, but for these options.
    pub fn config(&self) -> Config {
        Config {
            transport: self.transport,
            provider: self.provider.clone(),
            fabric_address: self.interface,
            ..Config::default()
        }
    }
}

fn one_of(names: [&'static str; 3]) -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(names).map(|name| name.to_lowercase())
}
