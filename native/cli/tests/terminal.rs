//! What the command does differently on a terminal.

use std::process::{Command, Stdio};

const FARO: &str = env!("CARGO_BIN_EXE_faro");
const ERASE_LINE: &str = "\u{1b}[2K";

/// Whether the command succeeded, and all that it wrote to its terminal.
fn on_terminal(arguments: &str) -> (bool, String) {
    let mut script = Command::new("script");
    script.args([
        "--quiet",
        "--return",
        "--command",
        &format!("\"$FARO\" {arguments}"),
        "/dev/null",
    ]);
    script.env_clear().envs([("FARO", FARO), ("TERM", "xterm")]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // As at a keyboard, the input does not end.
    let _keyboard = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_benchmark_shows_its_progress_only_on_a_terminal_and_wipes_it_before_the_report() {
    let arguments = "bench barrier --members 2 --seconds 0.05";
    let (succeeded, screen) = on_terminal(arguments);
    let (drawn, kept) = screen.rsplit_once(ERASE_LINE).expect(&screen);
    assert!(succeeded && drawn.contains("measuring for 50ms"), "{screen:?}");
    assert!(kept.contains("A barrier takes") && !kept.contains("measuring"), "{screen:?}");

    let mut piped = Command::new(FARO);
    let output = piped.args(arguments.split(' ')).env("TERM", "xterm").output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !log.contains("measuring"), "{log:?}");
}

#[test]
fn serve_says_what_starts_it_and_does_not_wait_for_orders_from_a_keyboard() {
    let (succeeded, screen) = on_terminal("serve --address 127.0.0.1 --port 0");
    assert!(!succeeded && screen.contains("is started by a shuffle service"), "{screen}");
}
