//! Fields that hold JSON, or lists and pairs with separators of their own.

use super::{
    count,
    draft::Guess,
    json::{self, Json},
    prevails,
    scalars::{self, Setting, if_prevailing},
    share,
};
use crate::{
    config::Type,
    parse::survey::{Cut, Cutter},
};

/// The likeliest outer ones first.
const SEPARATORS: [&str; 10] = ["\u{2}", "\u{1e}", "\u{1f}", "\u{3}", "|", ";", "~", "^", ",", "&"];
const ASSIGNS: [&str; 3] = ["\u{3}", "=", ":"];

pub fn guess(values: &[&str], setting: Setting<'_>) -> Option<Guess> {
    if setting.inner {
        return None;
    }
    let (kind, separators) = match as_json(values) {
        Some(guess) => return Some(guess),
        None if share(
            count(values, |value| value.starts_with(['[', '{', '(']) || value.contains("://")),
            values.len(),
        ) > 0.2 =>
        {
            return None;
        }
        None => split(values, setting.outer)?,
    };
    Some(Guess::new(kind).key("split", separators))
}

fn as_json(values: &[&str]) -> Option<Guess> {
    let read = |value: &str| Json::read(Some(value).filter(|value| value.starts_with(['[', '{']))?);
    let guess = if_prevailing(Guess::new(Type::String).key("json", true), values, |value| read(value).is_some())?;
    let documents: Vec<Json> = values.iter().filter_map(|value| read(value)).collect();
    Some(match json::type_of(&documents.iter().collect::<Vec<_>>()) {
        Some(kind) => Guess { kind, ..guess },
        None => guess.note("JSON of no one shape, kept as text"),
    })
}

fn split(values: &[&str], outer: &[&str]) -> Option<(Type, Vec<&'static str>)> {
    let usable = SEPARATORS.into_iter().filter(|separator| !outer.contains(separator));
    let mut frequent = usable
        .filter(|separator| share(count(values, |value| value.contains(separator)), values.len()) >= 0.2)
        .collect::<Vec<_>>();
    // In a list of structs the inner separator is in every value, and the outer only in the longer ones.
    frequent.sort_by_key(|separator| count(values, |value| value.contains(separator)));
    frequent.into_iter().find_map(|separator| {
        let (cutter, outer) = (Cutter::new(separator, "\"", None)?, [outer, &[separator]].concat());
        let (kind, inner) = as_map(values, &cutter, &outer).or_else(|| as_list(values, separator, &cutter, &outer))?;
        Some((kind, [separator].into_iter().chain(inner).collect()))
    })
}

fn as_map(values: &[&str], cutter: &Cutter, outer: &[&str]) -> Option<(Type, Option<&'static str>)> {
    ASSIGNS.into_iter().filter(|assign| !outer.contains(assign)).find_map(|assign| {
        let is_key = |key: &str| {
            assign == "\u{3}"
                || key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
        };
        let is_map = |(pairs, strays): &(Vec<(String, _)>, usize)| {
            *strays == 0
                && pairs.iter().all(|(key, _)| is_key(key))
                && json::by_key(pairs.iter().map(|(key, _)| (key.as_str(), ()))).len() == pairs.len()
        };
        let maps = count(values.iter().filter_map(|value| cutter.pairs(value, assign)), is_map);
        // A key that the sample lacks may bring any text, so the values stay strings.
        prevails(maps, values.len()).then(|| (Type::Map(Type::String.into(), Type::String.into()), Some(assign)))
    })
}

fn as_list(values: &[&str], separator: &str, cutter: &Cutter, outer: &[&str]) -> Option<(Type, Option<&'static str>)> {
    // Punctuation with a space after it is prose.
    let prose =
        count(values, |value| value.contains(&format!("{separator} ")) || separator == "," && value.contains(' '));
    let cuts: Vec<Cut<'_>> = values.iter().map(|value| cutter.whole(value)).collect();
    if share(prose, values.len()) > 0.05 || separator == "&" || cuts.iter().any(|cut| cut.cells.is_empty()) {
        return None;
    }
    let items: Vec<&str> = cuts.iter().flat_map(|cut| &cut.cells).map(|cell| cell.text.as_str()).collect();
    let mut inner =
        SEPARATORS.into_iter().chain([":"]).filter(|inner| !outer.contains(inner) && items[0].contains(inner));
    let element = scalar(&items, outer);
    if let Some((fields, inner)) =
        inner.find_map(|inner| Some((as_struct(&items, inner, outer)?, inner))).filter(|_| element == Type::String)
    {
        return Some((Type::Array(Type::Struct(fields).into()), Some(inner)));
    }
    let mixed =
        as_struct(values, separator, outer).filter(|fields| fields.iter().any(|(_, kind)| *kind != fields[0].1));
    Some((mixed.map_or_else(|| Type::Array(element.into()), Type::Struct), None))
}

/// The fields of values that nearly all have the same number of parts.
fn as_struct(values: &[&str], separator: &str, outer: &[&str]) -> Option<Vec<(String, Type)>> {
    let cutter = Cutter::new(separator, "\"", None)?;
    let mut cuts: Vec<Cut<'_>> =
        values.iter().filter(|value| !value.is_empty()).map(|value| cutter.whole(value)).collect();
    cuts.sort_by_key(|cut| cut.cells.len());
    let (all, parts) = (cuts.len(), cuts.get(cuts.len() / 2)?.cells.len());
    cuts.retain(|cut| cut.cells.len() == parts);
    let field = |at: usize| {
        (
            format!("part_{}", at + 1),
            scalar(&cuts.iter().map(|cut| cut.cells[at].text.as_str()).collect::<Vec<_>>(), outer),
        )
    };
    (parts > 1 && prevails(cuts.len(), all)).then(|| (0..parts).map(field).collect())
}

fn scalar(texts: &[&str], outer: &[&str]) -> Type {
    // One outlier rejects a whole list, so here every element must fit.
    let guess = scalars::guess(texts, Setting { outer, inner: true });
    if guess.has_outliers || !guess.nulls.is_empty() { Type::String } else { guess.kind }
}
