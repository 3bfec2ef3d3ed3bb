//! Other processes, which are this test binary running the calling test again.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::node::*;

/// A command that runs the current test again in a new process, or `None` in that process.
fn rerun() -> Option<Command> {
    const MARK: &str = "FARO_TEST_CHILD";
    env::var_os(MARK).is_none().then(|| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([thread::current().name().unwrap(), "--exact", "--include-ignored"]);
        command.arg("--nocapture").env(MARK, "1");
        command
    })
}

/// Runs `test` in a process of its own, where libfabric has not been loaded yet.
pub fn alone(variables: &[(&str, &OsStr)], test: impl FnOnce()) {
    let Some(mut command) = rerun() else { return test() };
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}: {stderr}", output.status);
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
}

/// Another process that takes writes until it is killed.
pub struct Remote {
    process: Child,
    pub card: Vec<u8>,
}

impl Remote {
    /// Call it first in a test: the new process runs the same test, up to here.
    pub fn spawn() -> Self {
        let Some(mut command) = rerun() else {
            let mut node = Node::new(1, SLOT);
            let bytes: Vec<_> = node.endpoint.card().iter().map(u8::to_string).collect();
            println!("card: {}", bytes.join(" "));
            drive([&mut node], |_| false);
            unreachable!();
        };
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines();
        let card = lines.find_map(|line| Some(line.unwrap().split_once("card: ")?.1.to_owned()));
        let card = card.unwrap().split(' ').map(|byte| byte.parse().unwrap()).collect();
        Self { process, card }
    }

    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.process), Signal::STOP).unwrap();
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A field of /proc/self/status.
pub fn status(field: &str) -> String {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().to_owned()
}
