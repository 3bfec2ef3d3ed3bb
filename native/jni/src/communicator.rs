//! The native methods of `faro.Communicator` and `faro.Request`.

use std::time::Duration;

use borsh::BorshDeserialize;
use faro_collective::{Error, Group, Options, Outcome, Request, Status};
use faro_engine::Peer;
use faro_proto::Incarnation;
use jni::objects::{JByteArray, JClass, JIntArray, JObject, JString};
use jni::refs::IntoAuto;
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};

use crate::engine::ENGINES;
use crate::guard::{Exception, Result, guard};
use crate::handles::Handles;
use crate::{jvm, message};

/// The requests belong to their group, so that those that Java never waits for go with it.
struct Communicator {
    group: Group,
    requests: Handles<Request>,
}

static COMMUNICATORS: Handles<Communicator> = Handles::new("communicator");

/// As `faro.Communicator` writes it.
#[derive(BorshDeserialize)]
struct Membership {
    context: u64,
    members: Vec<(String, u16, Incarnation)>,
    rank: u32,
    timeout_millis: u64,
    eager_limit: Option<u32>,
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::illegal_argument(error),
            Error::Closed => Self::illegal_state(error),
            _ => Self::io(error),
        }
    }
}

/// Starts an operation, and returns its request's handle.
fn start(
    env: EnvUnowned,
    handle: jlong,
    operation: impl FnOnce(&Env, &Group) -> Result<Request>,
) -> jlong {
    guard(env, |env| {
        let Communicator { group, requests } = &*COMMUNICATORS.get(handle)?;
        Ok(requests.insert(operation(env, group)?))
    })
}

/// Java has checked that a wildcard is the only negative value.
fn pattern(source: jint, tag: jint) -> (Option<usize>, Option<u32>) {
    (source.try_into().ok(), tag.try_into().ok())
}

fn report(env: &Env, status: Status, envelope: &JIntArray) -> Result<()> {
    let values = [status.source as jint, status.tag as jint, status.length as jint];
    Ok(envelope.set_region(env, 0, &values)?)
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_join(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    membership: JByteArray,
) -> jlong {
    guard(env, |env| {
        let Membership { context, members, rank, timeout_millis, eager_limit } =
            message::decode(env, &membership)?;
        let members = members.into_iter().map(|(ip, port, incarnation)| {
            Ok(Peer { address: message::address(&ip, port)?, incarnation: Some(incarnation) })
        });
        let members = members.collect::<Result<_>>()?;
        let defaults = Options::default();
        let options = Options {
            timeout: Duration::from_millis(timeout_millis),
            eager_limit: eager_limit.map_or(defaults.eager_limit, |limit| limit as usize),
            ..defaults
        };
        let group = ENGINES.get(engine)?.collectives.join(context, members, rank as usize, options);
        Ok(COMMUNICATORS.insert(Communicator { group: group?, requests: Handles::new("request") }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_send(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    target: jint,
    tag: jint,
    bytes: JByteArray,
    synchronous: jboolean,
) -> jlong {
    start(env, handle, |env, group| {
        let send = if synchronous { Group::send_sync } else { Group::send };
        Ok(send(group, target as usize, tag as u32, env.convert_byte_array(&bytes)?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_match(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    source: jint,
    tag: jint,
    take: jboolean,
) -> jlong {
    let (source, tag) = pattern(source, tag);
    start(env, handle, |_, group| {
        Ok(if take { group.receive(source, tag) } else { group.probe(source, tag) })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_peek(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    source: jint,
    tag: jint,
    envelope: JIntArray,
) -> jboolean {
    let (source, tag) = pattern(source, tag);
    guard(env, |env| {
        let found = COMMUNICATORS.get(handle)?.group.try_probe(source, tag)?;
        let reported = found.map(|status| report(env, status, &envelope)).transpose()?;
        Ok(reported.is_some())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_enterBarrier(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
) -> jlong {
    start(env, handle, |_, group| Ok(group.barrier()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_multicast(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    root: jint,
    bytes: JByteArray,
) -> jlong {
    start(env, handle, |env, group| {
        Ok(group.broadcast(root as usize, env.convert_byte_array(&bytes)?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_gather(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    bytes: JByteArray,
) -> jlong {
    start(env, handle, |env, group| Ok(group.all_gather(env.convert_byte_array(&bytes)?)))
}

/// Aborts the group if there is a reason, and otherwise closes it.
#[unsafe(no_mangle)]
extern "system" fn Java_faro_Communicator_leave(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    reason: JString,
) {
    guard(env, |env| {
        match COMMUNICATORS.remove(handle) {
            Some(communicator) if reason.is_null() => drop(communicator.group.close()),
            Some(communicator) => communicator.group.abort(&reason.try_to_string(env)?),
            None => {}
        }
        Ok(())
    });
}

/// A `byte[]`, or an all-gather's `byte[][]`. Null while the request is pending. Once it has
/// ended, either way, its handle is gone.
#[unsafe(no_mangle)]
extern "system" fn Java_faro_Request_poll<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    communicator: jlong,
    handle: jlong,
    nanos: jlong,
    envelope: JIntArray,
) -> JObject<'local> {
    guard(env, |env| {
        let requests = &COMMUNICATORS.get(communicator)?.requests;
        let patience = Duration::from_nanos(nanos as u64);
        let Some(outcome) = requests.get(handle)?.wait(patience).transpose() else {
            return Ok(JObject::null());
        };
        requests.remove(handle);
        let bytes = match outcome? {
            Outcome::Done => Vec::new(),
            Outcome::Bytes(bytes) => bytes,
            Outcome::Found(status) => report(env, status, &envelope).map(|()| Vec::new())?,
            Outcome::Message(status, bytes) => report(env, status, &envelope).map(|()| bytes)?,
            Outcome::Parts(parts) => {
                let all = jvm::byte_arrays(env, parts.len())?;
                for (rank, part) in parts.iter().enumerate() {
                    let part = jvm::bytes(env, part)?.auto();
                    all.set_element(env, rank, &part)?;
                }
                return Ok(all.into());
            }
        };
        Ok(jvm::bytes(env, &bytes)?.into())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Request_withdraw(
    env: EnvUnowned,
    _: JClass,
    communicator: jlong,
    handle: jlong,
) -> jboolean {
    guard(env, |_| {
        let requests = &COMMUNICATORS.get(communicator)?.requests;
        Ok(requests.get(handle)?.cancel() && requests.remove(handle).is_some())
    })
}
