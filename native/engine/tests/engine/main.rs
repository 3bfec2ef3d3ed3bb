//! The engine through its public interface, on both transports.
//!
//! The fabric is libfabric's `tcp` provider on loopback, unless `FARO_TEST_PROVIDER` and
//! `FARO_TEST_ADDRESS` name another. Falling back is off unless a test is about it.

mod access;
mod blocks;
mod caller;
mod capture;
mod cluster;
mod crowding;
mod disks;
mod limits;
mod links;
mod network;
mod outages;
mod peers;
mod pipes;
mod process;
mod proxy;
mod scale;
mod segments;
mod sharing;
