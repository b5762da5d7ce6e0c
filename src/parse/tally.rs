//! Counts of outcomes and signs.

use std::collections::BTreeMap;

use super::{Reason, Sign, Skip};

/// Columns are numbered as in the pipeline file; `None` stands for the record as a whole.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub accepted: u64,
    pub rows: u64,
    pub rejected: BTreeMap<(Reason, Option<usize>), u64>,
    skipped: [u64; Skip::ALL.len()],
    signs: Vec<[u64; Sign::ALL.len()]>,
}

impl Tally {
    pub fn rejected_total(&self) -> u64 {
        self.rejected.values().sum()
    }

    pub fn skipped_total(&self) -> u64 {
        self.skipped.iter().sum()
    }

    pub fn skipped(&self, why: Skip) -> u64 {
        self.skipped[why as usize]
    }

    pub fn signs(&self, column: Option<usize>, sign: Sign) -> u64 {
        self.signs.get(slot(column)).map_or(0, |counts| counts[sign as usize])
    }

    pub fn signs_total(&self, sign: Sign) -> u64 {
        self.signs.iter().map(|counts| counts[sign as usize]).sum()
    }

    /// The records that rates are shares of: all but the skipped.
    pub fn judged(&self) -> u64 {
        self.accepted + self.rejected_total()
    }

    pub fn error_rate(&self) -> f64 {
        self.rejected_total() as f64 / self.judged().max(1) as f64
    }

    pub fn add(&mut self, other: &Self) {
        self.accepted += other.accepted;
        self.rows += other.rows;
        for (key, count) in &other.rejected {
            *self.rejected.entry(*key).or_default() += count;
        }
        self.signs.resize(self.signs.len().max(other.signs.len()), Default::default());
        let mine = self.skipped.iter_mut().chain(self.signs.iter_mut().flatten());
        mine.zip(other.skipped.iter().chain(other.signs.iter().flatten())).for_each(|(sum, count)| *sum += count);
    }

    pub(super) fn skip(&mut self, why: Skip) {
        self.skipped[why as usize] += 1;
    }

    pub(super) fn sign(&mut self, column: Option<usize>, sign: Sign, count: usize) {
        if self.signs.len() <= slot(column) {
            self.signs.resize(slot(column) + 1, Default::default());
        }
        self.signs[slot(column)][sign as usize] += count as u64;
    }
}

fn slot(column: Option<usize>) -> usize {
    column.map_or(0, |column| column + 1)
}
