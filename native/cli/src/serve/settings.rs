//! The daemon's settings. Each flag is named as the end of its key in a wrapper's configuration,
//! and its help is its row in `docs/settings.md`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::{Args, value_parser};
use faro_engine::{Config, Mode};

use crate::network::Network;
use crate::size;

pub const DEFAULT_PORT: u16 = 7347;

#[derive(Args)]
pub struct Settings {
    /// The port to listen on, or 0 for any free one. Readers learn it from the service
    #[arg(long, default_value_t = DEFAULT_PORT)]
    port: u16,
    /// The IP address to listen on. `::` takes IPv6 too
    #[arg(long, default_value = "0.0.0.0")]
    address: IpAddr,
    #[command(flatten)]
    network: Network,
    /// The budget for memory, from `16m` to `64g`. A bare number up to 65536 is in MiB
    #[arg(long, default_value = "256m", value_parser = size::budget)]
    memory: usize,
    /// How many threads read files and encrypt, from 2 to 64 [default: one for each core,
    /// from 4 to 16]
    #[arg(long, value_parser = threads)]
    threads: Option<usize>,
    /// The percentage of slots, open requests and links that one application may hold, of those
    /// that the others leave
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u8).range(1..=100))]
    share: u8,
    /// A log4rs file [default: standard error, which goes to the service's log]
    #[arg(long, alias = "logConfig")]
    pub log_config: Option<PathBuf>,
}

impl Settings {
    pub fn config(&self) -> Config {
        let config = self.network.config();
        Config {
            mode: Mode::Daemon { share: self.share },
            address: self.address,
            ports: self.port..=self.port,
            memory: self.memory,
            workers: self.threads.unwrap_or(config.workers),
            ..config
        }
    }
}

fn threads(text: &str) -> Result<usize, String> {
    let count = text.parse().ok().filter(|count| Config::WORKERS.contains(count));
    let (least, most) = Config::WORKERS.into_inner();
    count.ok_or_else(|| format!("expected a number from {least} to {most}"))
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use clap::{Arg, Command};

    use super::*;

    const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

    fn flags() -> Vec<Arg> {
        Settings::augment_args(Command::new("serve")).get_arguments().cloned().collect()
    }

    fn key(flag: &Arg) -> &str {
        flag.get_all_aliases().map_or(flag.get_long().unwrap(), |aliases| aliases[0])
    }

    fn row(flag: &Arg) -> String {
        let help = flag.get_help().unwrap().to_string();
        let (meaning, default) = match help.split_once(" [default: ") {
            Some((meaning, words)) => {
                (meaning, words[..1].to_uppercase() + words[1..].trim_end_matches(']'))
            }
            None => (&*help, format!("`{}`", flag.get_default_values()[0].display())),
        };
        format!("| `{}` | {default} | {meaning} |", key(flag))
    }

    #[test]
    fn the_settings_page_has_the_table_that_the_flags_give() {
        const MARKER: &str = "<!-- A test in serve/settings.rs writes this table. -->\n\n";
        let path = format!("{ROOT}/docs/settings.md");
        let page = fs::read_to_string(&path).unwrap();
        let (before, rest) = page.split_once(MARKER).unwrap();
        let rows = flags().iter().map(row).collect::<Vec<_>>().join("\n");
        let after = rest.split_once("\n\n").unwrap().1;
        let generated = format!(
            "{before}{MARKER}| Key | Default | Meaning |\n|---|---|---|\n{rows}\n\n{after}"
        );
        if env::var_os("FARO_WRITE_DOCS").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).unwrap() == generated,
            "docs/settings.md is out of date. Run: FARO_WRITE_DOCS=1 cargo test --workspace settings_page"
        );
    }

    #[test]
    fn the_supervisor_passes_on_every_setting() {
        let path = format!("{ROOT}/scala/core/src/main/java/faro/service/Launcher.java");
        let launcher = fs::read_to_string(path).unwrap();
        for flag in flags() {
            assert!(launcher.contains(&format!("{:?}", key(&flag))), "KEYS lacks {}", key(&flag));
        }
    }
}
