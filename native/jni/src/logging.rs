//! The native method of `faro.NativeLog`.

use std::path::Path;

use jni::JNIEnv;
use jni::objects::{JClass, JString};

use crate::guard::{Exception, guard};
use crate::message::text;

#[unsafe(no_mangle)]
extern "system" fn Java_faro_NativeLog_checkFile(mut env: JNIEnv, _: JClass, path: JString) {
    guard(&mut env, |env| {
        faro_engine::logging::check(Path::new(&text(env, &path)?)).map_err(Exception::io)
    });
}
