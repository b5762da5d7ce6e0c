//! Something to search for: a delimiter, a quote, an escape.

use std::ops::Range;

use memchr::memmem::Finder;
use regex::bytes::Regex;

use crate::{config::Problem, parse::keys};

#[derive(Debug, Clone)]
pub enum Needle {
    Byte(u8),
    Text(Box<Finder<'static>>),
    Pattern { anywhere: Box<Regex>, here: Box<Regex> },
}

impl Needle {
    pub fn literal(key: &str, text: &str) -> Result<Self, Problem> {
        match text.as_bytes() {
            [] => Err(Problem::at(key, format!("`{key}` cannot be empty"))),
            [byte] => Ok(Self::Byte(*byte)),
            bytes => Ok(Self::Text(Finder::new(bytes).into_owned().into())),
        }
    }

    pub fn pattern(key: &str, pattern: &str) -> Result<Self, Problem> {
        // Checked as a text regex, which cannot match half a character.
        if keys::regex(key, ["", pattern, ""], regex::Regex::new)?.is_match("") {
            return Err(Problem::at(key, "this regex matches empty text")
                .help("a delimiter needs at least one character: use + for *"));
        }
        Ok(Self::Pattern {
            anywhere: keys::regex(key, ["", pattern, ""], Regex::new)?.into(),
            here: keys::regex(key, [r"\A(?:", pattern, ")"], Regex::new)?.into(),
        })
    }

    /// The first match that starts at `from` or later.
    #[inline(always)]
    pub fn find(&self, text: &[u8], from: usize) -> Option<Range<usize>> {
        let (start, length) = match self {
            Self::Byte(byte) => (find_byte(*byte, &text[from..])?, 1),
            _ => self.find_longer(&text[from..])?,
        };
        Some(from + start..from + start + length)
    }

    fn find_longer(&self, text: &[u8]) -> Option<(usize, usize)> {
        match self {
            Self::Byte(byte) => Some((find_byte(*byte, text)?, 1)),
            Self::Text(finder) => Some((finder.find(text)?, finder.needle().len())),
            Self::Pattern { anywhere, .. } => {
                anywhere.find_iter(text).find(|found| !found.is_empty()).map(|found| (found.start(), found.len()))
            }
        }
    }

    /// The length of the match at the very start of `text`.
    #[inline(always)]
    pub fn starts(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Byte(byte) => (text.first() == Some(byte)).then_some(1),
            Self::Text(finder) => text.starts_with(finder.needle()).then_some(finder.needle().len()),
            Self::Pattern { here, .. } => match_length(here, text),
        }
    }

    /// The length of the match at the very end of `text`.
    pub fn ends(&self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Byte(byte) => (text.last() == Some(byte)).then_some(1),
            Self::Text(finder) => text.ends_with(finder.needle()).then_some(finder.needle().len()),
            Self::Pattern { anywhere, .. } => anywhere
                .find_iter(text)
                .last()
                .filter(|found| found.end() == text.len() && !found.is_empty())
                .map(|found| found.len()),
        }
    }
}

#[inline(never)]
fn match_length(regex: &Regex, text: &[u8]) -> Option<usize> {
    regex.find(text).map(|found| found.len()).filter(|length| *length > 0)
}

/// Most fields are so short that calling memchr costs more than its search, so the first 16 bytes are tested here.
#[inline(always)]
fn find_byte(byte: u8, text: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    let Some((head, rest)) = text.split_first_chunk() else { return text.iter().position(|other| *other == byte) };
    let differences = u128::from_le_bytes(*head) ^ (ONES * u128::from(byte));
    match differences.wrapping_sub(ONES) & !differences & (ONES << 7) {
        0 => memchr::memchr(byte, rest).map(|at| head.len() + at),
        zero_bytes => Some(zero_bytes.trailing_zeros() as usize / 8),
    }
}
