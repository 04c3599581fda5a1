//! NATS JetStream for ackord.
