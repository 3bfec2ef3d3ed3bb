//! Two applications at one server whose reactor or network interface is what limits them.

use std::time::Duration;

use faro_proto::chunk::CHUNK_SIZE;
use faro_proto::frame::{ClientFrame, Path, Request};
use faro_proto::responder::{Capacity, Flight, Responder};
use faro_proto::{
    ApplicationId, Cursor, LinkId, MapIndex, MapSet, Query, RequestId, ShuffleId, Tag,
};

const GREEDY: ApplicationId = ApplicationId(1);
const MODEST: ApplicationId = ApplicationId(2);
const CAPACITY: Capacity = Capacity { share: 50, slots: 64, requests: 4096, links: 128 };

fn open(server: &mut Responder, application: ApplicationId, link: LinkId, requests: u64) {
    let set = MapSet { shuffle: ShuffleId(0), executor: "0".into(), maps: Vec::new() };
    let maps = MapIndex(0)..MapIndex(1);
    let query = Query { map_set: set.hash(), maps, partitions: 0..1, checksum: None };
    server.add_link(link, application);
    server.receive(link, ClientFrame::MapSet(set)).unwrap();
    for id in (0..requests).map(RequestId) {
        let (query, from, credits) = (query.clone(), Cursor::default(), vec![Tag(0); 16]);
        let request = Request { id, query, from, path: Path::Socket, credits };
        server.receive(link, ClientFrame::Request(request)).unwrap();
    }
}

/// Serves `chunks` chunks to readers that keep up. Those of link 0 have `length` bytes.
fn serve(server: &mut Responder, chunks: usize, length: usize) {
    for _ in 0..chunks {
        let order = server.next_order(8).unwrap();
        server.packed(&order, Ok(Some(Cursor::default()))).unwrap();
        server.charge(order.link, if order.link == LinkId(0) { length } else { CHUNK_SIZE });
        server.sent(order.link, 1);
        let grant = ClientFrame::Grant(order.heading.request, vec![Tag(0)]);
        server.receive(order.link, grant).unwrap();
    }
}

#[test]
fn a_latecomer_with_one_request_gets_about_half_of_the_bytes_also_in_short_chunks() {
    for length in [CHUNK_SIZE, 32 << 10] {
        let mut server = Responder::sharing(1 << 20, CAPACITY);
        (1..=50).for_each(|link| open(&mut server, GREEDY, LinkId(link), 32));
        serve(&mut server, 5000, length);
        let head_start = server.usage(GREEDY).served_bytes;
        open(&mut server, MODEST, LinkId(0), 1);
        serve(&mut server, 5000, length);
        let [greedy, modest] = [GREEDY, MODEST].map(|it| server.usage(it).served_bytes);
        let percent = 100 * modest / (modest + greedy - head_start);
        assert!((40..=60).contains(&percent), "{percent}% in chunks of {length}");
    }
}

#[test]
fn orders_overlap_only_within_their_links_limit_and_half_of_their_applications_slots() {
    let overlapping = |links: u64, limit: usize| {
        let mut server = Responder::sharing(1 << 20, CAPACITY);
        (0..links).for_each(|link| open(&mut server, GREEDY, LinkId(link), 32));
        let mut next = || server.next_order(limit).filter(|it| server.may_overlap(it, limit));
        std::iter::from_fn(&mut next).count()
    };
    assert_eq!([overlapping(1, 8), overlapping(1, 1), overlapping(10, 8)], [7, 0, 16]);
}

/// What a socket takes before its chunks have to wait in their slots.
const SOCKET_BUFFER: usize = 4 * CHUNK_SIZE;
/// Bytes from one look to the next, at about 200 Mbit/s, 2 Gbit/s and 20 Gbit/s.
const RATES: [usize; 3] = [25_000, 250_000, 2_500_000];

/// A server whose interface is divided by connection. Link 0 is the modest one, against 16.
struct Host {
    server: Responder,
    rate: usize,
    /// For each link, the chunks in slots and the bytes in its socket.
    backlogs: [(usize, usize); 17],
}

impl Host {
    fn new(rate: usize) -> Self {
        let mut server = Responder::sharing(1 << 20, CAPACITY);
        open(&mut server, MODEST, LinkId(0), 1);
        (1..=16).for_each(|link| open(&mut server, GREEDY, LinkId(link), 4));
        let mut host = Self { server, rate, backlogs: Default::default() };
        // What the sockets take before the first look is TCP's to divide.
        host.run(200, Flight::default());
        host
    }

    fn fill_sockets(&mut self) {
        while let Some(order) = self.server.next_order(8) {
            self.server.packed(&order, Ok(Some(Cursor::default()))).unwrap();
            self.server.charge(order.link, CHUNK_SIZE);
            self.backlogs[order.link.0 as usize].0 += 1;
            let grant = ClientFrame::Grant(order.heading.request, vec![Tag(0)]);
            self.server.receive(order.link, grant).unwrap();
        }
        for (link, (chunks, bytes)) in (0..).map(LinkId).zip(&mut self.backlogs) {
            let taken = (*chunks).min((SOCKET_BUFFER - *bytes) / CHUNK_SIZE);
            (*chunks, *bytes) = (*chunks - taken, *bytes + taken * CHUNK_SIZE);
            self.server.sent(link, taken);
        }
    }

    /// Runs while the modest link can take `percent` of the rate, and has `modest` in flight unless
    /// the interface is what limits it. Returns what each application got, in percent of the rate.
    fn run(&mut self, percent: usize, modest: Flight) -> [usize; 2] {
        const LOOKS: usize = 2000;
        const STEPS: usize = 10;
        let mut moved = [0; 2];
        for _ in 0..LOOKS {
            let mut waits = [false; 17];
            for _ in 0..STEPS {
                self.fill_sockets();
                let mut wants = self.backlogs.map(|(_, bytes)| bytes);
                wants[0] = wants[0].min(self.rate * percent / 100 / STEPS);
                let mut links: Vec<_> = (0..17).collect();
                links.sort_by_key(|&link| wants[link]);
                let mut room = self.rate / STEPS;
                for (done, link) in links.into_iter().enumerate() {
                    let bytes = wants[link].min(room / (17 - done));
                    room -= bytes;
                    self.backlogs[link].1 -= bytes;
                    moved[link.min(1)] += bytes;
                    waits[link] = bytes < wants[link];
                }
            }
            self.server.look(|LinkId(link)| match link {
                _ if waits[link as usize] => flight(100, 5000),
                0 => modest,
                _ => Flight::default(),
            });
        }
        moved.map(|bytes| 100 * bytes / (LOOKS * self.rate))
    }
}

fn flight(percent_on_host: u64, microseconds: u64) -> Flight {
    let round_trip = Duration::from_micros(microseconds);
    Flight { bytes: 100_000, on_host: 1000 * percent_on_host, round_trip }
}

#[test]
fn one_link_against_sixteen_gets_two_fifths_of_a_full_interface() {
    for rate in RATES {
        let [modest, greedy] = Host::new(rate).run(200, Flight::default());
        assert!(modest.min(greedy) >= 40 && modest + greedy >= 98, "{modest}, {greedy} of {rate}");
    }
}

#[test]
fn an_application_that_something_else_limits_leaves_the_rest_of_the_interface_to_others() {
    let stalled = (0, Flight::default());
    let behind_a_slow_path = (10, flight(10, 20_000));
    let on_a_card_that_reports_late = (10, flight(100, 100));
    for (percent, modest) in [stalled, behind_a_slow_path, on_a_card_that_reports_late] {
        for rate in RATES {
            let total: usize = Host::new(rate).run(percent, modest).iter().sum();
            assert!(total >= 85, "{total}% of {rate} beside {modest:?}");
        }
    }
}

#[test]
fn an_application_is_held_only_once_its_own_bytes_wait_too() {
    let mut server = Responder::sharing(1 << 20, CAPACITY);
    open(&mut server, MODEST, LinkId(0), 1);
    serve(&mut server, 1, CHUNK_SIZE);
    server.receive(LinkId(0), ClientFrame::Cancel(RequestId(0))).unwrap();
    open(&mut server, GREEDY, LinkId(1), 1);
    serve(&mut server, 10, CHUNK_SIZE);
    for (greedy, is_held) in [(flight(0, 5000), false), (flight(100, 5000), true)] {
        server.look(|link| if link == LinkId(0) { flight(100, 5000) } else { greedy });
        serve(&mut server, 1, CHUNK_SIZE);
        assert_eq!([server.awaits_look(), !server.has_work()], [is_held; 2]);
    }
    server.link_closed(LinkId(0));
    server.dismiss(MODEST);
    assert!(server.has_work());
}

#[test]
fn the_sockets_of_an_application_that_sends_alone_are_not_looked_at() {
    let mut server = Responder::sharing(1 << 20, CAPACITY);
    open(&mut server, GREEDY, LinkId(1), 1);
    open(&mut server, MODEST, LinkId(0), 0);
    serve(&mut server, 10, CHUNK_SIZE);
    server.look(|link| panic!("{link:?} was looked at"));
    assert!(server.has_work() && !server.awaits_look());
}

#[test]
fn each_application_leaves_links_for_the_next() {
    let (mut server, mut links) = (Responder::sharing(1 << 20, CAPACITY), (0..).map(LinkId));
    let taken = [1, 2, 3].map(ApplicationId).map(|application| {
        while server.admits_link(application) {
            server.add_link(links.next().unwrap(), application);
        }
        server.usage(application).links
    });
    assert_eq!(taken, [64, 32, 16]);
}
