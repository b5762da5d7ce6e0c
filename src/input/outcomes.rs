//! What became of each record of an input, in order and with its rows.

use std::{mem, ops::Range, path::PathBuf};

use arrow::array::RecordBatch;
use crossbeam_channel::Sender;

use super::Sampled;
use crate::parse::{Parser, Reason, Rejection, Sink, Skip};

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

/// A parser's sink that sends on what it is told, a bounded amount at a time.
pub struct Collector {
    out: Sender<Outcomes>,
    /// False once the receiver has gone.
    pub is_heard: bool,
    /// Where the message in hand starts.
    pub start: Place,
    /// Outcomes that wait for their rows, with the count of those rows and the size of the rejections.
    list: Vec<(Place, Outcome)>,
    rows: usize,
    bytes: usize,
    no_rows: RecordBatch,
}

impl Collector {
    pub fn new(parser: &Parser, out: Sender<Outcomes>) -> Self {
        let (start, no_rows) = (Place { source: 0, line: 1 }, RecordBatch::new_empty(parser.schema()));
        Self { out, is_heard: true, start, list: Vec::new(), rows: 0, bytes: 0, no_rows }
    }

    fn push(&mut self, line: u64, outcome: Outcome) {
        self.list.push((Place { line: self.start.line + line - 1, ..self.start }, outcome));
        if self.rows == 0 && self.is_heavy() {
            self.rows(self.no_rows.clone());
        }
    }

    fn is_heavy(&self) -> bool {
        self.list.len() >= HELD_OUTCOMES || self.bytes >= HELD_BYTES
    }

    pub fn relieve(&mut self, parser: &mut Parser) {
        if self.is_heavy() {
            self.flush(parser);
        }
    }

    pub fn flush(&mut self, parser: &mut Parser) {
        self.rows(parser.take_rows().unwrap_or_else(|| self.no_rows.clone()));
    }
}

impl Sink for Collector {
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
        self.is_heard = self.out.send(Outcomes { list, rows }).is_ok();
    }
}
