//! A client that sends whatever frames a test gives it, as no engine would.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use faro_proto::chunk::{CHUNK_SIZE, Contents, ENVELOPE};
use faro_proto::frame::{
    self, ClientFrame, MAX_FRAME, PREFIX, Path, Refusal, Request, ServerFrame,
};
use faro_proto::handshake::{Credentials, Dialing, Rejection, Session, Version};
use faro_proto::{Cursor, MapId, MapIndex, MapSet, Query, RequestId, Tag};

use crate::cluster::*;

pub fn connect(server: &Node) -> TcpStream {
    let socket = TcpStream::connect(server.engine.peer().address).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// The server closes `socket`, and sooner than any of its timeouts would.
pub fn assert_closed(mut socket: TcpStream) {
    socket.set_read_timeout(Some(Duration::from_secs(8))).unwrap();
    let outcome = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(_) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
}

pub fn map_set(executor: &str, ids: impl IntoIterator<Item = MapId>) -> MapSet {
    let maps = (0..).map(MapIndex).zip(ids).collect();
    MapSet { shuffle: SHUFFLE, executor: executor.into(), maps }
}

pub fn all_of(files: &Files) -> MapSet {
    map_set(&files.executor, (0..files.lengths.len()).map(|map| files.id(map)))
}

/// For the first partition of every map in `set`.
pub fn request(id: u64, set: &MapSet, credits: usize) -> Request {
    let maps = MapIndex(0)..MapIndex(u32::MAX);
    let query = Query { map_set: set.hash(), maps, partitions: 0..1, checksum: ADLER };
    let (from, credits) = (Cursor::default(), vec![Tag(0); credits]);
    Request { id: RequestId(id), query, from, path: Path::Socket, credits }
}

fn read_message(socket: &mut TcpStream) -> Vec<u8> {
    let mut prefix = [0; PREFIX];
    socket.read_exact(&mut prefix).unwrap();
    let mut body = vec![0; frame::announced_length(&prefix, MAX_FRAME).unwrap()];
    socket.read_exact(&mut body).unwrap();
    body
}

pub struct Caller {
    pub socket: TcpStream,
    pub session: Session,
}

impl Caller {
    /// Makes the handshake and no more, which is as far as a replayed hello gets.
    pub fn greet(server: &Node, application: &str, secret: &[u8]) -> Result<Self, Rejection> {
        let credentials = Credentials::new(secret, false);
        let (dialing, hello) = Dialing::new(Version::CURRENT, application, &credentials, None);
        let mut socket = connect(server);
        socket.write_all(&hello).unwrap();
        Ok(Self { session: dialing.finish(&read_message(&mut socket))?, socket })
    }

    /// One that a [`Node::new`] has come to trust.
    pub fn new(server: &Node) -> Self {
        let mut caller = Self::greet(server, "app", b"secret").unwrap();
        caller.drain();
        caller
    }

    pub fn try_send(&mut self, frame: &ClientFrame) -> io::Result<()> {
        self.socket.write_all(&self.session.sending.seal(frame))
    }

    pub fn send(&mut self, frame: ClientFrame) {
        self.try_send(&frame).unwrap();
    }

    pub fn receive(&mut self) -> ServerFrame {
        self.session.receiving.open(&mut read_message(&mut self.socket)).unwrap()
    }

    /// All that the server says before it answers a heartbeat, which shows that the link is open.
    pub fn drain(&mut self) -> Vec<ServerFrame> {
        self.send(ClientFrame::Ping);
        let frames = std::iter::repeat_with(|| self.receive());
        frames.take_while(|frame| !matches!(frame, ServerFrame::Pong { .. })).collect()
    }

    /// The blocks' bytes in the answer to `request`, which must take one chunk.
    pub fn fetch(&mut self, set: &MapSet, request: Request) -> Result<Vec<u8>, Refusal> {
        self.send(ClientFrame::MapSet(set.clone()));
        self.send(ClientFrame::Request(request));
        self.last_chunk()
    }

    /// The blocks' bytes in the next chunk, which must end its request.
    pub fn last_chunk(&mut self) -> Result<Vec<u8>, Refusal> {
        let length = match self.receive() {
            ServerFrame::Chunk { length, .. } => length as usize,
            ServerFrame::Ended { refusal, .. } => return Err(refusal),
            other => panic!("{other:?}"),
        };
        let mut slot = vec![0; CHUNK_SIZE];
        self.socket.read_exact(&mut slot[..length]).unwrap();
        // A cursor past its block's end gets a bare envelope and trailer, which a reader refuses.
        if length == ENVELOPE + 48 {
            return Ok(Vec::new());
        }
        let Contents { last, pieces, .. } = Contents::read(&slot).unwrap();
        assert!(last);
        Ok(pieces.into_iter().flat_map(|piece| slot[piece.bytes].to_vec()).collect())
    }
}
