//! Asking the kernel where a socket's unacknowledged bytes are.
#![allow(unsafe_code, reason = "rustix has neither socket option")]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use faro_proto::responder::Flight;
use libc::{c_int, socklen_t};

pub(super) fn of(socket: BorrowedFd) -> io::Result<Flight> {
    const QUEUED: usize = libc::SK_MEMINFO_WMEM_ALLOC as usize;
    // SAFETY: both types are made of integers alone.
    let (tcp, memory): (libc::tcp_info, [u32; QUEUED + 1]) = unsafe {
        (
            option(socket, libc::IPPROTO_TCP, libc::TCP_INFO)?,
            option(socket, libc::SOL_SOCKET, libc::SO_MEMINFO)?,
        )
    };
    Ok(Flight {
        bytes: u64::from(tcp.tcpi_unacked) * u64::from(tcp.tcpi_snd_mss),
        on_host: memory[QUEUED].into(),
        round_trip: Duration::from_micros(tcp.tcpi_rtt.into()),
    })
}

/// # Safety
///
/// Any bytes must make a valid `T`.
unsafe fn option<T>(socket: BorrowedFd, level: c_int, name: c_int) -> io::Result<T> {
    let (mut value, mut length) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as socklen_t);
    // SAFETY: the kernel writes at most `length` bytes, and the rest stay zero.
    unsafe {
        match libc::getsockopt(
            socket.as_raw_fd(),
            level,
            name,
            value.as_mut_ptr().cast(),
            &raw mut length,
        ) {
            0 => Ok(value.assume_init()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
