//! The application may run `ANALYZE` or `PRAGMA optimize` while a table has a row or two. SQLite then scans that table
//! instead of seeking a number in it, however large it grows, and no hint in a query prevents that.

use crate::fault::Result;
use rusqlite::Connection;

const FORGET: &str = "
    DELETE FROM sqlite_stat1 WHERE tbl IN (
        SELECT tbl FROM sqlite_stat1
        WHERE tbl IN ('ackord_messages', 'ackord_open', 'ackord_closed', 'ackord_history')
        GROUP BY tbl HAVING max(CAST(stat AS INTEGER)) < 10
    )";
/// Every connection reads the statistics again when the schema changes.
const RELOAD: &str = "CREATE VIEW ackord_reload AS SELECT 1; DROP VIEW ackord_reload; ANALYZE sqlite_schema";

pub(crate) fn forget_misleading(db: &Connection) -> Result<()> {
    if db.table_exists(None, "sqlite_stat1")? && db.execute(FORGET, [])? > 0 {
        db.execute_batch(RELOAD)?;
    }
    Ok(())
}
