//! The ackord command.
