//! The native method of `faro.NativeLog`.

use std::path::Path;

use jni::EnvUnowned;
use jni::objects::{JClass, JString};

use crate::guard::{Exception, guard};

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeLog_checkFile(env: EnvUnowned, _: JClass, path: JString) {
    guard(env, |env| {
        faro_engine::logging::check(Path::new(&path.try_to_string(env)?)).map_err(Exception::io)
    });
}
