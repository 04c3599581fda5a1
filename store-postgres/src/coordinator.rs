use crate::PostgresStore;
use crate::call::{Arg, Call, Columns};
use ackord_core::store::Coordinator;
use ackord_core::{Error, Timestamp, async_trait};
use std::time::Duration;

const LEAD: &str = "
    INSERT INTO ackord.leaders AS held VALUES ($1, $2, clock_timestamp() + ackord.micros($3))
    ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, lease_end = excluded.lease_end
    WHERE held.holder = excluded.holder OR held.lease_end <= clock_timestamp() RETURNING true";
const READ_MARK: &str = "SELECT coalesce((SELECT micros FROM ackord.marks WHERE name = $1), 0)";
const RAISE_MARK: &str = "
    INSERT INTO ackord.marks AS mark VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET micros = greatest(mark.micros, excluded.micros) RETURNING micros";

#[async_trait]
impl Coordinator for PostgresStore {
    fn identity(&self) -> &str {
        &self.inner.identity
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        self.inner.database.one(Call::new("SELECT clock_timestamp()", [])).await?.time(0)
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        let call = Call::new(LEAD, [Arg::text(name), Arg::text(holder), Arg::span(ttl)]);
        Ok(!self.inner.database.run(call).await?.is_empty())
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        let call = match to.as_microsecond() {
            ..=0 => Call::new(READ_MARK, [Arg::text(name)]),
            micros => Call::new(RAISE_MARK, [Arg::text(name), Arg::Int(Some(micros))]),
        };
        let micros = self.inner.database.one(call).await?.at(0)?;
        Ok(Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX))
    }
}
