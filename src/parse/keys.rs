//! Checks that many keys of `[parse]` share.

use crate::config::Problem;

/// Compiles a user's regex between two fixed parts. It is tried alone first, so that errors show only their text.
pub fn regex<R>(
    key: &str,
    [before, pattern, after]: [&str; 3],
    compile: fn(&str) -> Result<R, regex::Error>,
) -> Result<R, Problem> {
    // Under `(?x)` the pattern may end in a comment, which only a line break closes.
    let wrapped = |gap| compile(&format!("{before}{pattern}{gap}{after}"));
    compile(pattern)
        .and_then(|_| wrapped("").or_else(|_| wrapped("\n")))
        .map_err(|error| Problem::at(key, "this regex is not valid").help(error.to_string()))
}

/// The one character that a key must hold.
pub fn one_character(key: &str, text: &str) -> Result<char, Problem> {
    text.parse().map_err(|_| Problem::at(key, format!("expected one character, found {text:?}")))
}

/// Refuses the first rule that is broken: its key, whether it is, and what to say.
pub fn refuse<'a>(rules: impl IntoIterator<Item = (&'a str, bool, &'a str)>) -> Result<(), Problem> {
    match rules.into_iter().find(|(_, broken, _)| *broken) {
        Some((key, _, why)) => Err(Problem::at(key, format!("`{key}` {why}"))),
        None => Ok(()),
    }
}
