//! A sample in, a pipeline file out. It does no I/O.
//!
//! Where the sample allows two readings, the draft keeps the text as it is and offers both in a comment.

mod dialect;
mod draft;
mod greedy;
mod header;
mod json;
mod keyed;
mod nested;
mod numbers;
mod positional;
mod scalars;
mod times;

pub use draft::{Draft, Target};

use crate::parse::is_blank;

/// The text of a file, or of a topic's messages.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub messages: &'a [&'a str],
    /// The one message is a file, whose lines will be the messages.
    pub is_file: bool,
}

/// `None` if the sample has no records.
pub fn infer(sample: Sample<'_>) -> Option<Draft> {
    let records = sample.records();
    let records: Vec<&str> = records.into_iter().filter(|record| !is_blank(record)).collect();
    if records.is_empty() {
        return None;
    }
    let mut draft = match json::read_objects(&records) {
        Some(objects) => keyed::from_json(&objects),
        None => keyed::from_pairs(&records).unwrap_or_else(|| positional::draft(sample)),
    };
    if draft.is_keyed() && sample.is_packed(&records) {
        draft.set("records", "lines", "messages hold many lines");
    }
    Some(draft)
}

impl<'a> Sample<'a> {
    /// Lines, unless each message is one JSON object, which may be spread over several.
    fn records(self) -> Vec<&'a str> {
        match !self.is_file && json::read_objects(self.messages).is_some() {
            true => self.messages.to_vec(),
            false => self.messages.iter().flat_map(|message| message.split(['\n', '\r'])).collect(),
        }
    }

    fn is_packed(self, records: &[&str]) -> bool {
        !self.is_file && records.len() > self.messages.len()
    }
}

/// Whether `fitting` of `all` is enough to call the others outliers: one in twenty, or a single one in eight or more.
fn prevails(fitting: usize, all: usize) -> bool {
    fitting > 0 && (20 * (all - fitting) <= all || all - fitting == 1 && all >= 8)
}

fn share(part: usize, all: usize) -> f64 {
    part as f64 / all.max(1) as f64
}

fn count<T>(items: impl IntoIterator<Item = T>, test: impl FnMut(&T) -> bool) -> usize {
    items.into_iter().filter(test).count()
}
