//! Helpers for testing applications that use ackord.

mod memory;

pub use memory::MemoryStore;
