//! The SQLite store of ackord.
