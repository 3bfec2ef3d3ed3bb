//! The native methods of `faro.Engine`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use borsh::BorshDeserialize;
use faro_collective::Collectives;
use faro_engine::{Application, Config, Engine, Mode, interface_address, logging};
use faro_proto::ShuffleId;
use faro_proto::handshake::Credentials;
use faro_store::outputs::Directories;
use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};
use jni::sys::{jint, jlong};

use crate::guard::{Exception, Result, guard};
use crate::handles::Handles;
use crate::message;

/// An engine and the one application that its process belongs to.
pub struct Running {
    pub engine: Engine,
    pub application: Arc<Application>,
    pub collectives: Collectives,
}

pub static ENGINES: Handles<Running> = Handles::new("engine");

/// As `faro.EngineSettings` writes it.
#[derive(BorshDeserialize)]
struct Settings {
    application: String,
    secret: Vec<u8>,
    encrypt: bool,
    open_services: bool,
    address: String,
    interface: Option<String>,
    ports: (u16, u16),
    transport: String,
    provider: String,
    fallback: bool,
    memory: u64,
    workers: Option<u32>,
    connect_timeout_millis: u64,
    timeout_millis: u64,
    retries: u32,
    retry_wait_millis: u64,
    log_config: Option<String>,
}

impl Settings {
    fn config(&self) -> Result<Config> {
        let chosen = self.interface.as_deref().map(interface_address).transpose()?;
        let address: IpAddr = self.address.parse().map_err(Exception::illegal_argument)?;
        Ok(Config {
            mode: Mode::Peer,
            address: chosen.unwrap_or(address),
            ports: self.ports.0..=self.ports.1,
            transport: self.transport.parse().map_err(Exception::illegal_argument)?,
            provider: self.provider.clone(),
            fabric_address: chosen,
            fallback: self.fallback,
            open_services: self.open_services,
            memory: self.memory as usize,
            workers: self.workers.map_or(Config::default().workers, |count| count as usize),
            connect_timeout: Duration::from_millis(self.connect_timeout_millis),
            timeout: Duration::from_millis(self.timeout_millis),
            retries: self.retries,
            retry_wait: Duration::from_millis(self.retry_wait_millis),
        })
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_start(
    env: EnvUnowned,
    _: JClass,
    settings: JByteArray,
) -> jlong {
    guard(env, |env| {
        let settings: Settings = message::decode(env, &settings)?;
        logging::init(settings.log_config.as_deref().map(Path::new)).map_err(Exception::io)?;
        let engine = Engine::start(settings.config()?).map_err(Exception::io)?;
        let credentials = Credentials::new(&settings.secret, settings.encrypt);
        let application = engine.add_application(&settings.application, credentials);
        let application = application.map_err(Exception::illegal_argument)?;
        let collectives = Collectives::start(&engine, &application)?;
        Ok(ENGINES.insert(Running { engine, application, collectives }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_describe<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
) -> JByteArray<'local> {
    guard(env, |env| {
        let Running { engine, .. } = &*ENGINES.get(handle)?;
        let (address, incarnation) =
            (engine.peer().address, engine.peer().incarnation.unwrap_or_default());
        message::encode(
            env,
            &(
                address.ip().to_string(),
                u32::from(address.port()),
                incarnation,
                engine.description(),
            ),
        )
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_addExecutor(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    executor: JByteArray,
) {
    guard(env, |env| {
        let Running { engine, application, .. } = &*ENGINES.get(handle)?;
        let (name, roots, subdirectories): (String, Vec<String>, u32) =
            message::decode(env, &executor)?;
        let directories =
            Directories::new(roots.into_iter().map(PathBuf::from).collect(), subdirectories);
        application.add_executor(
            &name,
            engine.spark_outputs(directories.map_err(Exception::illegal_argument)?),
        );
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_forget(
    env: EnvUnowned,
    _: JClass,
    handle: jlong,
    shuffle: jint,
) {
    guard(env, |_| {
        let Running { engine, application, .. } = &*ENGINES.get(handle)?;
        engine.forget(application, ShuffleId(shuffle as u32));
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_counters<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
) -> JByteArray<'local> {
    guard(env, |env| {
        let Running { engine, collectives, .. } = &*ENGINES.get(handle)?;
        let own = engine.counters().into_iter().map(|(name, value)| (name.to_owned(), value));
        let messages = collectives.counters().into_iter();
        let messages = messages.map(|(name, value)| (format!("messages.{name}"), value));
        message::encode(env, &own.chain(messages).collect::<Vec<_>>())
    })
}

/// As `faro.Checkup` reads it.
#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_examine<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
) -> JByteArray<'local> {
    guard(env, |env| {
        let checkup = ENGINES.get(handle)?.engine.examine();
        message::encode(
            env,
            &(u32::from(checkup.is_healthy()), checkup.to_string(), checkup.to_json()),
        )
    })
}

/// As `faro.EngineReport` reads it.
#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_report<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    handle: jlong,
    peers: jint,
) -> JByteArray<'local> {
    guard(env, |env| {
        let engine = &ENGINES.get(handle)?.engine;
        let latencies = engine.slowest_peers(peers as usize).into_iter().map(|peer| {
            let micros = [peer.recent, peer.worst].map(|time| time.as_micros() as u64);
            (peer.executor, peer.address.to_string(), peer.answers, peer.failures, micros)
        });
        let downgrades = engine.downgrades().into_iter().map(|(reason, at)| {
            (reason, at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
        });
        message::encode(env, &(Vec::from_iter(latencies), Vec::from_iter(downgrades)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_faro_Engine_stop(env: EnvUnowned, _: JClass, handle: jlong) {
    guard(env, |_| {
        ENGINES.remove(handle).inspect(|running| running.engine.stop());
        Ok(())
    });
}
