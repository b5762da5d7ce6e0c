//! The delimiter, the quote and the escape, found from the bytes.

use std::collections::{BTreeMap, HashMap};

use super::{Sample, count, is_blank, scalars::looks_typed, share};
use crate::parse::survey::{Cell, Cut, Cutter};

/// How many records decide the dialect.
const GLANCE: usize = 1000;
/// These stand inside values far more often than between them.
const IN_VALUES: &str = "-+._/\\=%&@#$'\"()[]{}<>?!";
/// These separate fields only if nothing else does.
const WEAK: [&str; 2] = [":", " "];
const MOST_CANDIDATES: usize = 24;
/// Stands in when records have one field.
pub const NO_DELIMITER: &str = "\u{1f}";

#[derive(Debug, Clone)]
pub struct Dialect {
    /// More than one if records differ, and none if they have a single field.
    pub delimiters: Vec<String>,
    pub quote: &'static str,
    pub escape: Option<&'static str>,
    /// Messages are cut into lines.
    pub lines: bool,
    pub fields: usize,
}

/// How well one dialect explains the sample.
struct Fit {
    dialect: Dialect,
    /// The share of records with the usual number of fields.
    agreement: f64,
    score: f64,
}

impl Dialect {
    pub fn find(sample: Sample<'_>) -> Self {
        let single = Self { delimiters: Vec::new(), quote: "\"", escape: None, lines: sample.is_file, fields: 1 };
        let mut best = best_fit(sample, &candidates(sample))
            .or_else(|| weak_fit(sample))
            .map_or_else(|| single.with_framing(sample), |fit| fit.dialect);
        best.add_second_delimiter(sample);
        best.choose_quote(sample);
        best
    }

    /// The sample's records, blank ones included.
    pub fn cuts<'a>(&self, sample: Sample<'a>) -> impl Iterator<Item = Cut<'a>> {
        let delimiters =
            self.delimiters.iter().map(String::as_str).chain(self.delimiters.is_empty().then_some(NO_DELIMITER));
        let cutters: std::rc::Rc<[Cutter]> =
            delimiters.filter_map(|delimiter| Cutter::new(delimiter, self.quote, self.escape)).collect();
        let (lines, fields) = (self.lines, self.fields);
        sample.messages.iter().flat_map(move |message| {
            let (cutters, mut rest) = (cutters.clone(), Some(*message));
            std::iter::from_fn(move || {
                let text = rest.take()?;
                let cut = |cutter: &Cutter| {
                    if lines { cutter.line(text) } else { (cutter.whole(text.trim_end_matches(['\n', '\r'])), "") }
                };
                let first = cut(cutters.first()?);
                let (cut, after) = if first.0.cells.len() == fields {
                    first
                } else {
                    cutters[1..].iter().map(cut).find(|other| other.0.cells.len() == fields).unwrap_or(first)
                };
                rest = Some(after).filter(|after| !after.is_empty());
                Some(cut)
            })
        })
    }

    fn glance<'a>(&self, sample: Sample<'a>) -> Vec<Cut<'a>> {
        let mut cuts: Vec<Cut<'a>> = self.cuts(sample).filter(|cut| !is_blank(cut.text)).take(GLANCE).collect();
        if share(count(&cuts, |cut| cut.text.starts_with('#')), cuts.len()) < 0.8 {
            cuts.retain(|cut| !cut.text.starts_with('#'));
        }
        cuts
    }

    fn with_framing(self, sample: Sample<'_>) -> Self {
        Self { lines: self.lines || sample.messages.iter().all(|message| message.trim_end().contains('\n')), ..self }
    }

    /// A feed may mix two delimiters, each giving the same number of fields.
    fn add_second_delimiter(&mut self, sample: Sample<'_>) {
        let cuts = self.glance(sample);
        let misfits: Vec<&str> = cuts.iter().filter(|cut| cut.cells.len() < self.fields).map(|cut| cut.text).collect();
        let explains = |other: &&str| {
            let fitting = Cutter::new(other, self.quote, None)
                .map_or(0, |cutter| count(&misfits, |text| cutter.whole(text).cells.len() == self.fields));
            fitting > 1 && share(fitting, misfits.len()) > 0.5 && share(fitting, cuts.len()) > 0.05
        };
        self.delimiters.extend(["\t", ",", ";", "|", "\u{1}"].into_iter().find(explains).map(str::to_owned));
    }

    /// A quote counts if it encloses fields more often than it fails to, and an escape if it mends records.
    fn choose_quote(&mut self, sample: Sample<'_>) {
        let tally = |quote, escape| {
            let (mut quoted, mut needed, mut stray, mut broken, mut fitting) = (0, false, 0, 0, 0);
            let is_special = |text: &str| {
                text.contains(['\n', '\r'])
                    || text.contains(quote)
                    || self.delimiters.iter().any(|delimiter| text.contains(delimiter))
            };
            for cut in (Self { quote, escape, ..self.clone() }).cuts(sample) {
                quoted += usize::from(cut.cells.iter().any(|cell| cell.quoted));
                needed |= cut.cells.iter().any(|cell| cell.quoted && is_special(&cell.text));
                stray += usize::from(
                    cut.cells.iter().any(|cell| !cell.quoted && cell.text.contains(quote) && !looks_typed(&cell.text)),
                );
                broken += usize::from(cut.cells.is_empty());
                fitting += usize::from(cut.cells.len() == self.fields);
            }
            (quoted > broken + if needed { 0 } else { stray }, fitting)
        };
        let holds = |text: &str| sample.messages.iter().any(|message| message.contains(text));
        let escapes = [None, Some("\\")].into_iter().filter(|escape| escape.is_none_or(holds));
        let options = ["\"", "'", ""]
            .into_iter()
            .filter(|quote| holds(quote))
            .flat_map(|quote| escapes.clone().map(move |escape| (quote, escape)));
        let tallied: Vec<_> = options
            .map(|(quote, escape)| (tally(quote, escape), quote, escape))
            .filter(|((used, _), quote, _)| *used || quote.is_empty())
            .collect();
        let quote = tallied.first().map_or("", |(_, quote, _)| *quote);
        let best =
            tallied.iter().rev().filter(|(_, other, _)| *other == quote).max_by_key(|((_, fitting), ..)| *fitting);
        // Database exports that write null as \N escape every other backslash too.
        let only_escapes = |message: &&str| {
            message
                .replace("\\\\", "")
                .split('\\')
                .skip(1)
                .all(|after| after.starts_with(['N', 'n', 'r', 't', '\n', '\t']))
        };
        let is_export = self.delimiters == ["\t"] && holds("\t\\N") && sample.messages.iter().all(only_escapes);
        (self.quote, self.escape) = (quote, best.and_then(|(.., escape)| *escape).or(is_export.then_some("\\")));
    }
}

/// The number of fields, if a delimiter leaves no doubt about it.
pub fn strong_field_count(sample: Sample<'_>) -> usize {
    best_fit(sample, &candidates(sample))
        .filter(|fit| fit.agreement > 0.8 && fit.dialect.delimiters != [", "])
        .map_or(1, |fit| fit.dialect.fields)
}

fn weak_fit(sample: Sample<'_>) -> Option<Fit> {
    let lines: Vec<&str> = sample.messages.iter().flat_map(|message| message.lines()).take(GLANCE).collect();
    let one_time = |line: &&&str| looks_typed(line) && line.contains(':') && line.contains(['-', '/']);
    best_fit(sample, &WEAK.map(str::to_owned))
        .filter(|fit| fit.agreement > 0.8 && share(count(&lines, one_time), lines.len()) < 0.5)
}

fn best_fit(sample: Sample<'_>, delimiters: &[String]) -> Option<Fit> {
    let has_breaks = !sample.is_file && sample.messages.iter().any(|message| message.trim_end().contains(['\n', '\r']));
    let framings = [sample.is_file].into_iter().chain(has_breaks.then_some(true));
    let escapes = sample.messages.iter().any(|message| message.contains("\\\""));
    let quotings: Vec<_> =
        [("\"", None), ("'", None), ("", None)].into_iter().chain(escapes.then_some(("\"", Some("\\")))).collect();
    let dialects = framings.flat_map(|lines| {
        let dialect = move |delimiter: &String, &(quote, escape)| Dialect {
            delimiters: vec![delimiter.clone()],
            quote,
            escape,
            lines,
            fields: 0,
        };
        delimiters
            .iter()
            .flat_map(|delimiter| quotings.iter().map(move |quoting| dialect(delimiter, quoting)))
            .collect::<Vec<_>>()
    });
    dialects
        .filter_map(|dialect| fit(dialect, sample))
        .reduce(|best, next| if next.score > best.score { next } else { best })
}

fn fit(dialect: Dialect, sample: Sample<'_>) -> Option<Fit> {
    let cuts = dialect.glance(sample);
    // The comma in 08:30:00,123 is a decimal mark.
    let cuts_a_time = |pair: &[Cell]| match (pair[0].text.as_bytes(), pair[1].text.as_bytes()) {
        ([.., b':', _, _, b':', _, _], [a, b, c, b' ', ..]) => [a, b, c].into_iter().all(u8::is_ascii_digit),
        _ => false,
    };
    if dialect.delimiters[0] == ","
        && share(count(&cuts, |cut| cut.cells.windows(2).any(cuts_a_time)), cuts.len()) > 0.5
    {
        return None;
    }
    let mut counts = BTreeMap::new();
    cuts.iter().filter(|cut| cut.cells.len() > 1).for_each(|cut| *counts.entry(cut.cells.len()).or_insert(0) += 1);
    let (fields, usual) = counts.into_iter().rev().max_by_key(|(_, records)| *records)?;
    let (agreement, split) = (share(usual, cuts.len()), share(count(&cuts, |cut| cut.cells.len() > 1), cuts.len()));
    let cells = || cuts.iter().filter(|cut| cut.cells.len() == fields).flat_map(|cut| &cut.cells);
    let of_cells = |test: &dyn Fn(&str, bool) -> bool| {
        share(count(cells(), |cell| test(&cell.text, cell.quoted)), cells().count())
    };
    // The wrong delimiter leaves the right one, quotes and line breaks inside its fields.
    let typed = of_cells(&|text, _| looks_typed(text));
    let littered = of_cells(&|text, quoted| {
        !quoted && !looks_typed(text) && text.contains(|c: char| c.is_ascii_control() || ",;|\"".contains(c))
    });
    let delimiter = &dialect.delimiters[0];
    let rarity = match delimiter.as_str() {
        "," => 0.0,
        ";" | "|" => 0.02,
        control if control.contains(|c: char| c.is_ascii_control()) => 0.15,
        long if long.chars().count() > 1 => 0.1,
        _ => -0.1,
    };
    // Messages that are each one record have line breaks only now and then.
    let packed = if dialect.lines {
        0.0
    } else {
        share(count(&cuts, |cut| cut.text.contains('\n') && !cut.cells.iter().any(|cell| cell.quoted)), cuts.len())
    };
    let score = agreement + split + 0.6 * typed - 0.6 * littered - 0.5 * packed + rarity + 0.01 * fields.min(10) as f64;
    (split >= 0.3 && agreement >= 0.15 && (split > 0.45 || agreement > 0.9 * split)).then_some(Fit {
        dialect: Dialect { fields, ..dialect },
        agreement,
        score,
    })
}

/// Control characters, punctuation, and runs of them that always come together.
fn candidates(sample: Sample<'_>) -> Vec<String> {
    let lines: Vec<&str> = sample
        .messages
        .iter()
        .flat_map(|message| message.split(['\n', '\r']))
        .filter(|line| !is_blank(line))
        .take(GLANCE)
        .collect();
    let is_symbol =
        |c: char| c == 'þ' || !c.is_alphanumeric() && c != '"' && (c.is_ascii() || "¦§¶¬‡†•·¤␟".contains(c));
    let mut seen: HashMap<&str, usize> = HashMap::new();
    for run in lines.iter().flat_map(|line| line[..line.floor_char_boundary(4096)].split(|c| !is_symbol(c))) {
        let bounds: Vec<usize> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
        (2..=6)
            .flat_map(|length| bounds.windows(length))
            .for_each(|window| *seen.entry(&run[window[0]..window[window.len() - 1]]).or_default() += 1);
    }
    let plausible = |text: &str| match text.chars().collect::<Vec<_>>()[..] {
        [only] => !IN_VALUES.contains(only) && !WEAK.contains(&text),
        // Twice a usual delimiter is an empty field.
        [first, second] if first == second => {
            "|:~^@#$*;".contains(first) && first != ';' && always_together(text, &lines)
        }
        [first, .., last] => {
            let shaped = first == last || (first, last) == ('<', '>') || text.chars().all(|c| !IN_VALUES.contains(c));
            shaped
                && !text.trim().is_empty()
                && !text.contains(['[', ']', '{', '}'])
                && text != ": "
                && !is_repeat(text)
                && always_together(text, &lines)
        }
        [] => false,
    };
    let mut frequent: Vec<(&str, usize)> = seen.into_iter().filter(|(_, times)| 5 * times >= lines.len()).collect();
    frequent.sort_by_key(|(text, times)| (std::cmp::Reverse(times * text.len()), *text));
    frequent
        .into_iter()
        .take(10 * MOST_CANDIDATES)
        .map(|(text, _)| text)
        .filter(|text| plausible(text))
        .take(MOST_CANDIDATES)
        .map(str::to_owned)
        .collect()
}

/// `,,,` and `~|~~|~` are a shorter delimiter with empty fields.
fn is_repeat(text: &str) -> bool {
    text.char_indices()
        .skip(1)
        .any(|(at, _)| !"|~^".contains(&text[..at]) && text[..at].repeat(text.len() / at) == text)
}

/// Whether the run accounts for most uses of its commonest character but spaces.
fn always_together(run: &str, lines: &[&str]) -> bool {
    let (inside, all): (usize, usize) = lines.iter().fold((0, 0), |(inside, all), line| {
        (
            inside + line.matches(run).count() * run.trim().chars().count(),
            all + count(line.chars(), |c| *c != ' ' && run.contains(*c)),
        )
    });
    share(inside, all) > 0.6 || run == " - "
}
