//! Records whose fields have names: JSON objects, which may be a log shipper's envelopes, and key=value pairs.

use super::{
    Sample, count, dialect,
    draft::{Draft, Guess, toml},
    infer,
    json::{self, Json},
    prevails,
    scalars::{self, Setting},
    share, times,
};
use crate::{config::Type, parse::survey::Cutter};

/// Where shippers put the line that they carry.
const BODIES: [&str; 10] =
    ["message", "log", "event.original", "line", "msg", "body", "_raw", "raw", "payload", "text"];
const SHIPPER_KEYS: [&str; 9] =
    ["@timestamp", "@metadata", "agent", "host", "hostname", "stream", "kubernetes", "container_id", "source"];
const PAIR_DELIMITERS: [&str; 7] = ["\u{1}", "\t", "|", ";", "&", ",", " "];
const MOST_COLUMNS: usize = 1000;
const OFFERED_MEMBERS: usize = 8;

pub fn from_json(objects: &[Json]) -> Draft {
    let objects: Vec<&Json> = objects.iter().collect();
    if let Some(draft) = from_envelopes(&objects) {
        return draft;
    }
    let mut draft = Draft::default();
    draft.set("format", "json", "records are JSON objects");
    for (key, values) in json::members(&objects).into_iter().take(MOST_COLUMNS) {
        let texts: Vec<&str> = values.iter().filter_map(|value| value.text()).filter(|text| !text.is_empty()).collect();
        let guess = match json::type_of(&values) {
            Some(Type::String) if texts.len() == count(&values, |value| !matches!(value, Json::Null)) => {
                times::guess(&texts, Setting::default()).unwrap_or_else(|| Guess::new(Type::String))
            }
            Some(kind) => Guess::new(kind),
            None => Guess::text("JSON of no one shape, kept as text").key("json", true),
        };
        draft.add_column(Some(key), guess);
    }
    draft
}

fn from_envelopes(objects: &[&Json]) -> Option<Draft> {
    let mut strings = Vec::new();
    collect_strings(objects, "", &mut strings);
    strings.retain(|(_, texts)| prevails(texts.len().min(objects.len()), objects.len()));
    strings.sort_by_key(|(path, _)| BODIES.iter().position(|body| body == path).unwrap_or(BODIES.len()));
    // Unwrapping drops the other members, so without a shipper's marks it takes a usual name and a clear record.
    let members = json::members(objects);
    let shipped = members.len() == 1 || members.iter().any(|(key, _)| SHIPPER_KEYS.contains(key));
    let (path, bodies) = strings.iter().find(|(path, texts)| {
        let (known, lines) =
            (BODIES.contains(&path.as_str()), texts.iter().flat_map(|text| text.lines()).collect::<Vec<_>>());
        let fields = dialect::strong_field_count(Sample { messages: texts, is_file: false });
        let structured = || from_pairs(&lines).is_some() || json::read_objects(&lines).is_some();
        if shipped { fields > if known { 1 } else { 2 } || known && structured() } else { known && fields > 2 }
    })?;
    let mut draft = infer(Sample { messages: bodies, is_file: false }).filter(|inner| !inner.has("unwrap"))?;
    draft.set("unwrap", path.as_str(), "messages are JSON, and the record is this string in them");
    let others: Vec<&str> =
        members.iter().map(|(key, _)| *key).filter(|key| key != path).take(OFFERED_MEMBERS).collect();
    if let Some(example) =
        strings.iter().map(|(other, _)| other.as_str()).find(|other| other != path).or(others.first().copied())
    {
        draft.remark(format!(
            "The envelope also has {}. None is stored without a column such as from = {}",
            others.join(", "),
            toml(&format!("envelope.{example}").into())
        ));
    }
    Some(draft)
}

fn collect_strings<'a>(objects: &[&'a Json], prefix: &str, found: &mut Vec<(String, Vec<&'a str>)>) {
    for (key, values) in json::members(objects) {
        found.push((format!("{prefix}{key}"), values.iter().filter_map(|value| value.text()).collect()));
        collect_strings(&values, &format!("{prefix}{key}."), found);
    }
}

pub fn from_pairs(records: &[&str]) -> Option<Draft> {
    let is_key = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    let read = |delimiter: &str, records: &[&str]| {
        let cutter = Cutter::new(delimiter, "\"", None)?;
        let all = records.iter().filter_map(|record| cutter.pairs(record, "="));
        Some(
            all.filter(|(pairs, strays)| pairs.len() > 1 && *strays == 0 && pairs.iter().all(|(key, _)| is_key(key)))
                .map(|(pairs, _)| pairs)
                .collect::<Vec<_>>(),
        )
    };
    let glance = &records[..records.len().min(500)];
    let pair_count = |delimiter: &str| {
        read(delimiter, glance).filter(|found| share(found.len(), glance.len()) > 0.7).map(|found| found.concat().len())
    };
    let (_, delimiter) = PAIR_DELIMITERS
        .into_iter()
        .rev()
        .filter_map(|delimiter| Some((pair_count(delimiter)?, delimiter)))
        .max_by_key(|(pairs, _)| *pairs)?;
    let (found, mut draft) = (read(delimiter, records)?, Draft::default());
    draft.set("format", "key_value", format!("{} of {} records are pairs", found.len(), records.len()));
    draft.set("delimiter", delimiter, "");
    for (key, texts) in json::by_key(found.iter().flatten().map(|(key, cell)| (key.as_str(), cell.text.as_str())))
        .into_iter()
        .take(MOST_COLUMNS)
    {
        let repeats = found.iter().any(|pairs| count(pairs, |(other, _)| other == key) > 1);
        let guess = match repeats {
            true => Guess::new(Type::Array(Type::String.into())).note("the key repeats"),
            false => scalars::guess(&texts, Setting { outer: &[delimiter], inner: false }),
        };
        draft.add_column(Some(key), guess);
    }
    Some(draft)
}
