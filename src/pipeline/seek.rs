//! Moving the table's offsets on purpose.

use super::{Feed, Plan, Result, commit, guard};
use crate::kafka::{Offsets, Topic};

/// Sets the offsets, creating the table if need be, and returns the version that did. A live instance finds that its
/// batch no longer starts where the table is, drops it, and goes on from here.
pub fn seek(plan: &Plan, feed: &Feed, topics: &[Topic], offsets: &Offsets) -> Result<u64> {
    guard::check_store(&plan.store)?;
    let mut table = plan.blueprint.open_or_create(&plan.store)?;
    commit::until_won(&mut table, |table| {
        // Old offsets must not survive into a topic that was created again, even for partitions that it gains later.
        let recreated = |name: &str| {
            topics.iter().any(|topic| *topic.name == *name && guard::is_recreated(feed, table.txns(), topic))
        };
        let moved = |name: &str| offsets.keys().any(|partition| *partition.topic == *name);
        let stale = feed
            .known_partitions(table.txns())
            .into_iter()
            .filter(|partition| recreated(&partition.topic) && moved(&partition.topic));
        let offsets = stale.map(|partition| (partition, 0)).chain(offsets.clone()).collect();
        Ok((commit::set_offsets(feed, table, "SEEK", &offsets, topics)?, ()))
    })?;
    Ok(table.version())
}
