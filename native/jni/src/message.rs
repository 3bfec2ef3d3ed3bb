//! Arguments and results. Structured ones cross as Borsh in a byte array: see `faro.Message`.
//! That takes one copy, and no look-up of a class, field or method.

use borsh::{BorshDeserialize, BorshSerialize};
use faro_proto::frame;
use jni::JNIEnv;
use jni::objects::{JByteArray, JString};

use crate::guard::{Exception, Result};

/// The value in `message`.
pub fn decode<T: BorshDeserialize>(env: &JNIEnv, message: &JByteArray) -> Result<T> {
    borsh::from_slice(&env.convert_byte_array(message)?).map_err(|error| {
        Exception::illegal_argument(format!("the jar and libfaro.so are of different releases, or an argument is out of range: {error}"))
    })
}

/// A message that holds `value`.
pub fn encode<'local>(
    env: &JNIEnv<'local>,
    value: &impl BorshSerialize,
) -> Result<JByteArray<'local>> {
    Ok(env.byte_array_from_slice(&frame::encode(value))?)
}

/// A Java string's text.
pub fn text(env: &mut JNIEnv, string: &JString) -> jni::errors::Result<String> {
    Ok(env.get_string(string)?.into())
}
