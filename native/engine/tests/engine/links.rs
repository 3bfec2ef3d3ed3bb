//! Strangers, broken links and damage on the way.

use std::io::Write;
use std::net::TcpListener;
use std::time::Duration;

use faro_engine::{Config, HandBack, Peer, Transport};
use faro_proto::frame::{self, PREFIX};
use faro_proto::handshake::{Credentials, MAX_MESSAGE};

use crate::caller::{Caller, assert_closed, connect};
use crate::cluster::*;
use crate::proxy::proxy;

#[test]
fn malformed_frames_and_wrong_secrets_close_their_own_link_and_nothing_else() {
    let files = Files::uniform(0, 100, 1, 100_000);
    for transport in TRANSPORTS {
        let [client, server] = [(); 2].map(|()| Node::new(transport));
        let mut wanted = Wanted::from(&files, server.serve(&files));
        let mut reader = client.open(wanted.plan.clone());
        let intruder = Node::with(config(transport), Credentials::new(b"guess", false));
        let error = wanted.fetch(&intruder).unwrap_err();
        assert!(error.cause.contains("authentication failed"), "{error}");
        assert!(wanted.take(&mut reader).unwrap());

        let too_long = frame::prefixed(&[0; MAX_MESSAGE + 1])[..PREFIX].to_vec();
        for bytes in [
            b"GET / HTTP/1.1\r\n\r\n".to_vec(),
            too_long,
            frame::prefixed(b"FARO"),
            frame::prefixed(b""),
        ] {
            let mut socket = connect(&server);
            socket.write_all(&bytes).unwrap();
            assert_closed(socket);
        }
        // These two know the secret, and go wrong after the handshake.
        for sealed in [false, true] {
            let mut caller = Caller::new(&server);
            let bytes = if sealed {
                caller.session.sending.seal(&200u8)
            } else {
                frame::prefixed(&[1; 40])
            };
            caller.socket.write_all(&bytes).unwrap();
            assert_closed(caller.socket);
        }
        wanted.finish(&mut reader).unwrap();
        assert_eq!((client.count("retries"), server.count("links.refused")), (0, 7));
        eventually("only the honest link is left", || server.count("links") == 1);
    }
}

#[test]
fn a_cut_link_resumes_at_its_byte_however_often_it_is_cut() {
    let files = Files::new(0, vec![vec![3 * MIB], vec![500], vec![2 * MIB]], ADLER);
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    for window in [MIB, 48 * MIB] {
        let cutting = proxy(server.serve(&files), |before, bytes| {
            before / 700_000 == (before + bytes.len()) / 700_000
        });
        let mut wanted = Wanted::from(&files, cutting);
        wanted.plan.window = window;
        wanted.fetch(&client).unwrap();
    }
    assert!(client.count("retries") >= 10);
    let [peer] = &client.engine.slowest_peers(9)[..] else { panic!("not one peer") };
    assert_eq!((peer.answers, peer.failures), (2, client.count("retries")));
    assert!(peer.recent > Duration::ZERO && client.count("latency.count") == 2);
    assert_eq!(client.count("socket.bytes"), 2 * (5 * MIB + 500) as u64);
    [&client, &server].into_iter().for_each(Node::assert_slots_return);
}

#[test]
fn a_bit_flipped_in_transit_is_caught_and_the_bytes_fetched_again() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (checksum, encrypt) in [(ADLER, false), (None, false), (ADLER, true)] {
        let files = Files::new(0, vec![vec![40], vec![300], vec![20]], checksum);
        let [client, server] = [(); 2]
            .map(|()| Node::with(config(Transport::Socket), Credentials::new(b"secret", encrypt)));
        // From just past the handshake: frames, the envelope, the payload and the entries.
        for target in (0..40).map(|_| rng.usize(100..750)) {
            let flipping = proxy(server.serve(&files), move |before, bytes| {
                target
                    .checked_sub(before)
                    .and_then(|at| bytes.get_mut(at))
                    .into_iter()
                    .for_each(|byte| *byte ^= 16);
                true
            });
            Wanted::from(&files, flipping).fetch(&client).unwrap();
        }
        assert!(client.count("damaged") > 10 && client.count("retries") > 0);
    }
}

#[test]
fn an_unreachable_peer_is_handed_back_from_its_first_undelivered_block() {
    let files = [0, 1].map(|executor| Files::uniform(executor, 30, 1, 100_000));
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    let failing = proxy(server.serve(&files[0]), |before, _| before < MIB);
    let mut wanted =
        Wanted::new(&[(&files[0], failing), (&files[1], server.serve(&files[1]))], 0..30, 0..1);
    wanted.plan.hand_back = HandBack::IfUnreachable;
    let mut reader = client.open(wanted.plan.clone());
    while wanted.take(&mut reader).unwrap() {}
    let [rest] = reader.handed_back() else { panic!("{:?}", reader.handed_back()) };
    assert!(
        rest.block > 0 && wanted.blocks.into_keys().eq((rest.block..30).map(|block| (0, block)))
    );
}

#[test]
fn a_block_that_has_begun_to_be_delivered_is_never_handed_back() {
    let files = Files::uniform(0, 1, 1, 4 * MIB);
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    let mut wanted = Wanted::from(&files, proxy(server.serve(&files), |before, _| before < MIB));
    (wanted.plan.hand_back, wanted.plan.window) = (HandBack::IfUnreachable, MIB);
    assert_eq!(wanted.fetch(&client).unwrap_err().block, 0);
}

#[test]
fn a_listener_that_never_answers_meets_the_connection_deadline_once() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Node::configured(Config {
        connect_timeout: Duration::from_millis(200),
        retries: 0,
        ..config(Transport::Socket)
    });
    let peer = Peer { address: silent.local_addr().unwrap(), incarnation: None };
    let error = Wanted::from(&Files::uniform(0, 1, 1, 1), Some(peer)).fetch(&client).unwrap_err();
    assert!(error.cause.contains("no connection within 200ms"), "{error}");
    assert_eq!(client.count("requests"), 1);
}

#[test]
fn an_idle_link_closes_and_the_next_fetch_opens_another() {
    let timeout = Duration::from_secs(2);
    let [client, server] =
        [(); 2].map(|()| Node::configured(Config { timeout, ..config(Transport::Socket) }));
    let files = Files::uniform(0, 2, 1, 10);
    for _ in 0..2 {
        Wanted::from(&files, server.serve(&files)).fetch(&client).unwrap();
        eventually("the link closes", || client.count("links") + server.count("links") == 0);
    }
    assert_eq!((client.count("retries"), client.count("mapSets.sent")), (0, 1));
}

#[test]
fn a_block_too_long_to_hold_is_handed_back_untouched_if_its_peer_may_leave() {
    let files = Files::new(0, vec![vec![100], vec![20 * MIB], vec![100]], ADLER);
    let [client, server] = [(); 2].map(|()| Node::new(Transport::Socket));
    // Too long for the window, and then for the pool.
    for window in [MIB, 48 * MIB] {
        let mut wanted = Wanted::from(&files, server.serve(&files));
        (wanted.plan.hand_back, wanted.plan.window) = (HandBack::RatherThanStream, window);
        let mut reader = client.open(wanted.plan.clone());
        assert!(wanted.take(&mut reader).unwrap() && !wanted.take(&mut reader).unwrap());
        assert!(matches!(reader.handed_back(), [rest] if rest.block == 1 && rest.wasted.is_none()));
    }
}
