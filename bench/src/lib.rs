//! Benchmarks of ackord.
