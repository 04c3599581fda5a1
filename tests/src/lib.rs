//! Simulation and fault tests of ackord.
