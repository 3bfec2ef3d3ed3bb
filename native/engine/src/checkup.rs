//! Which transport an engine uses on this host, why, and what stands in the way of a better one.

use std::fmt;
use std::net::SocketAddr;

use faro_transport::fabric::{self, RdmaPort};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use serde_json::json;

use crate::{Config, Transport};

/// With fewer, a large cluster's links and Spark's own files run out of descriptors.
const ENOUGH_DESCRIPTORS: u64 = 4096;

/// What [`crate::Engine::examine`] finds. It displays as a table.
#[derive(Debug)]
pub struct Checkup {
    /// `fabric` or `socket`: how chunks would travel to another host like this one.
    pub transport: &'static str,
    /// Why.
    pub reason: String,
    /// One for each topic.
    pub findings: Vec<Finding>,
}

/// How one thing stands.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What was looked at.
    pub topic: &'static str,
    /// What was seen.
    pub found: String,
    /// What is wrong and what to do about it, if anything is.
    pub problem: Option<String>,
}

/// What is known of the host, before it is judged.
pub(crate) struct Facts {
    ports: Vec<RdmaPort>,
    device_files: Result<(), String>,
    libfabric: Result<String, String>,
    interfaces: String,
    memlock: Option<u64>,
    descriptors: Option<u64>,
}

impl Facts {
    pub(crate) fn gather(listening: SocketAddr) -> Self {
        let known = crate::interface::list().unwrap_or_else(|error| error.to_string());
        let chosen = Some(listening.ip()).filter(|address| !address.is_loopback());
        Self {
            ports: fabric::rdma_ports(),
            device_files: fabric::open_device_files().map_err(|error| error.to_string()),
            libfabric: fabric::survey().map_err(|error| error.to_string()),
            interfaces: chosen.map_or(known.clone(), |it| format!("listening on {it}, of {known}")),
            memlock: getrlimit(Resource::Memlock).current,
            // A JVM raises its soft limit to the hard one.
            descriptors: getrlimit(Resource::Nofile).maximum,
        }
    }
}

impl Checkup {
    /// `fabric` is the endpoint's description, or why it did not open, or nothing if it was not tried.
    pub(crate) fn new(config: &Config, fabric: Option<Result<&str, &str>>, facts: Facts) -> Self {
        let (transport, reason) = match fabric {
            Some(Ok(description)) => ("fabric", description.to_owned()),
            Some(Err(_)) => ("socket", "the fabric is unusable".to_owned()),
            None if config.transport == Transport::Socket => {
                ("socket", "that was asked for".into())
            }
            None => ("socket", "this host has no active RDMA port".into()),
        };
        let failure = fabric.and_then(Result::err);
        let wants_rdma = config.transport != Transport::Socket && config.provider != "tcp";
        let is_active = facts.ports.iter().any(RdmaPort::is_active);
        let listed: Vec<_> = facts.ports.iter().map(RdmaPort::to_string).collect();
        let limit = |limit: Option<u64>, unit: u64, name: &str| {
            limit.map_or("unlimited".into(), |limit| format!("{}{name}", limit / unit))
        };

        let mut findings = vec![
            Finding {
                topic: "RDMA ports",
                found: if listed.is_empty() { "none".into() } else { listed.join("; ") },
                problem: (wants_rdma && !listed.is_empty() && !is_active).then(|| {
                    "no port is active: check the cable, `ip link set DEVICE up`, and on InfiniBand \
                     that a subnet manager runs"
                        .into()
                }),
            },
            Finding {
                topic: "device files",
                found: if facts.device_files.is_ok() { "usable" } else { "unusable" }.into(),
                problem: facts.device_files.err().filter(|_| wants_rdma && transport != "fabric"),
            },
            Finding {
                topic: "libfabric",
                found: facts.libfabric.clone().unwrap_or_else(|_| "not loaded".into()),
                problem: facts.libfabric.err().filter(|_| failure.is_some()),
            },
            Finding { topic: "interfaces", found: facts.interfaces, problem: None },
            Finding {
                topic: "memlock limit",
                found: limit(facts.memlock, 1024, " KiB"),
                problem: None,
            },
            Finding {
                topic: "descriptor limit",
                found: limit(facts.descriptors, 1, ""),
                problem: facts.descriptors.filter(|&it| it < ENOUGH_DESCRIPTORS).map(|_| {
                    format!(
                        "raise it to {ENOUGH_DESCRIPTORS} or more (`ulimit -n`, limits.conf, or \
                         systemd's LimitNOFILE)"
                    )
                }),
            },
        ];
        if listed.is_empty() {
            findings.retain(|finding| finding.topic != "device files");
        }
        // The endpoint's own error names its remedy, the memlock limit's among them.
        let is_news = |cause: &&str| findings.iter().all(|it| it.problem.as_deref() != Some(cause));
        if let Some(cause) = failure.filter(is_news) {
            let found = "does not open".into();
            findings.push(Finding { topic: "fabric", found, problem: Some(cause.into()) });
        }
        Self { transport, reason, findings }
    }

    /// The same as one line of JSON.
    pub fn to_json(&self) -> String {
        let Self { transport, reason, findings } = self;
        let healthy = self.is_healthy();
        json!({ "healthy": healthy, "transport": transport, "reason": reason, "findings": findings })
            .to_string()
    }

    /// Whether nothing needs fixing. A host without RDMA hardware can be healthy.
    pub fn is_healthy(&self) -> bool {
        self.findings.iter().all(|finding| finding.problem.is_none())
    }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.transport {
            "fabric" => write!(f, "Transport: {}", self.reason),
            other => write!(f, "Transport: {other} ({})", self.reason),
        }?;
        for Finding { topic, found, problem } in &self.findings {
            let verdict = if problem.is_some() { "PROBLEM" } else { "ok" };
            write!(f, "\n  {verdict:<8} {topic:<17} {found}")?;
            problem.iter().try_for_each(|problem| write!(f, "\n{:11}{problem}", ""))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(states: &[&str]) -> Facts {
        let port = |state: &&str| RdmaPort {
            name: "mlx5_0/1".into(),
            state: state.to_string(),
            link: "100 Gb/sec".into(),
        };
        Facts {
            ports: states.iter().map(port).collect(),
            device_files: Err("pass the devices in".into()),
            libfabric: Err("install it".into()),
            interfaces: String::new(),
            memlock: None,
            descriptors: None,
        }
    }

    fn problems(checkup: &Checkup) -> Vec<&str> {
        checkup.findings.iter().filter(|it| it.problem.is_some()).map(|it| it.topic).collect()
    }

    #[test]
    fn a_host_without_rdma_needs_no_libfabric() {
        let checkup = Checkup::new(&Config::default(), None, facts(&[]));
        assert!(checkup.is_healthy() && checkup.transport == "socket");
    }

    #[test]
    fn ports_that_are_all_down_are_a_problem_unless_sockets_were_asked_for() {
        let down = || facts(&["DOWN", "INIT"]);
        let checkup = Checkup::new(&Config::default(), None, down());
        assert_eq!(problems(&checkup), ["RDMA ports", "device files"]);
        let sockets = Config { transport: Transport::Socket, ..Config::default() };
        assert!(Checkup::new(&sockets, None, down()).is_healthy());
    }

    #[test]
    fn each_obstacle_to_the_fabric_is_named_once() {
        let with = |cause| Checkup::new(&Config::default(), Some(Err(cause)), facts(&["ACTIVE"]));
        assert_eq!(problems(&with("install it")), ["device files", "libfabric"]);
        assert_eq!(problems(&with("raise memlock")), ["device files", "libfabric", "fabric"]);
    }
}
