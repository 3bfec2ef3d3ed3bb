//! Other processes, which are this test binary running the calling test in another role.

use std::io::{self, BufRead, BufReader};
use std::process::{self, Child, Command, Stdio};
use std::{env, fs, thread};

use faro_engine::{Config, Peer, Transport};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};

use crate::cluster::*;

const ROLE: &str = "FARO_TEST_ROLE";

/// `launcher` is a command that runs its further arguments, or nothing.
fn this_test(launcher: &[&str], role: &str) -> Command {
    let mut command = Command::new("env");
    command.args(launcher).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]);
    command.args(["--nocapture", "--include-ignored"]).env(ROLE, role);
    command
}

fn allow_many_descriptors() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

/// Runs `test` where no other test's threads or CPU time count.
pub fn alone(test: impl FnOnce()) {
    alone_under(&[], test);
}

pub fn alone_under(launcher: &[&str], test: impl FnOnce()) {
    if env::var(ROLE).is_ok() {
        allow_many_descriptors();
        return test();
    }
    let output = this_test(launcher, "alone").stderr(Stdio::inherit()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("running 1 test"), "this host does not let the test run {launcher:?}");
    assert!(report.contains(" 1 passed"));
}

/// How many descriptors a process has, other than files.
pub fn descriptors(process: u32) -> usize {
    let entries = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    let targets = entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    targets.filter(|target| target.is_relative()).count()
}

/// A process with engines that serve one executor's files. It ends when this is dropped.
pub struct Servers {
    child: Child,
    pub peers: Vec<Option<Peer>>,
}

impl Servers {
    /// Must come first in a test that calls [`Servers::start`].
    pub fn take_role() {
        Self::take_role_as(|transport| Config {
            workers: 2,
            memory: 16 * MIB,
            ..config(transport)
        });
    }

    pub fn take_role_as(config: impl Fn(Transport) -> Config) {
        let role = env::var(ROLE).unwrap_or_default();
        let [transport, count, root] = role.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
        allow_many_descriptors();
        let start = |_| {
            let node = Node::configured(config(transport.parse().unwrap()));
            node.application.add_executor("0", node.engine.spark_outputs(directories(root.into())));
            println!("\nserving at {}", node.engine.peer().address);
            node
        };
        let _nodes: Vec<_> = (0..count.parse::<usize>().unwrap()).map(start).collect();
        io::stdin().read_line(&mut String::new()).unwrap();
        process::abort();
    }

    pub fn start(transport: Transport, count: usize, files: &Files) -> Self {
        Self::start_under(&[], transport, count, files)
    }

    pub fn start_under(
        launcher: &[&str],
        transport: Transport,
        count: usize,
        files: &Files,
    ) -> Self {
        let role = format!(
            "{} {count} {}",
            format!("{transport:?}").to_lowercase(),
            files.root.path().display()
        );
        let mut child = this_test(launcher, &role)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let addresses =
            lines.filter_map(|line| line.unwrap().strip_prefix("serving at ")?.parse().ok());
        let peers: Vec<_> = addresses
            .map(|address| Some(Peer { address, incarnation: None }))
            .take(count)
            .collect();
        assert_eq!(peers.len(), count);
        Self { child, peers }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }
}
