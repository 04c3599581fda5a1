//! ackord.

pub mod testing;
