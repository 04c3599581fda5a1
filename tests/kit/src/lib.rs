//! Private servers and a faulty proxy for ackord's own tests.
