//! What the store commits is flushed, whatever the database's default.

use crate::lab::*;
use ackord_testkit::{Server, postgres_url};

/// Notes the setting under which each write to `work` commits.
const SPY: &str = "
    CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO effects VALUES (current_setting('synchronous_commit'));
        RETURN NULL;
    END $$;
    CREATE CONSTRAINT TRIGGER spy AFTER INSERT OR UPDATE OR DELETE ON ackord.work
    INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy()";

#[tokio::test]
async fn only_an_asynchronous_commit_is_overridden() {
    for (default, used) in [("off", "on"), ("local", "local"), ("remote_apply", "remote_apply")] {
        let url = postgres_url().await;
        let alter = format!("format('ALTER DATABASE %I SET synchronous_commit = {default}', current_database())");
        client(&url).await.batch_execute(&format!("DO $$ BEGIN EXECUTE {alter}; END $$")).await.unwrap();
        let pooler = Server::pgbouncer(&url);
        let lab = Lab::at(pooler.url()).await;
        lab.sql(SPY).await;

        lab.finish(&inbox(), &lab.receive(&["a"]).await).await;
        assert_eq!(lab.number(&format!("SELECT count(*) FROM effects WHERE id = '{used}'")).await, 3, "{default}");
        let untouched = format!("SELECT count(*) WHERE current_setting('synchronous_commit') = '{default}'");
        assert_eq!(lab.number(&untouched).await, 1);
    }
}
