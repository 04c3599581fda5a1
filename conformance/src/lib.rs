//! The suites that any ackord broker or store must pass.
