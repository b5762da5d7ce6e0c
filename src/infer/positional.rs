//! Delimited records: comments, titles, the header, the number of fields, and a column that holds the delimiter.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{
    Sample, count,
    dialect::Dialect,
    draft::{Draft, Guess},
    is_blank, prevails,
    scalars::{self, Setting, is_null, looks_typed},
    share,
};
use crate::{
    config::Type,
    parse::{survey::Cut, trim_value},
};

const COMMENTS: [&str; 4] = ["#", "//", "--", "%"];
const MOST_TITLE_LINES: usize = 10;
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

pub fn draft(sample: Sample<'_>) -> Draft {
    let (dialect, mut draft) = (Dialect::find(sample), Draft::default());
    let all: Vec<Cut<'_>> = dialect.cuts(sample).collect();
    let comments = comments(&all, dialect.fields);
    let is_record = |cut: &&Cut<'_>| !is_blank(cut.text) && !comments.iter().any(|prefix| cut.text.starts_with(prefix));
    let titles = if dialect.lines { title_lines(&dialect, sample, &is_record) } else { 0 };
    let title_texts: HashSet<&str> = all[..titles].iter().map(|cut| cut.text).collect();
    let mut records: Vec<&Cut<'_>> = all[titles..]
        .iter()
        .filter(is_record)
        .filter(|cut| sample.is_file || !title_texts.contains(cut.text))
        .collect();
    let header = find_header(&records, dialect.fields, sample.is_file || dialect.lines);
    records.retain(|cut| header.is_none_or(|header| cut.cells != header.cells));
    let (mut fields, greedy) = field_count(&records, dialect.fields, header);
    let ends_empty = |cut: &Cut<'_>| cut.cells.last().is_some_and(|cell| cell.text.is_empty() && !cell.quoted);
    let trailing = fields > 1
        && header.is_none_or(ends_empty)
        && !records.is_empty()
        && records.iter().filter(|cut| cut.cells.len() >= fields).all(|cut| ends_empty(cut));
    let rows: Vec<Vec<&str>> = records.iter().filter_map(|cut| align(cut, fields, greedy)).collect();
    fields -= usize::from(trailing);

    describe_dialect(
        &mut draft,
        &dialect,
        &format!("gives {fields} fields in {} of {} records", rows.len(), records.len()),
    );
    if trailing {
        draft.set("trailing_delimiter", true, "every record ends with one");
    }
    if !comments.is_empty() {
        draft.set("comment", one_or_many(&comments), "lines that start so do not fit");
    }
    let names: Option<Vec<&str>> =
        header.map(|header| header.cells[..fields].iter().map(|cell| trim_value(&cell.text)).collect());
    describe_framing(&mut draft, sample, &dialect, &all, titles, header.zip(names.as_deref()));
    let outer: Vec<&str> = dialect.delimiters.iter().map(String::as_str).collect();
    for at in 0..fields {
        let texts: Vec<&str> = rows.iter().map(|row| row[at]).collect();
        let guess = match greedy == Some(at) {
            true => Guess {
                kind: Type::String,
                keys: Vec::new(),
                notes: Vec::new(),
                ..scalars::guess(&texts, Setting { outer: &outer, inner: true })
            }
            .key("greedy", true)
            .note(format!(
                "seems to hold the delimiter in {} records",
                count(&records, |cut| cut.cells.len() > fields + usize::from(trailing))
            )),
            false => scalars::guess(&texts, Setting { outer: &outer, inner: false }),
        };
        draft.add_column(names.as_ref().map(|names| names[at]).filter(|name| !name.is_empty()), guess);
    }
    draft
}

fn one_or_many<T: Into<Value> + Clone>(list: &[T]) -> Value {
    if let [only] = list { only.clone().into() } else { list.to_vec().into() }
}

fn describe_dialect(draft: &mut Draft, dialect: &Dialect, evidence: &str) {
    match dialect.delimiters.as_slice() {
        [] => draft.set(
            "delimiter",
            "\u{1f}",
            r#"none was found, so each record is one field; format = "regex" or "fixed" may take it apart"#,
        ),
        delimiters => draft.set("delimiter", one_or_many(delimiters), evidence),
    }
    match dialect.quote {
        "" => draft.set("quote", "", "no field is quoted, so quotes are data"),
        quote => draft.set("quote", quote, "encloses some fields"),
    }
    dialect.escape.into_iter().for_each(|escape| draft.set("escape", escape, "more records fit with it"));
}

fn describe_framing(
    draft: &mut Draft,
    sample: Sample<'_>,
    dialect: &Dialect,
    all: &[Cut<'_>],
    titles: usize,
    header: Option<(&Cut<'_>, &[&str])>,
) {
    let spans_lines = |cut: &Cut<'_>| cut.text.contains(['\n', '\r']);
    let distinct = |names: &[&str]| {
        names.iter().filter(|name| !name.is_empty()).map(|name| name.to_lowercase()).collect::<HashSet<_>>().len()
            == names.len()
    };
    let tops = |header: &Cut<'_>| sample.messages.iter().all(|message| message.contains(header.text));
    let (mut skipped, mut by_name) = (titles, false);
    match header {
        Some((header, names)) if !distinct(names) && dialect.lines => {
            skipped = all.iter().position(|cut| cut.text == header.text).map_or(titles, |at| at + 1)
        }
        Some((header, names)) => {
            by_name = dialect.lines && tops(header) && (!sample.is_file || titles > 0 || names.len() == 1)
        }
        None => (),
    }
    let reasons = [
        (!sample.is_file && dialect.lines, "messages hold many lines"),
        (skipped > 0 || by_name, "each message is a whole file"),
        (
            dialect.lines && all.iter().any(spans_lines),
            "quotes hold line breaks, so each message must be a whole file or whole records",
        ),
        (
            sample
                .messages
                .iter()
                .any(|message| if sample.is_file { message.contains('\r') } else { message.ends_with('\r') }),
            "lines end with CR or CRLF",
        ),
    ];
    if let Some((_, why)) = reasons.into_iter().find(|(holds, _)| *holds) {
        draft.set("records", "lines", why);
    } else if all.iter().any(|cut| spans_lines(cut) && !cut.cells.iter().any(|cell| cell.quoted)) {
        draft.set("multiline", true, "some fields hold line breaks");
    }
    if skipped > 0 {
        draft.set("skip_lines", skipped, "above the records");
    }
    if by_name {
        draft.set("header", true, "the first record names the fields");
    } else if header.is_some() && skipped == titles {
        draft.remark(r#"The names are the header's, which is skipped wherever it comes. If each message is a whole file, set records = "lines" and header = true."#);
    }
}

fn comments(all: &[Cut<'_>], fields: usize) -> Vec<&'static str> {
    let is_comment = |prefix: &&str| {
        let marked: Vec<&Cut<'_>> = all.iter().filter(|cut| cut.text.starts_with(prefix)).collect();
        let misfits = count(&marked, |cut| cut.cells.len() != fields || cut.text[prefix.len()..].starts_with(' '));
        marked.len() < all.len() && share(misfits, marked.len()) > 0.5
    };
    COMMENTS.into_iter().filter(is_comment).collect()
}

/// The lines above the first full record, if a header or a steady run of records follows them.
fn title_lines(dialect: &Dialect, sample: Sample<'_>, is_record: &dyn Fn(&&Cut<'_>) -> bool) -> usize {
    let in_message = |message: &&str| {
        let top: Vec<Cut<'_>> = dialect
            .cuts(Sample { messages: std::slice::from_ref(message), ..sample })
            .take(MOST_TITLE_LINES + 1)
            .collect();
        // A spreadsheet pads a title with delimiters.
        let is_title = |cut: &Cut<'_>| {
            let filled = count(&cut.cells, |cell| !cell.text.is_empty());
            (filled <= 1 && dialect.fields > 1 || 2 * cut.cells.len() <= dialect.fields)
                && !cut.cells.first().is_some_and(|cell| looks_typed(&cell.text))
        };
        let first = top.iter().position(|cut| is_record(&cut) && !is_title(cut)).unwrap_or(0);
        top[..first].iter().rposition(|cut| is_record(&cut)).map_or(0, |last| last + 1)
    };
    let counts: HashSet<usize> = sample.messages.iter().take(100).map(in_message).collect();
    if counts.len() == 1 { counts.into_iter().sum() } else { 0 }
}

fn find_header<'r, 'a>(records: &[&'r Cut<'a>], fields: usize, comes_first: bool) -> Option<&'r Cut<'a>> {
    let full: Vec<&Cut<'_>> = records.iter().copied().filter(|cut| cut.cells.len() == fields).take(1000).collect();
    let column =
        |at: usize| full.iter().skip(1).map(move |cut| cut.cells[at].text.as_str()).filter(|text| !is_null(text));
    let typed: Vec<usize> = (0..fields)
        .filter(|at| share(count(column(*at), |text| looks_typed(text)), column(*at).count()) > 0.6)
        .collect();
    let is_name = |text: &str| text.len() <= 80 && !looks_typed(text) && (text.is_empty() || !is_null(text));
    let has_names = |cut: &&&Cut<'_>| {
        cut.cells.iter().all(|cell| is_name(&cell.text))
            && 2 * count(&cut.cells, |cell| !cell.text.is_empty())
                > cut.cells.len().min(3) - usize::from(cut.cells.len() < 3)
    };
    let names_typed =
        |cut: &Cut<'_>| typed.iter().any(|at| cut.cells.get(*at).is_some_and(|cell| !cell.text.is_empty()));
    // With no types to go by, names must be usual ones or look unlike the values below them.
    let stands_out = |cut: &Cut<'_>| {
        let look = |text: &str| {
            (
                text.starts_with(char::is_uppercase),
                text.contains(char::is_lowercase),
                text.contains(|c: char| c.is_ascii_digit()),
            )
        };
        let unlike = |(at, cell): &(usize, &crate::parse::survey::Cell)| {
            let usual =
                cell.text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| USUAL_NAMES.contains(&word));
            column(*at).all(|text| text != cell.text)
                && (usual || column(*at).count() > 0 && column(*at).all(|text| look(text) != look(&cell.text)))
        };
        cut.cells.len() == fields && 2 * count(cut.cells.iter().enumerate(), unlike) >= fields
    };
    let first = records.first().filter(has_names).filter(|cut| {
        (2.min(fields)..=fields).contains(&cut.cells.len())
            && (names_typed(cut) && (comes_first || typed.len() > 1) || stands_out(cut))
    });
    first
        .or_else(|| {
            records
                .iter()
                .filter(|cut| cut.cells.len() == fields && typed.len() > 1)
                .find(|cut| has_names(cut) && cut.cells.iter().all(|cell| !cell.text.is_empty()))
        })
        .copied()
}

/// The number of fields, which is below the commonest count if most free text holds the delimiter, and that column.
fn field_count(records: &[&Cut<'_>], usual: usize, header: Option<&Cut<'_>>) -> (usize, Option<usize>) {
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
    let mended = |at: &usize| {
        let fits =
            |row: &Vec<&str>| row.iter().zip(&typed).all(|(text, typed)| !typed || is_null(text) || looks_typed(text));
        let fitting = count(long.iter().filter_map(|cut| align(cut, fields, Some(*at))), fits);
        prevails(fitting, long.len()) || share(fitting, long.len()) >= 0.8
    };
    let mut possible: Vec<(f64, usize)> = (0..fields)
        .filter(|at| !typed[*at])
        .filter(mended)
        .map(|at| (of_column(at, |text| text.trim().contains(' ')), at))
        .collect();
    possible.sort_by(|a, b| b.0.total_cmp(&a.0));
    match possible[..] {
        [(prose, only)] if prose >= 0.2 || only + 1 < fields && long.len() > 1 => Some(only),
        [(prose, best), (next, _), ..] if prose >= 0.2 && prose > 1.5 * next => Some(best),
        _ => None,
    }
}

/// A record's texts by column. The greedy column gets the first of its pieces.
fn align<'c>(cut: &'c Cut<'_>, fields: usize, greedy: Option<usize>) -> Option<Vec<&'c str>> {
    let surplus = cut.cells.len().checked_sub(fields).filter(|surplus| *surplus == 0 || greedy.is_some())?;
    let kept = cut
        .cells
        .iter()
        .enumerate()
        .filter(|(at, _)| greedy.is_none_or(|greedy| *at <= greedy || *at > greedy + surplus));
    Some(kept.map(|(_, cell)| cell.text.as_str()).collect())
}
