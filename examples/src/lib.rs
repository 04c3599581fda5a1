//! Examples of ackord.
