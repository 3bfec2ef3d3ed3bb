//! A link: one non-blocking TCP connection, from its handshake to its sealed frames and chunks.
//!
//! A link never waits. What might wait on a disk it hands out as an [`Errand`].

mod flight;
mod inbox;
mod outbox;

use std::io;
use std::mem;
use std::net::{Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use faro_memory::Slot;
use faro_proto::cipher::ChunkCipher;
use faro_proto::frame::{MAX_FRAME, ServerFrame, Violation};
use faro_proto::handshake::{Dialing, MAX_MESSAGE, Rejection, Session};
use faro_proto::responder::Flight;
use faro_proto::{DiskId, RequestId};
use inbox::Inbox;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
pub use outbox::Hole;
use outbox::{Outbox, Stop};

use crate::Granted;

/// How many bytes of frames may wait for a peer that does not read them.
const MAX_BACKLOG: usize = 2 * MAX_FRAME;

/// Why a link must close.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    /// The peer closed it.
    #[error("the peer closed the connection")]
    Closed,
    /// The socket failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The handshake failed.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// The peer broke the protocol.
    #[error(transparent)]
    Violation(#[from] Violation),
}

/// What came on a link. `F` is the other side's kind of frame.
pub enum Received<F> {
    /// A client's hello, to be answered through [`Link::answer`].
    Hello(Vec<u8>),
    /// The server accepted this side's hello.
    Welcome,
    /// A frame.
    Frame(F),
    /// The chunk that [`Link::expect_chunk`] made room for.
    Chunk(RequestId, u32, Granted),
}

enum Phase {
    Dialing(Dialing),
    Accepting,
    Open(Box<Session>),
}

struct Arrival {
    request: RequestId,
    sequence: u32,
    slot: Granted,
    length: usize,
    filled: usize,
}

/// One connection.
pub struct Link {
    socket: Arc<TcpStream>,
    phase: Phase,
    inbox: Inbox,
    arrival: Option<Arrival>,
    outbox: Outbox,
    writable: bool,
    /// An errand has the socket's writing side.
    lent: bool,
}

impl Link {
    /// Starts connecting, and queues the hello that came with `dialing`.
    pub fn dial(
        address: SocketAddr,
        (dialing, hello): (Dialing, Vec<u8>),
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        let mut link =
            Self::new(TcpStream::connect(address)?, Phase::Dialing(dialing), registry, token)?;
        link.outbox.push_frame(hello);
        Ok(link)
    }

    /// Takes over a connection that a listener accepted.
    pub fn accept(socket: TcpStream, registry: &Registry, token: Token) -> io::Result<Self> {
        Self::new(socket, Phase::Accepting, registry, token)
    }

    fn new(
        mut socket: TcpStream,
        phase: Phase,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        registry.register(&mut socket, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            socket: Arc::new(socket),
            phase,
            inbox: Inbox::new(),
            arrival: None,
            outbox: Outbox::default(),
            writable: true,
            lent: false,
        })
    }

    /// This side's address.
    pub fn local_address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The cipher for this link's chunks, if they are encrypted.
    pub fn chunk_cipher(&self) -> Option<Arc<ChunkCipher>> {
        match &self.phase {
            Phase::Open(session) => session.chunks.clone(),
            _ => None,
        }
    }

    /// Notes what the poller says of the socket.
    pub fn became_ready(&mut self, event: &mio::event::Event) {
        let closing = event.is_read_closed() || event.is_error();
        if event.is_readable() || closing {
            self.inbox.became_readable(closing);
        }
        self.writable |= event.is_writable();
    }

    /// The next thing that has come in whole. Call it until it returns nothing.
    pub fn receive<F: BorshDeserialize>(&mut self) -> Result<Option<Received<F>>, LinkError> {
        let socket = self.socket.as_fd();
        if let Some(Arrival { slot, length, filled, .. }) = &mut self.arrival {
            *filled += self.inbox.fill(socket, &mut slot[*filled..*length])?;
            let whole = self.arrival.take_if(|arrival| arrival.filled == arrival.length);
            return Ok(whole.map(|it| Received::Chunk(it.request, it.sequence, it.slot)));
        }
        if let Phase::Open(session) = &mut self.phase {
            let body = self.inbox.frame(socket, session.receiving.limit())?;
            return Ok(body
                .map(|body| session.receiving.open(body))
                .transpose()?
                .map(Received::Frame));
        }
        let Some(message) = self.inbox.frame(socket, MAX_MESSAGE)? else { return Ok(None) };
        let Phase::Dialing(dialing) = mem::replace(&mut self.phase, Phase::Accepting) else {
            return Ok(Some(Received::Hello(message.to_vec())));
        };
        self.phase = Phase::Open(Box::new(dialing.finish(message)?));
        Ok(Some(Received::Welcome))
    }

    /// Queues the answer to a hello. With a `session`, the link is open.
    pub fn answer(&mut self, answer: Vec<u8>, session: Option<Session>) {
        self.outbox.push_frame(answer);
        if let Some(session) = session {
            self.phase = Phase::Open(Box::new(session));
        }
    }

    /// The next `length` bytes are a chunk, and go into `slot`.
    pub fn expect_chunk(&mut self, request: RequestId, sequence: u32, length: u32, slot: Granted) {
        self.arrival =
            Some(Arrival { request, sequence, slot, length: length as usize, filled: 0 });
    }

    /// Keeps a buffer that takes any frame of a pipe in one read.
    pub fn expect_long_frames(&mut self) {
        self.inbox.usual_size = 2 * faro_proto::pipe::MAX_RECORD;
    }

    /// Queues a frame on an open link.
    pub fn send(&mut self, frame: &impl BorshSerialize) {
        let Phase::Open(session) = &mut self.phase else { panic!("a frame before the handshake") };
        // Past the limit the next flush closes the link, and many more frames may come before it.
        if self.outbox.frame_bytes <= MAX_BACKLOG {
            self.outbox.push_frame(session.sending.seal(frame));
        }
    }

    /// Queues the first `length` bytes of `slot` as a chunk, with `holes` filled from their files.
    pub fn send_chunk(
        &mut self,
        request: RequestId,
        sequence: u32,
        slot: Slot,
        length: usize,
        holes: Vec<Hole>,
    ) {
        self.send(&ServerFrame::Chunk { request, sequence, length: length as u32 });
        self.outbox.push_chunk(slot, length, holes);
    }

    /// Writes what is queued, as far as that needs no waiting.
    pub fn flush(&mut self) -> Result<Option<Errand>, LinkError> {
        if self.outbox.frame_bytes > MAX_BACKLOG {
            return Err(Violation::new("frames pile up that the peer does not read").into());
        }
        if self.lent || !self.writable {
            return Ok(None);
        }
        let stop = self.outbox.write(self.socket.as_fd(), None)?;
        self.writable = stop == Stop::Empty;
        let Stop::Disk(disk) = stop else { return Ok(None) };
        self.lent = true;
        let (socket, outbox) = (Arc::clone(&self.socket), mem::take(&mut self.outbox));
        Ok(Some(Errand { socket, outbox, disk, outcome: Ok(stop) }))
    }

    /// Takes back an errand, whether or not it has run.
    pub fn take_back(&mut self, errand: Errand) -> Result<(), LinkError> {
        let later = mem::replace(&mut self.outbox, errand.outbox);
        self.outbox.append(later);
        self.lent = false;
        // An event that came while the errand was out may be newer than its full socket.
        self.writable |= errand.outcome? != Stop::SocketFull;
        Ok(())
    }

    /// The bytes of frames that have half come or not yet left, which no budget covers.
    pub fn frame_bytes(&self) -> usize {
        self.inbox.unread() + self.outbox.frame_bytes
    }

    /// Where its unacknowledged bytes are.
    pub fn flight(&self) -> io::Result<Flight> {
        flight::of(self.socket.as_fd())
    }

    /// How many chunks have left since the last call.
    pub fn take_chunks_sent(&mut self) -> usize {
        mem::take(&mut self.outbox.chunks_sent)
    }
}

impl Drop for Link {
    /// An errand that is stuck on a disk keeps the descriptor open, but the peer must know now.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Queued writes that have reached a file, to be carried on by a thread that may wait on its disk.
pub struct Errand {
    socket: Arc<TcpStream>,
    outbox: Outbox,
    disk: DiskId,
    outcome: io::Result<Stop>,
}

impl Errand {
    /// The only disk that [`Errand::run`] waits on.
    pub fn disk(&self) -> DiskId {
        self.disk
    }

    /// Writes until the socket is full, nothing is left, or the next file is on another disk.
    pub fn run(&mut self) {
        self.outcome = self.outbox.write(self.socket.as_fd(), Some(self.disk));
    }
}
