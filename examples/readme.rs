//! Compiles the README's program.

#[cfg(all(doctest, feature = "sqlx"))]
#[doc = include_str!("../README.md")]
struct Readme;
