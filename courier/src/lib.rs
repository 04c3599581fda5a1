//! HTTP intake and delivery for ackord.
