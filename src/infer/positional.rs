//! Delimited records: comments, titles, the header, the number of fields, and a column that holds the delimiter.

use std::collections::HashSet;

use serde_json::Value;

use super::{
    Sample, count,
    dialect::{Dialect, NO_DELIMITER},
    draft::{Draft, Guess},
    greedy::{align, field_count},
    header, is_blank,
    scalars::{self, Setting, looks_typed},
    share,
};
use crate::{
    config::Type,
    parse::{survey::Cut, trim_value},
};

const COMMENTS: [&str; 4] = ["#", "//", "--", "%"];
const MOST_TITLE_LINES: usize = 10;

pub fn draft(sample: Sample<'_>) -> Draft {
    let (dialect, mut draft) = (Dialect::find(sample), Draft::default());
    let all: Vec<Cut<'_>> = dialect.cuts(sample).collect();
    let comments = comments(&all, dialect.fields);
    let is_record = |cut: &&Cut<'_>| !is_blank(cut.text) && !comments.iter().any(|prefix| cut.text.starts_with(prefix));
    let below = |titles: usize| {
        let title_texts: HashSet<&str> = all[..titles].iter().map(|cut| cut.text).collect();
        let records: Vec<&Cut<'_>> = all[titles..]
            .iter()
            .filter(is_record)
            .filter(|cut| sample.is_file || !title_texts.contains(cut.text))
            .collect();
        (titles, header::find(&records, dialect.fields, dialect.lines), records)
    };
    let (titles, header, mut records) =
        match below(if dialect.lines { title_lines(&dialect, sample, &is_record) } else { 0 }) {
            // With no header under it, a line that has the delimiter may be a sparse record.
            (titles, None, _) if all[..titles].iter().any(|cut| cut.cells.len() > 1) => below(0),
            found => found,
        };
    records.retain(|cut| header.is_none_or(|header| cut.cells != header.cells));
    let with_empty_rows = records.len();
    records.retain(|cut| cut.cells.len() < 2 || cut.cells.iter().any(|cell| cell.quoted || !cell.text.is_empty()));
    if records.len() < with_empty_rows {
        draft.set(
            "keep",
            format!("[^{}]", regex::escape(&dialect.delimiters.concat())),
            "skips empty rows, which would be rows of nulls",
        );
    }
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
            NO_DELIMITER,
            r#"none was found, so each record is one field; format = "regex" or "fixed" may take it apart"#,
        ),
        delimiters => draft.set("delimiter", one_or_many(delimiters), evidence),
    }
    match dialect.quote {
        "" => draft.set("quote", "", "no field is quoted, so quotes are data"),
        quote => draft.set("quote", quote, "encloses some fields"),
    }
    dialect
        .escape
        .into_iter()
        .for_each(|escape| draft.set("escape", escape, "backslashes in the sample act as escapes"));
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
    let tops = |header: &Cut<'_>| sample.messages.iter().all(|message| message.contains(header.text));
    let (mut skipped, mut by_name) = (titles, false);
    match header {
        Some((header, names)) if !header::are_distinct(names.iter().copied()) && dialect.lines => {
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
        draft.remark(
            "The names are the header's, which is skipped wherever it comes. If each message is a whole \
            file, set records = \"lines\" and header = true.",
        );
    }
}

fn comments(all: &[Cut<'_>], fields: usize) -> Vec<&'static str> {
    let is_comment = |prefix: &&str| {
        let marked: Vec<&Cut<'_>> = all.iter().filter(|cut| cut.text.starts_with(prefix)).collect();
        let misfits = count(&marked, |cut| {
            cut.cells.len() != fields
                || cut.text[prefix.len()..].starts_with(' ') && !cut.cells.iter().any(|cell| looks_typed(&cell.text))
        });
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
