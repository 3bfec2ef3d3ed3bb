//! Opening a link: one message each way, which agree on the version, prove that both sides know
//! the application's secret, and give them fresh keys.
//!
//! The exchange is the Noise framework's `NNpsk0` pattern. A recorded hello can be replayed, but
//! whoever replays it learns no key, so a server trusts a link only from its first sealed frame.

use std::fmt;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use ring::digest::{SHA256, digest};
use snow::resolvers::{DefaultResolver, FallbackResolver, RingResolver};

use crate::Incarnation;
use crate::cipher::{ChunkCipher, FrameCipher};
use crate::frame::{self, Violation};

/// The longest handshake message.
pub const MAX_MESSAGE: usize = 2048;
/// The longest name of an application or an executor.
pub const MAX_NAME: usize = 1024;

const MAGIC: [u8; 4] = *b"FARO";
const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// A protocol version. Peers with the same major version can talk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Version {
    /// Raised by a change that an older peer cannot follow.
    pub major: u16,
    /// Raised by any other change to what is sent.
    pub minor: u16,
}

impl Version {
    /// What this build speaks.
    pub const CURRENT: Self = Self { major: 1, minor: 0 };
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// What an application's links are opened with. It cannot be printed:
///
/// ```compile_fail,E0277
/// println!("{:?}", faro_proto::handshake::Credentials::new(b"secret", false));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    key: [u8; 32],
    encrypt: bool,
}

impl Credentials {
    /// Chunks are encrypted if either side of a link sets `encrypt`.
    pub fn new(secret: &[u8], encrypt: bool) -> Self {
        let key = digest(&SHA256, &[b"faro link key", secret].concat());
        Self { key: key.as_ref().try_into().expect("SHA-256 has 32 bytes"), encrypt }
    }

    /// For a server that was given no secret. Chunks are encrypted if they would have been.
    pub fn without_secret(&self) -> Self {
        Self::new(&[], self.encrypt)
    }
}

/// The keys of an open link.
pub struct Session {
    /// For frames that this side sends.
    pub sending: FrameCipher,
    /// For frames that it receives.
    pub receiving: FrameCipher,
    /// For chunks, if they are encrypted.
    pub chunks: Option<Arc<ChunkCipher>>,
}

impl Session {
    fn new(mut noise: snow::HandshakeState, encrypt: bool) -> Self {
        let (client, server) = noise.dangerously_get_raw_split();
        let (ours, theirs) = if noise.is_initiator() { (client, server) } else { (server, client) };
        Self {
            sending: FrameCipher::new(&ours),
            receiving: FrameCipher::new(&theirs),
            chunks: encrypt.then(|| Arc::new(ChunkCipher::new(&server))),
        }
    }
}

/// Why a link did not open. Trying again would not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Rejection(String);

impl From<Violation> for Rejection {
    fn from(violation: Violation) -> Self {
        Self(violation.to_string())
    }
}

/// Starts every handshake message, in every version.
type Preamble = ([u8; 4], Version);

/// The server's Noise message, or why there is none.
type Answer = Result<Vec<u8>, String>;

#[derive(BorshSerialize, BorshDeserialize)]
struct Terms {
    encrypt: bool,
    /// The run of the server that the client was told about, if it cares.
    incarnation: Option<Incarnation>,
}

fn message(version: Version, body: impl BorshSerialize) -> Vec<u8> {
    frame::prefixed(&frame::encode(&((MAGIC, version), body)))
}

fn parse<T: BorshDeserialize>(bytes: &[u8], ours: Version) -> Result<(Version, T), Rejection> {
    match frame::decode::<Preamble>(bytes)? {
        (MAGIC, theirs) if theirs.major == ours.major => {
            Ok((theirs, frame::decode::<(Preamble, T)>(bytes)?.1))
        }
        (MAGIC, theirs) => Err(Rejection(format!(
            "the peer speaks protocol {theirs} and this side {ours}: install releases of Faro \
             with the same major protocol version"
        ))),
        _ => Err(Violation::new("bytes that are not a Faro handshake").into()),
    }
}

/// The hello's clear fields are the prologue, so that nobody can change them on the way.
fn noise(
    credentials: &Credentials,
    hello: (Version, &str),
    client: bool,
) -> Result<snow::HandshakeState, snow::Error> {
    let prologue = frame::encode(&hello);
    let resolver = FallbackResolver::new(Box::new(RingResolver), Box::new(DefaultResolver));
    let builder = snow::Builder::with_resolver(PATTERN.parse()?, Box::new(resolver));
    let builder = builder.prologue(&prologue)?.psk(0, &credentials.key)?;
    if client { builder.build_initiator() } else { builder.build_responder() }
}

fn write_terms(noise: &mut snow::HandshakeState, terms: &Terms) -> Vec<u8> {
    let mut buffer = [0; MAX_MESSAGE];
    let length = noise.write_message(&frame::encode(terms), &mut buffer);
    buffer[..length.expect("it is this side's turn, and the terms fit")].to_vec()
}

fn read_terms(noise: &mut snow::HandshakeState, message: &[u8]) -> Result<Terms, Rejection> {
    let mut buffer = [0; MAX_MESSAGE];
    let length = noise.read_message(message, &mut buffer).map_err(|_| unauthenticated())?;
    Ok(frame::decode(&buffer[..length])?)
}

/// The same for an unknown application as for a wrong secret, so that names cannot be guessed.
fn unauthenticated() -> Rejection {
    Rejection("authentication failed: the two sides have different secrets".into())
}

/// A client that has sent its hello.
pub struct Dialing {
    noise: Box<snow::HandshakeState>,
    version: Version,
    encrypt: bool,
}

impl Dialing {
    /// Returns the hello to send, too.
    pub fn new(
        version: Version,
        application: &str,
        credentials: &Credentials,
        incarnation: Option<Incarnation>,
    ) -> (Self, Vec<u8>) {
        let noise = noise(credentials, (version, application), true);
        let mut noise = Box::new(noise.expect("the pattern is built in"));
        let encrypt = credentials.encrypt;
        let terms = write_terms(&mut noise, &Terms { encrypt, incarnation });
        (Self { noise, version, encrypt }, message(version, (application, terms)))
    }

    /// Takes the server's answer.
    pub fn finish(mut self, answer: &[u8]) -> Result<Session, Rejection> {
        let answer = parse::<Answer>(answer, self.version)?.1;
        let answer = answer.map_err(|why| Rejection(format!("refused: {}", why.escape_debug())))?;
        let terms = read_terms(&mut self.noise, &answer)?;
        Ok(Session::new(*self.noise, self.encrypt || terms.encrypt))
    }
}

/// Answers a hello. `find` gives an application's credentials, and whatever the caller wants back
/// if the link opens. The returned bytes are to be sent in either case.
pub fn accept<A>(
    version: Version,
    incarnation: Incarnation,
    hello: &[u8],
    find: impl FnOnce(&str) -> Option<(Credentials, A)>,
) -> (Vec<u8>, Result<(Session, A), Rejection>) {
    let attempt = || {
        let (theirs, (name, first)) = parse::<(String, Vec<u8>)>(hello, version)?;
        let (credentials, application) = find(&name).ok_or_else(unauthenticated)?;
        let mut noise = noise(&credentials, (theirs, &name), false).expect("it is built in");
        let terms = read_terms(&mut noise, &first)?;
        if terms.incarnation.is_some_and(|expected| expected != incarnation) {
            return Err(Rejection("another engine has since taken this address".into()));
        }
        let encrypt = terms.encrypt || credentials.encrypt;
        let second = write_terms(&mut noise, &Terms { encrypt, incarnation: Some(incarnation) });
        Ok((second, (Session::new(noise, encrypt), application)))
    };
    match attempt() {
        Ok((second, opened)) => (message(version, Answer::Ok(second)), Ok(opened)),
        Err(rejection) => (message(version, Answer::Err(rejection.to_string())), Err(rejection)),
    }
}
