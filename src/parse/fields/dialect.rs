//! Quotes and escapes: what they are, and how they are undone.

use super::Needle;
use crate::{
    config::{ParseSpec, Problem},
    parse::keys::one_character,
};

#[derive(Debug, Clone)]
pub struct Dialect {
    quote: Option<(char, Needle)>,
    escape: Option<(char, Needle)>,
}

impl Dialect {
    pub fn compile(spec: &ParseSpec) -> Result<Self, Problem> {
        let symbol = |key, text: &str| match text {
            "" => Ok(None),
            "\n" | "\r" => Err(Problem::at(key, format!("`{key}` cannot be a line break"))),
            text => Ok(Some((one_character(key, text)?, Needle::literal(key, text)?))),
        };
        let quote = spec.quote.as_deref().unwrap_or("\"");
        // A quote that escapes itself is the doubling that is always understood.
        let escape = spec.escape.as_deref().filter(|escape| *escape != quote).unwrap_or("");
        Ok(Self { quote: symbol("quote", quote)?, escape: symbol("escape", escape)? })
    }

    pub fn quote(&self) -> Option<&Needle> {
        self.quote.as_ref().map(|(_, needle)| needle)
    }

    pub fn escape(&self) -> Option<&Needle> {
        self.escape.as_ref().map(|(_, needle)| needle)
    }

    /// A separator, which must not be mistaken for a quote or an escape.
    pub fn separator(&self, key: &str, text: &str) -> Result<Needle, Problem> {
        for (name, symbol) in [("quote", &self.quote), ("escape", &self.escape)] {
            if symbol.as_ref().is_some_and(|(symbol, _)| text.starts_with(*symbol)) {
                return Err(Problem::at(key, format!("{text:?} starts with the `{name}` character")));
            }
        }
        Needle::literal(key, text)
    }

    /// Whether an escape in `raw` stands before a quote or one of the separators.
    pub fn escapes_any(&self, raw: &str, separators: &[Needle]) -> bool {
        let afters = self
            .escape
            .iter()
            .flat_map(|(escape, _)| raw.match_indices(*escape))
            .map(|(at, escape)| &raw.as_bytes()[at + escape.len()..]);
        afters
            .into_iter()
            .any(|after| separators.iter().chain(self.quote()).any(|needle| needle.starts(after).is_some()))
    }

    /// Writes `raw` with doubled quotes made single, and escapes resolved unless a later stage is to do that.
    pub fn resolve<'o>(&self, raw: &str, quoted: bool, keep_escapes: bool, out: &'o mut String) -> &'o str {
        let quote = self.quote.as_ref().filter(|_| quoted).map(|(quote, _)| *quote);
        let escape = self.escape.as_ref().map(|(escape, _)| *escape);
        out.clear();
        let mut rest = raw;
        while let Some(at) = rest.find(|c| Some(c) == quote || Some(c) == escape) {
            out.push_str(&rest[..at]);
            let mut characters = rest[at..].chars();
            match (characters.next(), characters.next()) {
                (symbol, None) => out.extend(symbol),
                (symbol, _) if symbol == quote => out.extend(quote),
                (symbol, next) if keep_escapes => out.extend(symbol.into_iter().chain(next)),
                (_, Some('n')) => out.push('\n'),
                (_, Some('r')) => out.push('\r'),
                (_, Some('t')) => out.push('\t'),
                (_, Some('0')) => out.push('\0'),
                (symbol, Some(next)) if next.is_ascii_alphanumeric() => out.extend(symbol.into_iter().chain([next])),
                (_, Some(next)) => out.push(next),
            }
            rest = characters.as_str();
        }
        out.push_str(rest);
        out
    }
}
