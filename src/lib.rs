//! ackord.
