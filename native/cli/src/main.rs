//! The `faro` command.

mod bench;
mod doctor;
mod network;
mod serve;
mod size;
mod status;
mod wire;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Faro, a native shuffle engine for Apache Spark
#[derive(Parser)]
#[command(
    name = "faro",
    version,
    after_help = "Examples:
  faro doctor
  faro bench fetch
  faro status"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure the engine between processes, on this host or across hosts
    #[command(
        subcommand,
        after_help = "Examples:
  faro bench fetch --block-size 16k
  faro bench latency --transport fabric --provider tcp"
    )]
    Bench(bench::Benchmark),
    /// Say which transport this host would use, why, and what needs fixing
    #[command(after_help = "Examples:
  faro doctor --json
  faro doctor --transport fabric --peer host-b

The exit status is 0 if nothing needs fixing, and 1 if something does.")]
    Doctor(doctor::Options),
    /// Serve this node's map outputs, as the child of a shuffle service
    #[command(after_help = "Example:
  faro serve --memory=512m --share=25

The service runs that if its configuration has spark.shuffle.faro.service.memory=512m and
spark.shuffle.faro.service.share=25, and says on standard input what to serve.")]
    Serve(serve::Settings),
    /// Show what this node's daemon is doing, by application
    #[command(after_help = "Example:\n  faro status --port 7347 --json")]
    Status(status::Options),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        let log_config = match &self {
            Self::Serve(settings) => settings.log_config.as_deref(),
            _ => None,
        };
        faro_engine::logging::init(log_config).map_err(anyhow::Error::msg)?;
        match self {
            Self::Bench(benchmark) => benchmark.run(),
            Self::Doctor(options) => options.run(),
            Self::Serve(settings) => serve::run(&settings),
            Self::Status(options) => options.run(),
        }
    }
}

fn main() -> ExitCode {
    match Arguments::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // `eprintln!` would panic if the reader has gone, as under `2>&1 | head`.
            let _ = writeln!(io::stderr(), "faro: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn check_examples(command: &clap::Command, name: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ")).collect();
        assert!(!examples.is_empty(), "{name} has no example");
        for example in examples {
            assert!(example.starts_with(name), "{example} is no example of {name}");
            if let Err(error) = Arguments::try_parse_from(example.split(' ')) {
                panic!("{example}: {error}");
            }
        }
        for below in command.get_subcommands() {
            check_examples(below, &format!("{name} {}", below.get_name()));
        }
    }

    #[test]
    fn every_commands_help_has_examples_that_it_accepts() {
        check_examples(&Arguments::command(), "faro");
    }
}
