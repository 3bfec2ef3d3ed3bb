//! The native method of `faro.NativeLibrary`.

use jni::EnvUnowned;
use jni::objects::{JByteArray, JClass};

use crate::guard::guard;
use crate::message;

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeLibrary_release<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
) -> JByteArray<'local> {
    guard(env, |env| message::encode(env, &env!("CARGO_PKG_VERSION")))
}
