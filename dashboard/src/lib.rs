//! The operator's web page for ackord, as an axum router.
