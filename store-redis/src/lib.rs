//! The Redis store of ackord.
