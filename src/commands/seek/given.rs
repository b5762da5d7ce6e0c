//! Offsets that the user gives: as a list, as Spark's JSON, or in a Spark checkpoint.

use std::{collections::BTreeMap, fs, path::Path};

use crate::kafka::{Offsets, Partition};

const FORMS: &str = "expected TOPIC/PARTITION=OFFSET,... or {\"TOPIC\":{\"PARTITION\":OFFSET}}, a file with either, \
    or a Spark checkpoint's folder";

pub fn read(argument: &str) -> Result<Offsets, String> {
    let path = Path::new(argument);
    if path.is_dir() {
        checkpoint(path)
    } else if path.is_file() {
        file(path)
    } else {
        parse(argument)
    }
}

fn file(path: &Path) -> Result<Offsets, String> {
    parse(&fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

/// Spark writes `offsets/N` before it runs batch N, and `commits/N` after.
fn checkpoint(folder: &Path) -> Result<Offsets, String> {
    let latest = |name| {
        fs::read_dir(folder.join(name))
            .ok()?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u64>().ok())
            .max()
    };
    match (latest("offsets"), latest("commits")) {
        (Some(planned), Some(done)) if planned == done => file(&folder.join(format!("offsets/{done}"))),
        (Some(planned), _) => Err(format!(
            "Spark began batch {planned} and did not finish it, so its rows may or may not be in the table; let the \
             job finish it, or give the offsets/N file of the last batch that the table holds"
        )),
        (None, _) => Err("this folder is not a Spark checkpoint: it has no offsets/".into()),
    }
}

fn parse(text: &str) -> Result<Offsets, String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let offsets = match text.lines().collect::<Vec<_>>().as_slice() {
        // A version, the batch's settings, and a line for each source.
        ["v1", _, sources @ ..] => sources
            .iter()
            .map(|source| json(source))
            .collect::<Option<Vec<_>>>()
            .map(|all| all.into_iter().flatten().collect()),
        _ if text.starts_with('{') => json(text),
        _ => text.split([',', '\n']).map(entry).collect(),
    };
    offsets.filter(|offsets: &Offsets| !offsets.is_empty()).ok_or_else(|| FORMS.into())
}

fn json(text: &str) -> Option<Offsets> {
    let topics: BTreeMap<String, BTreeMap<i32, i64>> = serde_json::from_str(text).ok()?;
    Some(
        topics
            .iter()
            .flat_map(|(topic, offsets)| offsets.iter().map(|(index, offset)| (Partition::new(topic, *index), *offset)))
            .collect(),
    )
}

fn entry(text: &str) -> Option<(Partition, i64)> {
    let (partition, offset) = text.trim().split_once('=')?;
    let (topic, index) = partition.rsplit_once(['/', ':'])?;
    Some((Partition::new(topic, index.parse().ok()?), offset.parse().ok()?))
}
