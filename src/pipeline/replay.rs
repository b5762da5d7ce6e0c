//! Reading dead letters back.

use chrono::{DateTime, Utc};

use super::{Error, Plan, Result};
use crate::{
    config::same_name,
    letters::{self, Block, Letter, Record},
    parse::{Parser, Sink},
};

pub const LARGE_FOLDER: &str = "_deltasift/large";

/// Which letters to act on. An empty list allows all.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub reasons: Vec<String>,
    pub columns: Vec<String>,
    pub since: Option<DateTime<Utc>>,
}

impl Filter {
    pub fn narrows(&self) -> bool {
        !self.reasons.is_empty() || !self.columns.is_empty() || self.since.is_some()
    }

    pub fn selects(&self, letter: &Letter<'_>) -> bool {
        let allows =
            |list: &[String], value: &str| list.is_empty() || list.iter().any(|allowed| same_name(allowed, value));
        allows(&self.reasons, letter.reason)
            && allows(&self.columns, letter.column.unwrap_or_default())
            && self.since.is_none_or(|since| letter.rejected_at >= since)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Parse,
    Discard,
    /// It goes back unchanged.
    Keep,
}

#[derive(Debug, Clone)]
pub struct Replay {
    pub filter: Filter,
    /// Of the selected letters.
    pub fate: Fate,
    /// Of those among them that were meant for another table. Only the user knows whether this one has their records.
    pub fate_of_strays: Option<Fate>,
}

impl Replay {
    pub fn fate_of(&self, letter: &Letter<'_>, table: &str) -> Result<Fate> {
        match (self.filter.selects(letter), letter.is_stray_in(table)) {
            (false, _) => Ok(Fate::Keep),
            (true, false) => Ok(self.fate),
            (true, true) => self.fate_of_strays.ok_or(Error::Strays),
        }
    }
}

/// The letter in `record`, if it is this pipeline's.
pub fn own_letter<'a>(plan: &Plan, record: &Record<'a>) -> Option<Letter<'a>> {
    Letter::read(record).filter(|letter| letter.pipeline == plan.spec.name)
}

/// Lends a letter and its record, or if they are a pointer, those that it points to.
pub fn with_whole<T>(
    plan: &Plan,
    letter: &Letter<'_>,
    record: &Record<'_>,
    take: impl FnOnce(&Letter<'_>, &Record<'_>) -> T,
) -> Result<T> {
    let Some(large) = letter.large else { return Ok(take(letter, record)) };
    let name = large_name(large);
    let (frame, _) = plan.store.get(&name)?.ok_or_else(|| Error::MissingLetter(name.clone()))?;
    let damaged = |cause| Error::Damaged { name: name.clone(), cause };
    let bytes = Block::unpack(&frame).map_err(damaged)?;
    let records = letters::records(&bytes).map_err(damaged)?;
    let (letter, record) = records
        .first()
        .and_then(|record| Some((Letter::read(record)?, record)))
        .ok_or_else(|| Error::MissingLetter(name.clone()))?;
    Ok(take(&letter, record))
}

/// The object that a pointer names. Anyone who can write to the topic chooses that text, so only its last part counts.
pub fn large_name(pointer: &str) -> String {
    let file = pointer.rsplit('/').next().unwrap_or_default();
    format!("{LARGE_FOLDER}/{}", file.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
}

/// Parses a letter's bytes as they were met the first time.
pub fn reparse(parser: &mut Parser, letter: &Letter<'_>, sink: &mut dyn Sink) {
    match letter.excerpt {
        Some(excerpt) => parser.parse_excerpt(letter.raw, excerpt, letter.line, &letter.source, sink),
        None => parser.parse(Some(letter.raw), &letter.source, sink),
    }
}
