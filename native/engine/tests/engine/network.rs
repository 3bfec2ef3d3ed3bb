//! Two hosts, which are network namespaces, with one cable for sockets and one for the fabric.
//!
//! Both are inside a user namespace of the test's own, so they need no privilege and reach nothing
//! else.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::thread;

use faro_engine::{Config, Transport};
use rustix::thread::move_into_link_name_space;

use crate::cluster::*;
use crate::process::{Servers, alone_under};

#[derive(Clone, Copy, Debug)]
pub enum Cable {
    Sockets,
    Fabric,
}

pub const CABLES: [Cable; 2] = [Cable::Sockets, Cable::Fabric];

#[derive(Clone, Copy)]
pub enum Host {
    /// Where the test runs.
    Near = 1,
    Far,
}

impl Host {
    fn address(self, cable: Cable) -> IpAddr {
        [10, 0, cable as u8, self as u8].into()
    }

    pub fn config(self, transport: Transport) -> Config {
        Config {
            address: self.address(Cable::Sockets),
            fabric_address: Some(self.address(Cable::Fabric)),
            provider: "tcp".into(),
            ..config(transport)
        }
    }
}

pub struct Network {
    /// Keeps the far host in being until its input closes.
    keeper: Child,
    /// What `nsenter` needs to get there.
    far: String,
}

impl Network {
    /// Runs `test` on the near host.
    pub fn run(test: impl FnOnce(&Self)) {
        alone_under(&["unshare", "--user", "--map-root-user", "--net"], || test(&Self::new()));
    }

    fn new() -> Self {
        let mut keeper = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo && exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        keeper.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let network = Self { far: format!("--net=/proc/{}/ns/net", keeper.id()), keeper };
        for cable in CABLES {
            let pair = format!("peer name {cable:?} netns {}", network.keeper.id());
            network.shell(Host::Near, &format!("ip link add name {cable:?} type veth {pair}"));
            for host in [Host::Near, Host::Far] {
                let address = host.address(cable);
                network.shell(host, &format!("ip address add {address}/24 dev {cable:?}"));
                network.shell(host, &format!("ip link set dev {cable:?} up"));
            }
        }
        // As on RDMA, a write must not complete by going into a buffer.
        network.shell(Host::Far, "echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_wmem");
        network
    }

    /// A process on the far host that serves `files`.
    pub fn serve(&self, transport: Transport, files: &Files) -> Servers {
        Servers::start_under(&["nsenter", &self.far], transport, 1, files)
    }

    /// Runs `step` on the far host, where the sockets that it opens stay.
    pub fn on_far_host<T: Send>(&self, step: impl FnOnce() -> T + Send) -> T {
        let host = File::open(format!("/proc/{}/ns/net", self.keeper.id())).unwrap();
        let visit = || {
            move_into_link_name_space(host.as_fd(), None).unwrap();
            step()
        };
        thread::scope(|scope| scope.spawn(visit).join().unwrap())
    }

    /// It is cut at the far end, so the near host's packets vanish with no error.
    pub fn cut(&self, cable: Cable) {
        self.shell(Host::Far, &format!("ip link set dev {cable:?} down"));
    }

    pub fn mend(&self, cable: Cable) {
        self.shell(Host::Far, &format!("ip link set dev {cable:?} up"));
    }

    pub fn shell(&self, host: Host, script: &str) {
        let mut command = Command::new("env");
        if matches!(host, Host::Far) {
            command.args(["nsenter", &self.far]);
        }
        let status = command.args(["sh", "-c", script]).status().unwrap();
        assert!(status.success(), "`{script}` failed: this test needs iproute2 and veth devices");
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.keeper.wait().unwrap();
    }
}
