//! The type of a column of texts.

use super::{
    count,
    draft::{Guess, example},
    nested, numbers, prevails, times,
};
use crate::{config::Type, parse::trim_value};

/// These are null even among strings.
pub const SURE_NULLS: [&str; 7] = ["NULL", "null", "\\N", "N/A", "n/a", "(null)", "#N/A"];
/// These are null only where the other values have a type: NA is also Namibia.
const LIKELY_NULLS: [&str; 14] = [
    "NA",
    "na",
    "Null",
    "None",
    "none",
    "nil",
    "NaN",
    "nan",
    "-",
    "--",
    "?",
    "0000-00-00",
    "0000-00-00 00:00:00",
    "0000-00-00T00:00:00",
];
const TRUTHS: [[&str; 2]; 4] = [["true", "false"], ["yes", "no"], ["t", "f"], ["y", "n"]];

/// What the whole feed says about its values.
#[derive(Clone, Copy, Default)]
pub struct Setting<'a> {
    /// The separators outside this value.
    pub outer: &'a [&'a str],
    /// The value is part of a nested one, where keys such as `time_format` would act on all its neighbours.
    pub inner: bool,
}

pub fn is_null(text: &str) -> bool {
    let text = trim_value(text);
    text.is_empty() || SURE_NULLS.contains(&text) || LIKELY_NULLS.contains(&text)
}

pub fn guess(texts: &[&str], setting: Setting<'_>) -> Guess {
    let values: Vec<&str> = texts.iter().map(|text| trim_value(text)).filter(|text| !is_null(text)).collect();
    let typed =
        || booleans(&values).or_else(|| numbers::guess(&values, setting)).or_else(|| times::guess(&values, setting));
    let mut guess = match values.is_empty() {
        true => Guess::text("no values in the sample"),
        false => typed().or_else(|| nested::guess(&values, setting)).unwrap_or_else(|| Guess::new(Type::String)),
    };
    let likely = LIKELY_NULLS.iter().filter(|_| guess.kind != Type::String && !setting.inner);
    guess.nulls = SURE_NULLS
        .iter()
        .chain(likely)
        .filter(|null| texts.iter().any(|text| trim_value(text) == **null))
        .map(|null| (*null).to_owned())
        .collect();
    // Inside a nested value they could not be named without changing its strings.
    if setting.inner && texts.iter().any(|text| LIKELY_NULLS.contains(&trim_value(text))) {
        Guess::new(Type::String)
    } else {
        guess
    }
}

/// The guess, if nearly all values fit it, with a note on those that do not.
pub fn if_prevailing(guess: Guess, values: &[&str], mut fits: impl FnMut(&str) -> bool) -> Option<Guess> {
    let mut outliers = Vec::new();
    for value in values.iter().filter(|value| !fits(value)) {
        outliers.push(value);
        if !prevails(values.len() - outliers.len(), values.len()) {
            return None;
        }
    }
    Some(match outliers.first() {
        Some(first) => Guess { has_outliers: true, ..guess }.note(format!(
            "{} of {} will be rejected, such as {}",
            outliers.len(),
            values.len(),
            example(first)
        )),
        None => guess,
    })
}

/// Never 0 and 1, which may be counts, and single letters only if both occur.
fn booleans(values: &[&str]) -> Option<Guess> {
    let occurs = |word: &&str| values.iter().any(|value| value.eq_ignore_ascii_case(word));
    let words: Vec<&str> = TRUTHS
        .into_iter()
        .filter(|pair| pair[0] == "true" || count(pair.iter().copied(), occurs) == 2)
        .flatten()
        .collect();
    if_prevailing(Guess::new(Type::Boolean), values, |value| words.iter().any(|word| value.eq_ignore_ascii_case(word)))
}

/// A rough test of one value, for choosing among ways to split a record.
pub fn looks_typed(text: &str) -> bool {
    let text = trim_value(text);
    let digits = count(text.bytes(), u8::is_ascii_digit);
    let commas = count(text.bytes(), |byte| *byte == b',');
    let numeric =
        digits > 0 && commas <= 1 && text.bytes().all(|byte| byte.is_ascii_digit() || b".,-+/: TZ$".contains(&byte));
    numeric
        || ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word))
        || matches!(text.as_bytes(), [b'[', .., b']'] | [b'{', .., b'}'])
}
