//! What keeps a table healthy: checkpoints, merging small files, and deleting what nothing needs any more.

mod checkpoint;
mod clean;
mod compact;
mod merges;

use std::time::Duration;

pub use compact::Compaction;

use super::Table;

const DAY: Duration = Duration::from_secs(86_400);
/// However short the table's retention, a file that no commit has named is safe for this long.
const SHORTEST_GRACE: Duration = Duration::from_secs(600);

/// Says that the work in hand should be given up.
pub type Cancelled<'a> = &'a dyn Fn() -> bool;

impl Table {
    fn file_retention(&self) -> Duration {
        self.snapshot.table_properties().deleted_file_retention_duration.unwrap_or(7 * DAY)
    }

    /// The age at which a file that no commit names is taken for an orphan.
    pub(super) fn grace(&self) -> Duration {
        self.file_retention().max(SHORTEST_GRACE)
    }

    fn log_retention(&self) -> Duration {
        self.snapshot.table_properties().log_retention_duration.unwrap_or(30 * DAY)
    }

    /// Cleaning lists the whole table, so it is done only a few times in each retention: daily, by default.
    pub fn cleaning_interval(&self) -> Duration {
        (self.file_retention().min(self.log_retention()) / 7).clamp(Duration::from_secs(5), DAY)
    }
}
