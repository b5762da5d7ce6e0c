//! The type of JSON values.

use std::collections::HashMap;

use jiter::{Jiter, JiterError, Peek};

use super::{count, numbers, prevails, share};
use crate::config::{Type, same_name};

/// Deeper values are kept as text.
const MAX_DEPTH: usize = 12;
/// An object with more keys than this across the sample is a map, whose keys are data.
const MOST_FIELDS: usize = 64;

/// Numbers keep their spelling, which decides their type.
#[derive(Debug)]
pub enum Json {
    Null,
    Boolean,
    Number(String),
    Text(String),
    Array(Vec<Json>),
    Object(Vec<(String, Json)>),
    TooDeep,
}

impl Json {
    pub fn read(text: &str) -> Option<Self> {
        let mut json = Jiter::new(text.as_bytes());
        let value = json.peek().and_then(|next| value(&mut json, next, 0)).ok()?;
        json.finish().ok().map(|()| value)
    }

    pub fn members(&self) -> &[(String, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

fn value(json: &mut Jiter<'_>, next: Peek, depth: usize) -> Result<Json, JiterError> {
    Ok(match next {
        Peek::Array | Peek::Object if depth == MAX_DEPTH => json.known_skip(next).map(|()| Json::TooDeep)?,
        Peek::Array => {
            let (mut items, mut item) = (Vec::new(), json.known_array()?);
            while let Some(next) = item {
                items.push(value(json, next, depth + 1)?);
                item = json.array_step()?;
            }
            Json::Array(items)
        }
        Peek::Object => {
            let (mut members, mut key) = (Vec::new(), json.known_object()?.map(str::to_owned));
            while let Some(name) = key {
                members.push((name, json.peek().and_then(|next| value(json, next, depth + 1))?));
                key = json.next_key()?.map(str::to_owned);
            }
            Json::Object(members)
        }
        Peek::Null => json.known_null().map(|()| Json::Null)?,
        Peek::True | Peek::False => json.known_bool(next).map(|_| Json::Boolean)?,
        Peek::String => Json::Text(json.known_str()?.to_owned()),
        _ => Json::Number(String::from_utf8_lossy(json.known_number_bytes(next)?).into_owned()),
    })
}

/// The records that are JSON objects, if most are.
pub fn read_objects(records: &[&str]) -> Option<Vec<Json>> {
    let objects: Vec<Json> = records
        .iter()
        .filter(|record| record.trim_start().starts_with('{'))
        .filter_map(|record| Json::read(record))
        .collect();
    (share(count(&objects, |object| !object.members().is_empty()), records.len()) > 0.6).then_some(objects)
}

/// Each key's values, in the order in which the keys first came.
pub fn by_key<'a, V>(members: impl IntoIterator<Item = (&'a str, V)>) -> Vec<(&'a str, Vec<V>)> {
    let (mut keys, mut places) = (Vec::new(), HashMap::new());
    for (key, value) in members {
        let place = *places.entry(key).or_insert(keys.len());
        if place == keys.len() {
            keys.push((key, Vec::new()));
        }
        keys[place].1.push(value);
    }
    keys
}

pub fn members<'a>(objects: &[&'a Json]) -> Vec<(&'a str, Vec<&'a Json>)> {
    by_key(objects.iter().flat_map(|object| object.members()).map(|(key, value)| (key.as_str(), value)))
}

/// `None` if the values have no one type that would keep all of them.
pub fn type_of(values: &[&Json]) -> Option<Type> {
    let values: Vec<&Json> = values.iter().copied().filter(|value| !matches!(value, Json::Null)).collect();
    let most = |test: fn(&Json) -> bool| prevails(count(&values, |value| test(value)), values.len());
    if most(|value| matches!(value, Json::Array(_))) {
        let items: Vec<&Json> = values
            .iter()
            .flat_map(|value| if let Json::Array(items) = value { items.as_slice() } else { &[] })
            .collect();
        Some(Type::Array(type_of(&items).filter(|_| !items.is_empty())?.into()))
    } else if most(|value| matches!(value, Json::Object(_))) {
        object_type(&values)
    } else if most(|value| matches!(value, Json::Boolean)) {
        Some(Type::Boolean)
    } else if most(|value| matches!(value, Json::Number(_))) {
        // A string among them would be converted too, and lose its leading zeros.
        let numbers = values.iter().filter_map(|value| {
            if let Json::Number(text) | Json::Text(text) = value { Some(text.as_str()) } else { None }
        });
        let numbers: Vec<&str> = numbers
            .filter(|text| {
                text.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
                    && text.parse::<f64>().is_ok()
            })
            .collect();
        Some(numbers::of_plain(&numbers, false).kind)
    } else {
        values
            .iter()
            .all(|value| matches!(value, Json::Text(_) | Json::Number(_) | Json::Boolean))
            .then_some(Type::String)
    }
}

fn object_type(objects: &[&Json]) -> Option<Type> {
    let members = members(objects);
    let is_name = |(at, (key, _)): (usize, &(&str, _))| {
        !key.is_empty()
            && key.chars().all(|c| c.is_alphanumeric() || "_-.@$".contains(c))
            && !members[..at].iter().any(|(other, _)| same_name(other, key))
    };
    match members.len() {
        0 => None,
        ..=MOST_FIELDS if members.iter().enumerate().all(is_name) => members
            .iter()
            .map(|(key, values)| Some(((*key).to_owned(), type_of(values)?)))
            .collect::<Option<_>>()
            .map(Type::Struct),
        _ => Some(Type::Map(
            Type::String.into(),
            type_of(&members.into_iter().flat_map(|(_, values)| values).collect::<Vec<_>>())?.into(),
        )),
    }
}
