use crate::backends::Backends;
use crate::output;
use ackord::{StoreKind, postgres::PostgresStore, sqlite::SqliteStore};
use anyhow::{Result, bail};

#[derive(clap::Args)]
pub struct Migrate {
    /// Print the SQL for a new store of the URL's kind, and connect to nothing
    #[arg(long)]
    print: bool,
}

impl Migrate {
    pub async fn run(self, backends: &Backends) -> Result<()> {
        if !self.print {
            backends.store_with_migration(true).await?;
            tracing::info!("the store is up to date");
            return Ok(());
        }
        let schema = match backends.store_kind()? {
            StoreKind::Sqlite => SqliteStore::schema(),
            StoreKind::Postgres => PostgresStore::schema(),
            _ => bail!("only sqlite:// and postgres:// stores have a schema to print"),
        };
        output::verbatim(schema.as_bytes())
    }
}
