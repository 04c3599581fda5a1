//! What ackord's AMQP clients share: URLs, confirms and topology.
