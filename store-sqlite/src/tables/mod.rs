//! The SQL. Each function runs inside a transaction that its caller began.
//!
//! Queries name their indexes, so that statistics which the application gathered while the tables were empty cannot
//! turn them into scans.

pub(crate) mod claim;
pub(crate) mod closed;
pub(crate) mod figures;
pub(crate) mod insert;
pub(crate) mod leases;
pub(crate) mod list;
pub(crate) mod record;
mod rows;
pub(crate) mod settle;
