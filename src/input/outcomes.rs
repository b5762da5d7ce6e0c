//! Runs the parser over an input, and hands on each record's outcome in order, with its rows.

use std::{mem, ops::Range, path::PathBuf};

use arrow::array::RecordBatch;
use chrono::Utc;

use super::{Framing, Part, Sampled, Unreadable, read_file};
use crate::{
    config::ParseSpec,
    parse::{Parser, Reason, Rejection, Sink, Skip, Tally, Unsent},
};

const HELD_OUTCOMES: usize = 16_384;
const HELD_BYTES: usize = 4 << 20;

pub enum Input {
    Files { paths: Vec<PathBuf>, whole: bool },
    Topic(Vec<Sampled>),
}

/// A file or a sampled message by its index, and a line in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub source: usize,
    pub line: u64,
}

pub enum Outcome {
    Rows(Range<usize>),
    Skipped(Skip),
    Rejected(Box<Rejected>),
}

#[derive(Clone)]
pub struct Rejected {
    pub reason: Reason,
    pub column: Option<String>,
    pub message: String,
    pub raw: Vec<u8>,
    pub text: Vec<u8>,
    pub span: Option<Range<usize>>,
}

pub struct Outcomes {
    pub list: Vec<(Place, Outcome)>,
    pub rows: RecordBatch,
}

impl Input {
    /// For people.
    pub fn describe(&self, place: Place) -> String {
        match self {
            Self::Files { paths, .. } if paths.len() == 1 => format!("line {}", place.line),
            Self::Files { paths, .. } => format!("{}, line {}", paths[place.source].display(), place.line),
            Self::Topic(messages) => {
                let Sampled { partition, offset, .. } = &messages[place.source];
                format!(
                    "{partition} offset {offset}{}",
                    if place.line > 1 { format!(", line {}", place.line) } else { String::new() }
                )
            }
        }
    }
}

/// Parses until the input ends or `take` returns false.
pub fn parse(
    spec: &ParseSpec,
    mut parser: Parser,
    input: &Input,
    take: impl FnMut(Outcomes) -> bool,
) -> Result<Tally, Unreadable> {
    let no_rows = RecordBatch::new_empty(parser.schema());
    let mut sink =
        Collector { take, wanted: true, source: 0, lines_before: 0, list: Vec::new(), rows: 0, bytes: 0, no_rows };
    match input {
        Input::Topic(messages) => {
            for (source, message) in messages.iter().enumerate() {
                sink.source = source;
                parser.parse(message.value.as_deref(), &message.origin(), &mut sink);
                sink.relieve(&mut parser);
            }
        }
        Input::Files { paths, whole } => {
            let (framing, now) = (Framing::of(spec, &parser, *whole), Unsent(Utc::now().timestamp_millis()));
            for (source, path) in paths.iter().enumerate() {
                let mut progress = parser.begin_pieces().unwrap_or_default();
                (sink.source, sink.lines_before) = (source, 0);
                read_file(path, framing, |part| {
                    let used = match part {
                        Part::Piece { bytes, last } => parser.parse_piece(&mut progress, bytes, last, &now, &mut sink),
                        Part::Message(bytes, line) => {
                            sink.lines_before = line - 1;
                            parser.parse(Some(bytes), &now, &mut sink);
                            Some(bytes.len())
                        }
                    };
                    sink.relieve(&mut parser);
                    used.filter(|_| sink.wanted)
                })?;
            }
        }
    }
    sink.flush(&mut parser);
    Ok(parser.take_tally())
}

struct Collector<F> {
    take: F,
    wanted: bool,
    source: usize,
    lines_before: u64,
    /// Outcomes that wait for their rows, with the count of those rows and the size of the rejections.
    list: Vec<(Place, Outcome)>,
    rows: usize,
    bytes: usize,
    no_rows: RecordBatch,
}

impl<F: FnMut(Outcomes) -> bool> Collector<F> {
    fn push(&mut self, line: u64, outcome: Outcome) {
        self.list.push((Place { source: self.source, line: self.lines_before + line }, outcome));
        if self.rows == 0 && self.is_heavy() {
            self.rows(self.no_rows.clone());
        }
    }

    fn is_heavy(&self) -> bool {
        self.list.len() >= HELD_OUTCOMES || self.bytes >= HELD_BYTES
    }

    fn relieve(&mut self, parser: &mut Parser) {
        if self.is_heavy() {
            self.flush(parser);
        }
    }

    fn flush(&mut self, parser: &mut Parser) {
        self.rows(parser.take_rows().unwrap_or_else(|| self.no_rows.clone()));
    }
}

impl<F: FnMut(Outcomes) -> bool> Sink for Collector<F> {
    fn accepted(&mut self, line: u64, rows: usize) {
        self.rows += rows;
        self.push(line, Outcome::Rows(self.rows - rows..self.rows));
    }

    fn skipped(&mut self, line: u64, why: Skip) {
        self.push(line, Outcome::Skipped(why));
    }

    fn rejected(&mut self, rejection: &Rejection<'_>) {
        let Rejection { reason, column, line, message, raw, text, ref span, .. } = *rejection;
        self.bytes += raw.len() + text.len();
        let rejected = Rejected {
            reason,
            column: column.map(Into::into),
            message: message.into(),
            raw: raw.into(),
            text: text.into(),
            span: span.clone(),
        };
        self.push(line, Outcome::Rejected(rejected.into()));
    }

    fn rows(&mut self, rows: RecordBatch) {
        (self.rows, self.bytes) = (0, 0);
        let list = mem::take(&mut self.list);
        self.wanted = self.wanted && (self.take)(Outcomes { list, rows });
    }
}
