//! The one place where Rust errors and panics become Java exceptions.

use std::any::Any;

use jni::errors::ErrorPolicy;
use jni::strings::{JNIStr, JNIString};
use jni::{Env, EnvUnowned, jni_str};

use crate::jvm;

/// A Java exception, about to be thrown.
#[derive(Debug)]
pub struct Exception {
    class: &'static JNIStr,
    message: String,
}

/// What the body of a native method returns.
pub type Result<T> = std::result::Result<T, Exception>;

impl Exception {
    /// The caller passed a value that can never work.
    pub fn illegal_argument(message: impl ToString) -> Self {
        Self { class: jni_str!("java/lang/IllegalArgumentException"), message: message.to_string() }
    }

    /// The caller used something that is closed or stopped.
    pub fn illegal_state(message: impl ToString) -> Self {
        Self { class: jni_str!("java/lang/IllegalStateException"), message: message.to_string() }
    }

    /// The operation failed.
    pub fn io(message: impl ToString) -> Self {
        Self { class: jni_str!("java/io/IOException"), message: message.to_string() }
    }
}

impl From<std::io::Error> for Exception {
    fn from(error: std::io::Error) -> Self {
        Self::io(error)
    }
}

impl From<jni::errors::Error> for Exception {
    fn from(error: jni::errors::Error) -> Self {
        Self::illegal_argument(error)
    }
}

/// Leaves an exception pending, and returns the default value, which Java ignores.
struct Throw;

impl<T: Default> ErrorPolicy<T, Exception> for Throw {
    type Captures<'local: 'call, 'call> = ();

    fn on_error<'local: 'call, 'call>(
        env: &mut Env<'local>,
        (): &mut (),
        exception: Exception,
    ) -> jni::errors::Result<T> {
        jvm::throw(env, exception.class, &JNIString::from(exception.message));
        Ok(T::default())
    }

    fn on_panic<'local: 'call, 'call>(
        env: &mut Env<'local>,
        (): &mut (),
        panic: Box<dyn Any + Send>,
    ) -> jni::errors::Result<T> {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("unknown");
        let exception = Exception::illegal_state(format!("a bug in Faro's native code: {text}"));
        Self::on_error(env, &mut (), exception)
    }
}

/// Runs the body of a native method, and throws if it fails or panics.
pub fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Result<T>,
) -> T {
    env.with_env(body).resolve::<Throw>()
}
