//! The native methods of `faro.NativeWriter`.

use std::path::PathBuf;

use faro_proto::ChecksumAlgorithm;
use faro_store::codec::{Codec, Compression};
use faro_store::writer::{MAX_PARTITIONS, Settings, WriteError, Writer};
use jni::objects::{JByteArray, JClass, JLongArray, JObject, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};
use parking_lot::Mutex;

use crate::guard::{Exception, Result, guard};
use crate::handles::Handles;
use crate::host::JavaHost;

static WRITERS: Handles<Mutex<Writer>> = Handles::new("writer");

impl From<WriteError> for Exception {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Invalid(_) => Self::illegal_argument(error),
            _ => Self::io(error),
        }
    }
}

/// What `lookup` finds for a name, or `Some(None)` for Java's null.
fn named<T>(env: &Env, name: &JString, lookup: fn(&str) -> Option<T>) -> Result<Option<Option<T>>> {
    Ok(if name.is_null() { Some(None) } else { lookup(&name.try_to_string(env)?).map(Some) })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeWriter_open(
    env: EnvUnowned,
    _: JClass,
    partitions: jint,
    codec: JString,
    lz4_block_size: jint,
    snappy_block_size: jint,
    level: jint,
    checksum: JString,
    row_checksum: jboolean,
    page_size: jint,
) -> jlong {
    guard(env, |env| {
        let partitions = partitions as usize;
        let codec = named(env, &codec, Codec::named)?;
        let checksum = named(env, &checksum, ChecksumAlgorithm::named)?;
        let (Some(codec), Some(checksum), ..=MAX_PARTITIONS) = (codec, checksum, partitions) else {
            return Ok(0);
        };
        let compression = codec.map(|codec| {
            let block_size =
                if codec == Codec::Snappy { snappy_block_size } else { lz4_block_size };
            Compression { codec, block_size: block_size as usize, level }
        });
        let page_size = page_size as usize;
        let settings = Settings { partitions, compression, checksum, row_checksum, page_size };
        Ok(WRITERS.insert(Mutex::new(Writer::new(settings)?)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeWriter_append<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
    host: JObject<'local>,
    batch: JByteArray,
    length: jint,
) {
    guard(env, |env| {
        let host = JavaHost { env: env.into(), object: &host };
        Ok(WRITERS.get(handle)?.lock().append(&host, length as usize, |target| {
            let copied = batch.get_region(&host.env.borrow(), 0, bytemuck::cast_slice_mut(target));
            copied.map_err(|_| WriteError::Host)
        })?)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeWriter_spill<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
    host: JObject<'local>,
) {
    guard(env, |env| {
        Ok(WRITERS.get(handle)?.lock().spill(&JavaHost { env: env.into(), object: &host })?)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeWriter_finish<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
    host: JObject<'local>,
    path: JString,
    lengths: JLongArray,
    checksums: JLongArray,
    totals: JLongArray,
) {
    guard(env, |env| {
        let path = PathBuf::from(path.try_to_string(env)?);
        let written = WRITERS
            .get(handle)?
            .lock()
            .finish(&JavaHost { env: env.into(), object: &host }, &path)?;
        let widened: Vec<jlong> = written.checksums.into_iter().map(jlong::from).collect();
        lengths.set_region(env, 0, bytemuck::cast_slice(&written.lengths))?;
        checksums.set_region(env, 0, &widened)?;
        let values = [written.row_checksum as jlong, written.disk_time.as_nanos() as jlong];
        Ok(totals.set_region(env, 0, &values)?)
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeWriter_close(env: EnvUnowned, _: JClass, handle: jlong) {
    guard(env, |_| {
        WRITERS.remove(handle);
        Ok(())
    });
}
