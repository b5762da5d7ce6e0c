//! The conditions under which going on would lose records or load them twice.

use super::{
    Error, Feed, Result, commit, outboxes,
    protocol::{NO_BATCH, Txns},
};
use crate::{
    config::Start,
    delta::{Outcome, Table},
    kafka::{Cluster, Offsets, Partition, Topic},
    store::Store,
};

pub fn check_store(store: &Store) -> Result<()> {
    let honours = store.honours_put_if_absent().map_err(|cause| Error::Unwritable { table: store.name(), cause })?;
    if honours { Ok(()) } else { Err(Error::NoPutIfAbsent) }
}

pub fn check_topic_ids(feed: &Feed, txns: &Txns, topics: &[Topic]) -> Result<()> {
    match topics.iter().find(|topic| is_recreated(feed, txns, topic)) {
        Some(topic) => Err(Error::Recreated { topic: topic.name.to_string(), replay: feed.is_replay() }),
        None => Ok(()),
    }
}

pub fn is_recreated(feed: &Feed, txns: &Txns, topic: &Topic) -> bool {
    txns.get(&feed.topic_id_name(&topic.name)).is_some_and(|id| *id != topic.id)
}

/// No one would ever own a dropped topic's partitions, and so no one would publish its letters.
pub fn check_dropped_topics(feed: &Feed, table: &mut Table, cluster: &Cluster) -> Result<()> {
    let dropped = |partition: &Partition| !feed.topics.iter().any(|topic| *topic == *partition.topic);
    if !feed.known_partitions(table.txns()).iter().any(dropped) {
        return Ok(());
    }
    let outboxes = outboxes::unsettled(feed, table, cluster, dropped)?;
    match outboxes.iter().flat_map(|outbox| &outbox.unsettled).find(|(partition, _)| dropped(partition)) {
        Some((partition, _)) => Err(Error::DroppedTopic(partition.topic.to_string())),
        None => outboxes::sweep(feed, table, cluster, dropped),
    }
}

/// Gives every partition a position: `start` the first time, and its earliest offset if it came later.
pub fn pin_starts(feed: &Feed, table: &mut Table, cluster: &Cluster, start: Start) -> Result<Vec<Topic>> {
    let topics = cluster.topics(&feed.topics)?;
    table.until_won(|table| {
        check_topic_ids(feed, table.txns(), &topics)?;
        let known = feed.known_partitions(table.txns());
        let missing: Vec<Partition> = topics
            .iter()
            .flat_map(Topic::partitions)
            .filter(|partition| feed.position(table.txns(), partition).is_none())
            .collect();
        if missing.is_empty() {
            return Ok((Outcome::Committed, ()));
        }
        for topic in feed
            .topics
            .iter()
            .filter(|topic| !feed.is_replay() && !known.iter().any(|partition| *partition.topic == **topic))
        {
            if let Some(other) = feed.other_reader(table.txns(), topic) {
                return Err(Error::Renamed { topic: topic.clone(), other: other.to_owned() });
            }
        }
        // A `seek` of one topic before the first start leaves `start` in force for the others.
        let has_begun = feed.positions(table.txns(), &known).values().any(|position| position.batch != NO_BATCH);
        let (first, later): (Vec<_>, Vec<_>) = missing
            .iter()
            .partition(|partition| !has_begun && !known.iter().any(|other| other.topic == partition.topic));
        let offsets =
            cluster.offsets(first, start)?.into_iter().chain(cluster.offsets(later, Start::Earliest)?).collect();
        Ok((commit::set_offsets(feed, table, "START", &offsets, &topics)?, ()))
    })?;
    Ok(topics)
}

/// Explains a fetch that was out of range, unless the offsets are all there after all.
pub fn check_ranges(feed: &Feed, cluster: &Cluster, next: &Offsets) -> Result<()> {
    let (first, end) = (cluster.offsets(next.keys(), Start::Earliest)?, cluster.offsets(next.keys(), Start::Latest)?);
    let gone = next.iter().filter(|(partition, next)| !(first[*partition]..=end[*partition]).contains(next));
    let gone: Vec<String> = gone
        .map(|(partition, next)| {
            format!("{partition} is at {next}, and Kafka has {} to {}", first[partition], end[partition])
        })
        .collect();
    let (partitions, replay) = (gone.join("; "), feed.is_replay());
    match next.iter().any(|(partition, next)| *next > end[partition]) {
        _ if gone.is_empty() => Ok(()),
        true => Err(Error::Truncated { partitions, replay }),
        false => Err(Error::OffsetsGone { partitions, replay }),
    }
}
