//! The SQL. Each function runs inside a transaction that its caller began.
//!
//! Queries name their indexes, since the tables swing between empty and huge faster than any statistics follow.

pub(crate) mod claim;
pub(crate) mod closed;
pub(crate) mod figures;
pub(crate) mod insert;
pub(crate) mod leases;
pub(crate) mod list;
pub(crate) mod record;
mod rows;
pub(crate) mod settle;
pub(crate) mod statistics;
#[cfg(test)]
mod tests;
