//! Helpers for testing applications that use ackord. They need no server.

mod harness;
mod memory;

pub use harness::Harness;
pub use memory::MemoryStore;
