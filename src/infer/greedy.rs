//! How many fields there are when some records have more, and which column holds the delimiter.

use std::collections::BTreeMap;

use super::{
    count,
    scalars::{is_null, looks_typed},
    share,
};
use crate::parse::survey::Cut;

/// The number of fields, which is below the commonest count if most free text holds the delimiter, and that column.
pub fn field_count(records: &[&Cut<'_>], usual: usize, header: Option<&Cut<'_>>) -> (usize, Option<usize>) {
    if let Some(header) = header {
        return (header.cells.len(), greedy_column(records, header.cells.len()));
    }
    let mut counts = BTreeMap::new();
    records.iter().for_each(|cut| *counts.entry(cut.cells.len()).or_insert(0) += 1);
    let fewer =
        counts.iter().filter(|(fields, times)| (2..usual).contains(*fields) && share(**times, records.len()) >= 0.1);
    // Short records look the same as a greedy last column, but they come in one length.
    let mut found = fewer.filter_map(|(fields, _)| {
        greedy_column(records, *fields)
            .filter(|at| at + 1 < *fields || counts.range(fields + 1..).count() > 1)
            .map(|at| (*fields, Some(at)))
    });
    found.next().unwrap_or_else(|| (usual, greedy_column(records, usual)))
}

/// The text column whose taking the surplus puts the typed values of long records back in their places.
fn greedy_column(records: &[&Cut<'_>], fields: usize) -> Option<usize> {
    let of_length = |test: fn(&usize, &usize) -> bool| {
        records.iter().filter(move |cut| test(&cut.cells.len(), &fields)).take(1000).collect::<Vec<_>>()
    };
    let (exact, long) = (of_length(usize::eq), of_length(usize::gt));
    let of_column = |at: usize, test: fn(&str) -> bool| {
        let values = || exact.iter().map(|cut| cut.cells[at].text.as_str()).filter(|text| !is_null(text));
        share(count(values(), |text| test(text)), values().count())
    };
    let typed: Vec<bool> = (0..fields).map(|at| of_column(at, looks_typed) > 0.6).collect();
    let pieces = |cut: &Cut<'_>, at: usize| cut.cells[at + 1..=at + cut.cells.len() - fields].to_vec();
    let mended = |at: &usize| {
        let fits =
            |row: &Vec<&str>| row.iter().zip(&typed).all(|(text, typed)| !typed || is_null(text) || looks_typed(text));
        // Pieces that are all numbers are a thousands comma or a new column, not free text.
        let is_prose = |cut: &&&&Cut<'_>| !pieces(cut, *at).iter().all(|cell| looks_typed(&cell.text));
        let fitting = count(long.iter().filter(is_prose).filter_map(|cut| align(cut, fields, Some(*at))), fits);
        share(fitting, long.len()) >= 0.8
    };
    let possible: Vec<usize> = (0..fields).filter(|at| !typed[*at]).filter(mended).collect();
    let prose = |at: usize| of_column(at, |text| text.trim().contains(' ')) >= 0.2;
    // Between neighbours, only the space that people type after punctuation tells, or that just one holds prose.
    let spaced = |at: &&usize| {
        share(count(&long, |cut| pieces(cut, **at).iter().all(|cell| cell.text.starts_with(' '))), long.len()) > 0.6
    };
    let any_spaced = long.iter().any(|cut| cut.cells.iter().any(|cell| cell.text.starts_with(' ')));
    let telling: Vec<&usize> = if any_spaced {
        possible.iter().filter(spaced).collect()
    } else {
        possible.iter().filter(|at| prose(**at)).collect()
    };
    match (possible.as_slice(), telling.as_slice()) {
        (_, [only]) => Some(**only),
        ([only], _) if prose(*only) || only + 1 < fields && long.len() > 1 => Some(*only),
        _ => None,
    }
}

/// A record's texts by column. The greedy column gets the first of its pieces.
pub fn align<'c>(cut: &'c Cut<'_>, fields: usize, greedy: Option<usize>) -> Option<Vec<&'c str>> {
    let surplus = cut.cells.len().checked_sub(fields).filter(|surplus| *surplus == 0 || greedy.is_some())?;
    let kept = cut
        .cells
        .iter()
        .enumerate()
        .filter(|(at, _)| greedy.is_none_or(|greedy| *at <= greedy || *at > greedy + surplus));
    Some(kept.map(|(_, cell)| cell.text.as_str()).collect())
}
