//! The native methods of `faro.BlockReader`.

use std::ops::Range;
use std::time::Duration;

use borsh::BorshDeserialize;
use faro_engine::{FetchError, HandBack, Peer, Plan, Progress, Reader, Source, Step};
use faro_proto::{ChecksumAlgorithm, Incarnation, MapId, MapIndex, MapSet, ShuffleId};
use faro_store::codec::Codec;
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass, JLongArray};
use jni::sys::{jboolean, jint, jlong};
use parking_lot::Mutex;

use crate::engine::{ENGINES, Running};
use crate::guard::{Exception, Result, guard};
use crate::handles::Handles;
use crate::message;

static READERS: Handles<Mutex<Reader>> = Handles::new("reader");

/// How long a call waits before it lets Java see whether the task has been killed.
const PATIENCE: Duration = Duration::from_millis(50);

/// What `read` and `nextBlock` return when they have nothing, as in `faro.BlockReader`.
const PENDING: jint = 0;
const FINISHED: jint = -1;
const FAILED: jint = -2;

/// As `faro.FetchPlan` writes it.
#[derive(BorshDeserialize)]
struct PlanMessage {
    shuffle: ShuffleId,
    maps: Range<MapIndex>,
    partitions: Range<u32>,
    checksum: Option<String>,
    codec: Option<String>,
    window: u64,
    max_requests: u32,
    hand_back: bool,
    hand_back_long_blocks: bool,
    sources: Vec<SourceMessage>,
}

#[derive(BorshDeserialize)]
struct SourceMessage {
    executor: String,
    peer: Option<(String, u16, Incarnation)>,
    maps: Vec<(MapIndex, MapId)>,
    blocks: Vec<u32>,
    estimated_bytes: u64,
}

impl SourceMessage {
    fn into_source(self, shuffle: ShuffleId) -> Result<Source> {
        let Self { executor, peer, maps, blocks, estimated_bytes } = self;
        let peer = peer.map(|(ip, port, incarnation)| {
            let incarnation = Some(incarnation).filter(|&run| run != Incarnation::default());
            message::address(&ip, port).map(|address| Peer { address, incarnation })
        });
        let peer = peer.transpose()?;
        Ok(Source { peer, map_set: MapSet { shuffle, executor, maps }, blocks, estimated_bytes })
    }
}

fn named<T>(kind: &str, name: Option<String>, find: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let unknown = |name| Exception::illegal_argument(format!("Faro has no {kind} called {name:?}"));
    name.map(|name| find(&name).ok_or_else(|| unknown(name))).transpose()
}

fn status(step: std::result::Result<Step<jint>, FetchError>) -> jint {
    match step {
        Ok(Step::Ready(value)) => value,
        Ok(Step::Pending) => PENDING,
        Ok(Step::Finished) => FINISHED,
        Err(_) => FAILED,
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_open(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    plan: JByteArray,
) -> jlong {
    guard(env, |env| {
        let Running { engine, application, .. } = &*ENGINES.get(engine)?;
        let message: PlanMessage = message::decode(env, &plan)?;
        let sources = message.sources.into_iter().map(|source| source.into_source(message.shuffle));
        let plan = Plan {
            sources: sources.collect::<Result<_>>()?,
            maps: message.maps,
            partitions: message.partitions,
            checksum: named("checksum", message.checksum, ChecksumAlgorithm::named)?,
            window: message.window as usize,
            max_requests: message.max_requests as usize,
            hand_back: match (message.hand_back, message.hand_back_long_blocks) {
                (false, _) => HandBack::Never,
                (true, false) => HandBack::IfUnreachable,
                (true, true) => HandBack::RatherThanStream,
            },
        };
        let reader = engine.read(application, plan, named("codec", message.codec, Codec::named)?);
        Ok(READERS.insert(Mutex::new(reader.map_err(Exception::illegal_argument)?)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_read(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    target: JByteArray,
    offset: jint,
    length: jint,
    within_block: jboolean,
) -> jint {
    guard(env, |env| {
        let reader = READERS.get(handle)?;
        let mut reader = reader.lock();
        let step = if within_block { reader.fill_block(PATIENCE) } else { reader.fill(PATIENCE) };
        let Ok(Step::Ready(bytes)) = step else {
            return Ok(status(step.map(|step| step.map(|_| 0))));
        };
        let count = bytes.len().min(length as usize);
        target.set_region(env, offset, bytemuck::cast_slice(&bytes[..count]))?;
        reader.consume(count);
        Ok(count as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_nextBlock(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    place: JLongArray,
) -> jint {
    guard(env, |env| {
        let step = READERS.get(handle)?.lock().next_block(PATIENCE);
        if let Ok(Step::Ready((source, block))) = step {
            place.set_region(env, 0, &[source as jlong, block as jlong])?;
        }
        Ok(status(step.map(|step| step.map(|_| 1))))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_progress(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    target: JLongArray,
) {
    guard(env, |env| {
        let Progress {
            remote_bytes,
            remote_blocks,
            local_bytes,
            local_blocks,
            waited,
            in_requests,
        } = READERS.get(handle)?.lock().progress();
        let [waited, in_requests] = [waited, in_requests].map(|time| time.as_millis() as u64);
        let values = [remote_bytes, remote_blocks, local_bytes, local_blocks, waited, in_requests];
        Ok(target.set_region(env, 0, &values.map(|value| value as jlong))?)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_verify(env: EnvUnowned, _: JClass, handle: jlong) -> jint {
    guard(env, |_| {
        Ok(status(READERS.get(handle)?.lock().verify(PATIENCE).map(|step| step.map(|()| 1))))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_isVerified(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
) -> jboolean {
    guard(env, |_| Ok(READERS.get(handle)?.lock().is_verified()))
}

/// The failure if there is one, and otherwise what was handed back.
#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_problems<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
) -> JByteArray<'local> {
    guard(env, |env| {
        let reader = READERS.get(handle)?;
        let reader = reader.lock();
        let problems: Vec<_> = match reader.failure() {
            Some(error) => vec![(error.origin as u32, error.block, -1, &error.cause)],
            None => reader
                .handed_back()
                .iter()
                .map(|it| {
                    (
                        it.source as u32,
                        it.block,
                        it.wasted.map_or(-1, |time| time.as_millis() as i64),
                        &it.cause,
                    )
                })
                .collect(),
        };
        message::encode(env, &problems)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_BlockReader_close(env: EnvUnowned, _: JClass, handle: jlong) {
    guard(env, |_| {
        READERS.remove(handle);
        Ok(())
    });
}
