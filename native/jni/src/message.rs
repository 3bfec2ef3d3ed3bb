//! Arguments and results. Structured ones cross as Borsh in a byte array: see `faro.Message`.
//! That takes one copy, and no look-up of a class, field or method.

use std::net::SocketAddr;

use borsh::{BorshDeserialize, BorshSerialize};
use faro_proto::frame;
use jni::Env;
use jni::objects::JByteArray;

use crate::guard::{Exception, Result};
use crate::jvm;

/// The value in `message`.
pub fn decode<T: BorshDeserialize>(env: &Env, message: &JByteArray) -> Result<T> {
    borsh::from_slice(&env.convert_byte_array(message)?).map_err(|error| {
        Exception::illegal_argument(format!("the jar and libfaro.so are of different releases, or an argument is out of range: {error}"))
    })
}

/// A message that holds `value`.
pub fn encode<'local>(
    env: &mut Env<'local>,
    value: &impl BorshSerialize,
) -> Result<JByteArray<'local>> {
    jvm::bytes(env, &frame::encode(value))
}

/// A peer's address, from the text of its IP address and its port.
pub fn address(ip: &str, port: u16) -> Result<SocketAddr> {
    Ok(SocketAddr::new(ip.parse().map_err(Exception::illegal_argument)?, port))
}
