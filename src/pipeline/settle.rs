//! Tells Kafka what the table has committed: each batch's dead letters, in one transaction with its offsets.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Error, Feed, Result,
    outboxes::{self, partition_of},
    plan::fingerprint,
    protocol::{self, Debt, NO_BATCH, Positions},
    replay::LARGE_FOLDER,
};
use crate::{
    budget,
    delta::Table,
    failpoint,
    kafka::{Claim, Cluster, Publisher, Transaction},
    letters::{self, Block, Letter, Outbox, Record, Section},
    store::Store,
    telemetry::Metrics,
};

pub struct Settlement<'a> {
    pub feed: &'a Feed,
    pub table: &'a Table,
    pub cluster: &'a Cluster,
    pub claim: &'a Claim<'a>,
    pub metrics: &'a Metrics,
}

impl Settlement<'_> {
    /// `positions` must have been read from the table under this claim. It is safe to call again after an error.
    /// `in_hand` is a batch's outbox that need not be fetched.
    pub fn settle(
        &self,
        publisher: &mut Publisher,
        positions: &Positions,
        in_hand: Option<(i64, &Outbox)>,
    ) -> Result<()> {
        self.table.make_durable()?;
        publisher.fence()?;
        let group = self.cluster.group_offsets(positions.keys())?;
        failpoint::reach("group-read");
        let debt = |partition| protocol::debt(positions[partition], group.get(partition));
        let owing: BTreeSet<i64> = positions
            .iter()
            .filter(|(partition, _)| debt(partition) == Debt::OffsetAndLetters)
            .map(|(_, position)| position.batch)
            .collect();
        let mut receipts: BTreeMap<_, _> = positions
            .iter()
            .filter(|(partition, _)| debt(partition) != Debt::None)
            .map(|(partition, at)| (partition.clone(), protocol::receipt(*at)))
            .collect();
        for batch in owing.into_iter().filter(|batch| *batch != NO_BATCH) {
            let outbox = match in_hand.filter(|(id, _)| *id == batch) {
                Some((_, outbox)) => outbox.clone(),
                None => match outboxes::load(&self.table.store, self.feed, batch)? {
                    Some(outbox) => outbox,
                    // No outbox means no letters only if the table itself is there.
                    None => self.table.confirm_present().map(|()| Outbox::default())?,
                },
            };
            let owes = |partition: &_| {
                positions
                    .get_key_value(partition)
                    .is_some_and(|(partition, at)| at.batch == batch && debt(partition) == Debt::OffsetAndLetters)
            };
            let sections: Vec<Section> =
                outbox.sections.into_iter().filter(|section| owes(&partition_of(section))).collect();
            if sections.is_empty() {
                continue;
            }
            let offsets = receipts.extract_if(.., |partition, _| owes(partition)).collect();
            let (count, bytes): (u64, u64) =
                sections.iter().fold((0, 0), |sum, section| (sum.0 + section.letters, sum.1 + section.bytes));
            // One message can overfill an outbox, and then its transaction gets longer.
            let weight = 1 + count / (2 * budget::OUTBOX_LETTERS as u64) + bytes / (2 * budget::OUTBOX as u64);
            let parcel =
                Parcel { store: self.table.store.clone(), name: self.feed.outbox_name(batch), batch, sections };
            self.metrics.unsettled.set(1);
            publisher.publish(self.claim, &offsets, weight.try_into().unwrap_or(u32::MAX), move |transaction| {
                parcel.send(transaction)
            })?;
            self.metrics.letters.inc_by(count);
        }
        if !receipts.is_empty() {
            publisher.publish(self.claim, &receipts, 1, |_| Ok::<(), Error>(()))?;
        }
        self.metrics.unsettled.set(0);
        Ok(())
    }
}

/// The sections of one outbox that are to be published.
struct Parcel {
    store: Store,
    name: String,
    batch: i64,
    sections: Vec<Section>,
}

impl Parcel {
    fn send(&self, transaction: &Transaction) -> Result<()> {
        let damaged = |cause| Error::Damaged { name: self.name.clone(), cause };
        for frame in self.sections.iter().flat_map(|section| &section.frames) {
            for record in letters::records(&Block::unpack(frame).map_err(damaged)?).map_err(damaged)? {
                match (record.size() > transaction.largest).then(|| Letter::read(&record)).flatten() {
                    Some(letter) => self.send_pointer(transaction, letter, &record)?,
                    None => transaction.send(&record)?,
                }
            }
        }
        Ok(())
    }

    fn send_pointer(&self, transaction: &Transaction, letter: Letter<'_>, record: &Record<'_>) -> Result<()> {
        // Named by its batch and content, so that a second attempt writes the same object again.
        let frame = Block::of(record).frame;
        let name = format!("{LARGE_FOLDER}/{}-{}", self.batch, fingerprint(&frame));
        self.store.put(&name, frame)?;
        Ok(letter.pointer(&name).with_record(|pointer| transaction.send(pointer))?)
    }
}
