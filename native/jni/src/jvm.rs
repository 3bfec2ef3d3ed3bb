//! The calls into the JVM that look up a class or allocate, made through JNI's own table.
//!
//! The `jni` crate's versions ask the thread's context class loader, which may hold another copy of
//! Faro's classes. They also clear an `OutOfMemoryError` and then allocate to identify it, which
//! on a full heap recurses without end, or leaves a failed call with no exception. These leave what
//! the JVM throws pending.

use std::ptr;

use jni::errors::Error;
use jni::objects::{JByteArray, JMethodID, JObjectArray};
use jni::strings::JNIStr;
use jni::sys::{JNINativeInterface__1_1, jclass, jsize};
use jni::{Env, jni_str};

use crate::guard::{Exception, Result};

fn table<'env>(env: &'env Env) -> &'env JNINativeInterface__1_1 {
    // SAFETY: an `Env` holds the thread's valid interface, and every JVM has version 1.1's table.
    unsafe { &(**env.get_raw()).v1_1 }
}

/// Makes `call` unless an exception is pending, and fails if it leaves one.
fn checked<T>(env: &Env, call: impl FnOnce() -> T) -> Result<T> {
    let value = (!env.exception_check()).then(call);
    value.filter(|_| !env.exception_check()).ok_or_else(|| Error::JavaException.into())
}

/// By the loader of the class whose native method is running. The reference ends with that method.
fn class(env: &Env, name: &JNIStr) -> Result<jclass> {
    // SAFETY: the name is modified UTF-8 that ends in a zero.
    checked(env, || unsafe { (table(env).FindClass)(env.get_raw(), name.as_ptr()) })
}

/// Leaves an exception pending: one that already is, which says more, or this one, or the one that
/// kept it from being made.
pub fn throw(env: &Env, name: &JNIStr, message: &JNIStr) {
    if let Ok(class) = class(env, name) {
        // SAFETY: the class is live, and the message is modified UTF-8 that ends in a zero.
        unsafe { (table(env).ThrowNew)(env.get_raw(), class, message.as_ptr()) };
    }
}

/// An instance method of the class called `owner`.
pub fn method(env: &Env, owner: &JNIStr, name: &JNIStr, signature: &JNIStr) -> Result<JMethodID> {
    let owner = class(env, owner)?;
    // SAFETY: the class is live, and both texts are modified UTF-8 that ends in a zero.
    let id = checked(env, || unsafe {
        (table(env).GetMethodID)(env.get_raw(), owner, name.as_ptr(), signature.as_ptr())
    })?;
    // SAFETY: without an exception, the id is valid.
    Ok(unsafe { JMethodID::from_raw(id) })
}

/// A `byte[]` with a copy of `bytes`.
pub fn bytes<'local>(env: &mut Env<'local>, bytes: &[u8]) -> Result<JByteArray<'local>> {
    let length = length(bytes.len())?;
    // SAFETY: the length is not negative.
    let array = checked(env, || unsafe { (table(env).NewByteArray)(env.get_raw(), length) })?;
    // SAFETY: it is a new local reference to a `byte[]`.
    let array = unsafe { JByteArray::from_raw(env, array) };
    array.set_region(env, 0, bytemuck::cast_slice(bytes))?;
    Ok(array)
}

/// A `byte[][]` of `count` nulls.
pub fn byte_arrays<'local>(
    env: &mut Env<'local>,
    count: usize,
) -> Result<JObjectArray<'local, JByteArray<'local>>> {
    let (length, element) = (length(count)?, class(env, jni_str!("[B"))?);
    // SAFETY: the length is not negative, and the class is live.
    let array = checked(env, || unsafe {
        (table(env).NewObjectArray)(env.get_raw(), length, element, ptr::null_mut())
    })?;
    // SAFETY: it is a new local reference to a `byte[][]`.
    Ok(unsafe { JObjectArray::<JByteArray>::from_raw(env, array) })
}

fn length(count: usize) -> Result<jsize> {
    count.try_into().map_err(|_| Exception::io(format!("{count} bytes do not fit a Java array")))
}
