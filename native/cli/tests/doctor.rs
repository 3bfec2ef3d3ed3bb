//! `faro doctor`, as users run it.

use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use serde_json::Value;

/// The exit status and the standard output of the command, after the shell has run `before`.
fn doctor(before: &str, arguments: &str) -> (i32, String) {
    let script = format!("{before}\nexec \"$0\" doctor {arguments}");
    let output =
        Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_faro")]).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn finding(report: &str, topic: &str) -> Value {
    let report: Value = serde_json::from_str(report).unwrap();
    report["findings"].as_array().unwrap().iter().find(|it| it["topic"] == topic).unwrap().clone()
}

#[test]
fn it_says_which_transport_and_why() {
    let (status, text) = doctor("", "--transport Socket --memory 256");
    assert!(status == 0 && text.starts_with("Transport: socket (that was asked for)\n"), "{text}");

    let (status, json) = doctor("", "--provider tcp --json");
    let report: Value = serde_json::from_str(&json).unwrap();
    assert!(status == 0 && report["healthy"] == true && report["transport"] == "fabric", "{json}");
    assert!(finding(&json, "libfabric")["found"].as_str().unwrap().contains("tcp"));
    assert!(finding(&json, "interfaces")["found"].as_str().unwrap().contains("lo (127.0.0.1)"));
}

#[test]
fn a_problem_comes_with_its_fix_and_fails_the_command() {
    let (status, json) = doctor("ulimit -n 500", "--transport socket --json");
    let limit = finding(&json, "descriptor limit");
    assert!(status == 1 && limit["found"] == "500", "{json}");
    assert!(limit["problem"].as_str().unwrap().contains("ulimit -n"));

    let (status, text) = doctor("", "--transport fabric --provider efa");
    assert!(
        status == 1 && text.starts_with("Transport: socket (the fabric is unusable)"),
        "{text}"
    );
    assert_eq!(doctor("", "--transport pigeon").0, 2);
}

/// Has two doctors with these arguments name each other.
fn pair(first: &str, second: &str) -> [(i32, String); 2] {
    let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [a, b] = free.map(|listener| listener.local_addr().unwrap().port());
    let run = |arguments, own, other| {
        doctor("", &format!("{arguments} --json --port {own} --peer 127.0.0.1:{other}"))
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| run(second, b, a));
        [run(first, a, b), other.join().unwrap()]
    })
}

/// Returns the report of one of two such doctors.
fn fetch_by_fabric(arguments: &str) -> String {
    let both = pair(arguments, arguments);
    for (status, json) in &both {
        let found = finding(json, "transfer")["found"].to_string();
        assert!(*status == 0 && found.contains("MB/s") && found.contains("by fabric"), "{json}");
    }
    both[0].1.clone()
}

#[test]
fn two_doctors_fetch_from_each_other_by_the_transport_that_they_report() {
    fetch_by_fabric("--provider tcp");
}

#[test]
fn a_transfer_that_cannot_begin_comes_with_the_fix_for_its_cause() {
    let held = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [own, other] = held.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let taken = format!("127.0.0.1:{other} --port {own}");
    for (peer, found, fix) in [
        ("127.0.0.1", "127.0.0.1:7348 is this process", "give --peer"),
        ("127.0.0.1:0", "no peer can be at 127.0.0.1:0", "give --peer"),
        ("0.0.0.0", "no peer can be at 0.0.0.0:7348", "give --peer"),
        (&taken, "cannot listen on 127.0.0.1", "a free --port"),
    ] {
        let (status, json) = doctor("", &format!("--transport socket --json --peer {peer}"));
        let transfer = finding(&json, "transfer");
        assert!(status == 1 && transfer["found"].to_string().contains(found), "{json}");
        assert!(transfer["problem"].to_string().contains(fix), "{json}");
    }
}

#[test]
fn when_only_one_host_has_the_fabric_both_say_so_and_neither_blames_the_firewall() {
    for (status, json) in pair("--provider tcp", "--transport socket") {
        let fix = finding(&json, "transfer")["problem"].to_string();
        assert!(status == 1 && fix.contains("the same transport"), "{json}");
    }
}

/// One test, because it leaves the guest's only device broken.
#[test]
#[ignore = "needs integration-tests/soft-roce/run"]
fn an_active_port_carries_the_transfer_and_each_way_to_lose_it_comes_with_its_fix() {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    assert_eq!(host.trim(), "soft-roce", "this test must not break a real host's device");
    let found = |json: &str, topic| finding(json, topic)["found"].as_str().unwrap().to_owned();
    let broken = |damage, topic, fix| {
        let (status, json) = doctor(damage, "--memory 32m --json");
        assert!(status == 1 && json.contains(r#""transport":"socket""#), "{json}");
        assert!(finding(&json, topic)["problem"].to_string().contains(fix), "{json}");
        found(&json, topic)
    };

    let json = fetch_by_fabric("--memory 32m");
    assert!(found(&json, "RDMA ports").starts_with("rxe0/1 is ACTIVE"), "{json}");
    assert!(found(&json, "libfabric").contains("verbs"), "{json}");
    assert_eq!(found(&json, "device files"), "usable");

    assert_eq!(broken("rm /dev/infiniband/*", "device files", "into the container"), "unusable");
    let ports = broken("ip link set roce0 down", "RDMA ports", "`ip link set DEVICE up`");
    assert!(ports.starts_with("rxe0/1 is DOWN"), "{ports}");
}
