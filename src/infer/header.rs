//! Whether a record names the fields. Taking data for a header would lose it, so every doubt speaks against.

use std::collections::HashSet;

use super::{
    count,
    scalars::{is_null, looks_typed},
    share,
};
use crate::parse::survey::Cut;

const USUAL_NAMES: [&str; 14] = [
    "id",
    "name",
    "city",
    "country",
    "email",
    "type",
    "status",
    "code",
    "title",
    "description",
    "key",
    "value",
    "address",
    "text",
];
/// How many records a candidate is compared with.
const GLANCE: usize = 1000;

/// With `comes_first`, the records start where their file does. Otherwise they start anywhere in a topic.
pub fn find<'r, 'a>(records: &[&'r Cut<'a>], fields: usize, comes_first: bool) -> Option<&'r Cut<'a>> {
    let columns = |header: &Cut<'_>| -> Vec<Column<'r>> {
        let below: Vec<_> =
            records.iter().filter(|cut| cut.cells.len() == fields && cut.cells != header.cells).take(GLANCE).collect();
        (0..fields).map(|at| Column::new(below.iter().map(|cut| cut.cells[at].text.as_str()))).collect()
    };
    let first = *records.first()?;
    if is_header(first, &columns(first), if comes_first { 1 } else { 2 }) {
        return Some(first);
    }
    // Files that were piped into a topic leave their headers among the records.
    let mut later = records.iter().filter(|cut| {
        !comes_first
            && cut.cells.len() == fields
            && cut.cells.iter().all(|cell| !is_null(&cell.text) && !looks_typed(&cell.text))
    });
    later
        .next()
        .copied()
        .filter(|cut| are_distinct(cut.cells.iter().map(|cell| cell.text.as_str())) && is_header(cut, &columns(cut), 2))
}

pub fn are_distinct<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    names.into_iter().all(|name| !name.is_empty() && seen.insert(name.to_lowercase()))
}

/// `typed_columns` is how many names over numbers or times are proof enough.
fn is_header(cut: &Cut<'_>, columns: &[Column<'_>], typed_columns: usize) -> bool {
    let names: Vec<&str> = cut.cells.iter().map(|cell| cell.text.trim()).collect();
    let years: Vec<u32> =
        names.iter().filter_map(|name| name.parse().ok()).filter(|year| (1900..2200).contains(year)).collect();
    let of_years = years.len() > 2 && years.windows(2).all(|pair| pair[0].abs_diff(pair[1]) == 1);
    let is_name = |name: &&str| {
        name.len() <= 80 && (name.is_empty() || !is_null(name)) && (!looks_typed(name) || of_years && name.len() == 4)
    };
    let pairs = || names.iter().zip(columns).filter(|(name, _)| !name.is_empty());
    let fits = (columns.len().min(2)..=columns.len()).contains(&names.len()) && 2 * pairs().count() >= names.len();
    if !fits
        || !names.iter().all(is_name)
        || names.len() == columns.len() && pairs().any(|(name, column)| column.would_hold(name))
    {
        return false;
    }
    // A name over a typed column tells, even if the header is shorter because free text holds the delimiter.
    count(pairs(), |(_, column)| column.typed) >= typed_columns
        || names.len() == columns.len() && 2 * count(pairs(), |(name, column)| column.is_unlike(name)) > names.len()
}

struct Column<'a> {
    values: Vec<&'a str>,
    typed: bool,
}

impl<'a> Column<'a> {
    fn new(texts: impl Iterator<Item = &'a str>) -> Self {
        let values: Vec<&str> = texts.map(str::trim).filter(|text| !is_null(text)).collect();
        Self { typed: share(count(&values, |text| looks_typed(text)), values.len()) > 0.6, values }
    }

    /// Whether the text is one of its values, or a code of the same make.
    fn would_hold(&self, text: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_code = !self.typed && letters(text).len() < text.len();
        self.values.iter().any(|value| *value == text || is_code && letters(value) == letters(text))
    }

    fn is_unlike(&self, name: &str) -> bool {
        let look = |text: &str| {
            (
                text.starts_with(char::is_uppercase),
                text.contains(char::is_lowercase),
                text.contains(|c: char| c.is_ascii_digit()),
            )
        };
        let usual = name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| USUAL_NAMES.contains(&word));
        let few_values =
            self.values.len() > 3 && 2 * self.values.iter().collect::<HashSet<_>>().len() <= self.values.len();
        usual || few_values || !self.values.is_empty() && self.values.iter().all(|value| look(value) != look(name))
    }
}
