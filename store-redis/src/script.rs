//! The Lua scripts, each put together from the shared files and its own.

use ackord_core::Mailbox;
use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisResult, ToRedisArgs};
use std::sync::OnceLock;

pub(crate) struct Script {
    code: &'static str,
    hash: OnceLock<String>,
}

/// Redis judges a script that has a `#!lua` line before it starts, so a full or read-only server never stops one in the
/// middle. Only what adds messages is refused for want of memory: the rest is how a full store drains.
macro_rules! scripts {
    ($($name:ident = $file:literal, $flags:literal, [$($shared:literal),*];)*) => {$(
        pub(crate) static $name: Script = Script {
            code: concat!(
                "#!lua flags=no-cluster", $flags, "\n",
                include_str!("lua/shared/base.lua"),
                $(include_str!(concat!("lua/shared/", $shared, ".lua")),)*
                include_str!(concat!("lua/", $file, ".lua")),
            ),
            hash: OnceLock::new(),
        };
    )*};
}

scripts! {
    STORE = "store", "", ["record", "update", "insert"];
    SUBMIT = "submit", "", ["record", "update", "insert"];
    CREATE = "create", "", [];
    CLAIM = "claim", ",allow-oom", ["record", "update"];
    RENEW = "renew", ",allow-oom", ["record", "update", "token"];
    SETTLE = "settle", ",allow-oom", ["record", "update", "insert", "token"];
    PRUNE = "prune", ",allow-oom", ["record", "update"];
    LEAD = "lead", ",allow-oom", [];
    RAISE = "raise", ",allow-oom", [];
    FORBIDDEN = "forbidden", ",no-writes", [];
    NEXT_DUE = "next_due", ",no-writes", [];
    NOW = "now", ",no-writes", [];
    STATS = "stats", ",no-writes", [];
    BUSY = "busy", ",no-writes", [];
    PEEK = "peek", ",no-writes", [];
    GET = "get", ",no-writes", ["record"];
    LIST = "list", ",no-writes", ["record"];
    OVERVIEW = "overview", ",no-writes", ["record"];
}

impl Script {
    pub fn call(&'static self, prefix: &str, mailbox: Option<&Mailbox>) -> Call {
        let hash = self.hash.get_or_init(|| redis::Script::new(self.code).get_hash().into());
        let mut command = redis::cmd("EVALSHA");
        command.arg(hash).arg(0).arg(prefix).arg(mailbox.map(Mailbox::to_string).unwrap_or_default());
        Call { code: self.code, command }
    }
}

/// A script with its arguments. The client's own type for this copies each body once more.
pub(crate) struct Call {
    code: &'static str,
    command: Cmd,
}

impl Call {
    pub fn arg(&mut self, argument: impl ToRedisArgs) -> &mut Self {
        self.command.arg(argument);
        self
    }

    /// An argument that is empty if there is no value.
    pub fn optional(&mut self, argument: Option<impl ToRedisArgs>) -> &mut Self {
        match argument {
            Some(argument) => self.arg(argument),
            None => self.arg(""),
        }
    }

    pub async fn send<T: FromRedisValue>(&self, connection: &mut MultiplexedConnection) -> RedisResult<T> {
        match self.command.query_async(connection).await {
            Err(error) if error.code() == Some("NOSCRIPT") => {
                redis::cmd("SCRIPT").arg("LOAD").arg(self.code).exec_async(connection).await?;
                self.command.query_async(connection).await
            }
            reply => reply,
        }
    }
}
