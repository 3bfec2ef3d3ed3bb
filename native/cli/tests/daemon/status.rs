//! What `faro status` shows.

use std::fs::File;

use faro_engine::Transport;

use crate::cluster::*;
use crate::supervisor::*;

#[test]
fn status_counts_by_application_and_shows_a_name_as_text() {
    let odd = "é \"x\"\n\u{1b}[2J";
    let files = Files::uniform(0, 4, 1, MIB / 2);
    let daemon = Daemon::start(Transport::Socket, &[("idle", &files), (odd, &files)]);
    let node = reader(odd);
    Wanted::from(&files, daemon.peer()).fetch(&node).unwrap();

    let status = daemon.status();
    let [idle, active] = [0, 1].map(|row| &status["applications"][row]);
    assert_eq!([&idle["name"], &active["name"]], ["idle", odd]);
    assert_eq!([&idle["served_bytes"], &idle["links"], &active["links"]], [0, 0, 1]);
    assert_eq!(active["served_bytes"], status["counters"]["served.bytes"]);
    assert_eq!(status["pid"], daemon.child.id());

    let table = String::from_utf8(daemon.status_by(faro(), &[]).stdout).unwrap();
    let last = table.lines().last().unwrap();
    assert!(last.contains(" 2.0 ") && last.ends_with(r#"é \"x\"\n\u{1b}[2J"#), "{table}");
    assert_eq!(table.lines().count(), 6, "{table}");
}

#[test]
fn status_says_when_there_is_no_daemon() {
    let said = complaint(faro().args(["status", "--port=0"]).output().unwrap());
    assert!(said.contains("no daemon serves port 0"), "{said}");
}

#[test]
fn an_error_that_cannot_be_printed_still_gives_its_exit_status() {
    let full = File::create("/dev/full").unwrap();
    let status = faro().args(["status", "--port=0"]).stderr(full).status().unwrap();
    assert_eq!(status.code(), Some(1));
}
