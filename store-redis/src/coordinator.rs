use crate::RedisStore;
use crate::arguments::micros;
use crate::record::timestamp;
use crate::script::{LEAD, NOW, RAISE};
use ackord_core::store::Coordinator;
use ackord_core::{Error, Timestamp, async_trait};
use std::time::Duration;

#[async_trait]
impl Coordinator for RedisStore {
    fn identity(&self) -> &str {
        &self.0.identity
    }

    async fn now(&self) -> Result<Timestamp, Error> {
        timestamp(self.0.commands.run(&self.call(&NOW, None)).await?)
    }

    async fn lead(&self, name: &str, holder: &str, ttl: Duration) -> Result<bool, Error> {
        self.0.commands.run(self.call(&LEAD, None).arg(name).arg(holder).arg(micros(ttl))).await
    }

    async fn raise(&self, name: &str, to: Timestamp) -> Result<Timestamp, Error> {
        let to = format!("{:018}", to.as_microsecond().max(0));
        timestamp(self.0.commands.run(self.call(&RAISE, None).arg(name).arg(to)).await?)
    }
}
