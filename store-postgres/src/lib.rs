//! The PostgreSQL store of ackord.
