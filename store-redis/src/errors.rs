//! Sorts the client's errors by whether waiting can help.

use ackord_core::Error;
use redis::{ErrorKind, RedisError};

pub(crate) fn translate(error: RedisError) -> Error {
    let text = error.to_string();
    // Redis repeats the arguments of a command that it does not know, and one of them may be the password.
    if let Some((_, rest)) = text.split_once("unknown command ") {
        let command = rest.split([',', ' ']).next().unwrap_or_default();
        return Error::config(format!("the Redis server lacks the command {command}, which ackord needs"));
    }
    let refusal = match (error.kind(), error.code()) {
        _ if text.contains("max number of clients") => None,
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
            return Error::config("Redis refused the user name or password; give them as redis://USER:PASSWORD@HOST");
        }
        (_, Some("NOPERM" | "DENIED")) => Some("Redis denies this user or address; grant it access"),
        (_, Some("WRONGTYPE")) => Some("another program uses the store's keys; choose another ?prefix="),
        (ErrorKind::Parse | ErrorKind::UnexpectedReturnType, _) => Some("the server does not answer as Redis does"),
        // Inside a script a denial has no code of its own, and Redis 7.0 words it differently.
        _ if text.contains("ACL failure") || text.contains("The user executing the script") => {
            Some("Redis denies this user a command; grant it access")
        }
        _ if text.contains("DB index") || text.contains("SELECT is not allowed") => {
            Some("Redis does not have the database that the URL names")
        }
        // TLS 1.3 refuses a client's certificate only after the handshake.
        _ if text.contains("received fatal alert") => Some("Redis refused TLS; check certfile and keyfile"),
        _ => None,
    };
    match (refusal, error.code()) {
        (Some(reason), _) => Error::config(reason),
        (None, Some("OOM")) => {
            Error::unavailable("Redis is full; raise maxmemory, or keep finished messages less long")
        }
        (None, _) => Error::unavailable("Redis is unavailable"),
    }
    .because(error)
}

/// Whether a new connection may do better. After a failover, the server's name leads to the new primary.
pub(crate) fn spoils_connection(error: &RedisError) -> bool {
    error.is_io_error() || error.is_unrecoverable_error() || matches!(error.code(), Some("READONLY" | "MASTERDOWN"))
}

pub(crate) fn damaged() -> Error {
    Error::config("Redis holds a record that ackord cannot read; another program may be using the store's keys")
}
