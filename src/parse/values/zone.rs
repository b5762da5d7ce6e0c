//! Time zones. The rules are built into the binary, so every instance reads a local time alike.

use jiff::{
    Timestamp,
    tz::{self, AmbiguousOffset, Offset, TimeZone},
};

use super::{Invalid, time::SECOND};
use crate::config::Problem;

pub const SKIPPED: Invalid = "is a local time that a clock change skipped";

#[derive(Debug, Clone)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    Rules(TimeZone),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(0);

    pub fn compile(name: Option<&str>) -> Result<Option<Self>, Problem> {
        let Some(name) = name else { return Ok(None) };
        match TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()) {
            Some(zone) => {
                Ok(Some(zone.to_fixed_offset().map_or(Self::Rules(zone), |offset| Self::Fixed(offset.seconds()))))
            }
            None => {
                let names: Vec<String> = tz::db().available().map(|name| name.to_string()).collect();
                Err(Problem::at("timezone", format!("unknown time zone `{name}`"))
                    .help(r#"use an IANA name, such as "UTC" or "Asia/Shanghai""#)
                    .suggest(name, names.iter().map(String::as_str)))
            }
        }
    }

    /// The offset in force when the wall clock shows `local`; the earlier one if it shows that twice.
    #[inline]
    pub fn offset_of_local(&self, local: i64) -> Result<i32, Invalid> {
        match self {
            Self::Fixed(offset) => Ok(*offset),
            Self::Rules(zone) => match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(instant(local))).offset() {
                AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                    Ok(offset.seconds())
                }
                AmbiguousOffset::Gap { .. } => Err(SKIPPED),
            },
        }
    }

    #[inline]
    pub fn offset_at(&self, micros: i64) -> i32 {
        match self {
            Self::Fixed(offset) => *offset,
            Self::Rules(zone) => zone.to_offset(instant(micros)).seconds(),
        }
    }
}

/// jiff stops a day short of the year 10000, and no clock changes on that day.
fn instant(micros: i64) -> Timestamp {
    Timestamp::from_second(micros.div_euclid(SECOND)).unwrap_or(Timestamp::MAX)
}
