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
    pub fn selects(&self, letter: &Letter<'_>) -> bool {
        let allows =
            |list: &[String], value: &str| list.is_empty() || list.iter().any(|allowed| same_name(allowed, value));
        allows(&self.reasons, letter.reason)
            && allows(&self.columns, letter.column.unwrap_or_default())
            && self.since.is_none_or(|since| letter.rejected_at >= since)
    }
}

#[derive(Debug, Clone)]
pub struct Replay {
    pub filter: Filter,
    /// Give up the selected letters instead of parsing them.
    pub discard: bool,
}

/// Lends the letter in `record` and its own record, fetching both if it is a pointer. `None` if it is not this
/// pipeline's.
pub fn with_letter<T>(
    plan: &Plan,
    record: &Record<'_>,
    take: impl FnOnce(&Letter<'_>, &Record<'_>) -> T,
) -> Result<Option<T>> {
    let Some(letter) = Letter::read(record).filter(|letter| letter.pipeline == plan.spec.name) else { return Ok(None) };
    let Some(large) = letter.large else { return Ok(Some(take(&letter, record))) };
    let name = large_name(large);
    let (frame, _) = plan.store.get(&name)?.ok_or_else(|| Error::MissingLetter(name.clone()))?;
    let damaged = |cause| Error::Damaged { name: name.clone(), cause };
    let bytes = Block::unpack(&frame).map_err(damaged)?;
    let records = letters::records(&bytes).map_err(damaged)?;
    let (letter, record) = records
        .first()
        .and_then(|record| Some((Letter::read(record)?, record)))
        .ok_or_else(|| Error::MissingLetter(name.clone()))?;
    Ok(Some(take(&letter, record)))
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
