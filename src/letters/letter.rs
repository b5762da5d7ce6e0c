//! A dead letter: the record as it came, and headers that say why it is here.

use std::ops::Range;

use chrono::{DateTime, SecondsFormat, Utc};

use crate::parse::{Excerpt, Origin, Rejection};

const PREFIX: &str = "deltasift.";
/// Ours start with this one, so an original header that looks like ours stays the original's.
const FIRST: &[u8] = b"deltasift.pipeline";
const LARGE: &str = "deltasift.large";
/// Excerpts are marked even when they need no context.
const EXCERPT: &[u8] = b"true";

/// Kafka lets a header's name be any bytes, and its value be null.
pub type Header<'a> = (&'a [u8], Option<&'a [u8]>);

/// A Kafka record.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

impl Record<'_> {
    /// At least what it takes in a produce request.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len) + 5;
        128 + length(self.key)
            + length(self.value)
            + self.headers.iter().map(|(name, value)| length(Some(name)) + length(*value)).sum::<usize>()
    }
}

/// The source message, as it was first read.
#[derive(Debug, Clone)]
pub struct Provenance<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub headers: Vec<Header<'a>>,
}

impl Origin for Provenance<'_> {
    fn topic(&self) -> Option<&str> {
        Some(self.topic)
    }

    fn partition(&self) -> Option<i32> {
        Some(self.partition)
    }

    fn offset(&self) -> Option<i64> {
        Some(self.offset)
    }

    fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    fn key(&self) -> Option<&[u8]> {
        self.key
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(other, _)| *other == name.as_bytes())?.1
    }
}

#[derive(Debug, Clone)]
pub struct Letter<'a> {
    pub pipeline: &'a str,
    /// The id of the table that the record was meant for.
    pub table: Option<&'a str>,
    pub source: Provenance<'a>,
    pub line: u64,
    pub reason: &'a str,
    pub column: Option<&'a str>,
    pub message: &'a str,
    pub rejected_at: DateTime<Utc>,
    pub attempt: u32,
    pub raw: &'a [u8],
    pub excerpt: Option<Excerpt<'a>>,
    /// Where in `raw` the fault is.
    pub span: Option<Range<usize>>,
    /// This is only a pointer, and the letter is the object of this name under the table.
    pub large: Option<&'a str>,
}

impl<'a> Letter<'a> {
    pub fn new(
        pipeline: &'a str,
        table: &'a str,
        source: Provenance<'a>,
        rejection: &Rejection<'a>,
        attempt: u32,
    ) -> Self {
        let Rejection { reason, column, line, message, raw, excerpt, text, ref span } = *rejection;
        let span = span.clone().filter(|_| raw.starts_with(text));
        Self {
            pipeline,
            table: Some(table),
            source,
            line,
            reason: reason.name(),
            column,
            message,
            rejected_at: Utc::now(),
            attempt,
            raw,
            excerpt,
            span,
            large: None,
        }
    }

    /// The same notice with none of the original's bytes, for a letter that the broker will not take.
    pub fn pointer(self, object: &'a str) -> Self {
        let source = Provenance { key: None, headers: Vec::new(), ..self.source };
        Self { source, raw: b"", excerpt: None, span: None, large: Some(object), ..self }
    }

    /// Whether it was meant for a table with another id.
    pub fn is_stray_in(&self, table: &str) -> bool {
        self.table.is_some_and(|other| other != table)
    }

    pub fn is_pointer(message: &dyn Origin) -> bool {
        message.header(LARGE).is_some()
    }

    /// Lends the letter as a Kafka record.
    pub fn with_record<T>(&self, take: impl FnOnce(&Record<'_>) -> T) -> T {
        let Provenance { topic, partition, offset, timestamp, key, ref headers } = self.source;
        let [partition_text, offset_text, line, attempt, millis] = &mut [itoa::Buffer::new(); 5];
        let rejected_at = self.rejected_at.to_rfc3339_opts(SecondsFormat::Millis, true);
        let span = self.span.as_ref().map(|span| format!("{}-{}", span.start, span.end));
        let always = [
            ("deltasift.pipeline", self.pipeline),
            ("deltasift.topic", topic),
            ("deltasift.partition", partition_text.format(partition)),
            ("deltasift.offset", offset_text.format(offset)),
            ("deltasift.line", line.format(self.line)),
            ("deltasift.timestamp", timestamp.map_or("", |at| millis.format(at))),
            ("deltasift.reason", self.reason),
            ("deltasift.column", self.column.unwrap_or_default()),
            ("deltasift.message", self.message),
            ("deltasift.rejected_at", &rejected_at),
            ("deltasift.attempt", attempt.format(self.attempt)),
        ];
        let sometimes = [
            ("deltasift.table", self.table.map(str::as_bytes)),
            ("deltasift.span", span.as_deref().map(str::as_bytes)),
            ("deltasift.excerpt", self.excerpt.map(|_| EXCERPT)),
            ("deltasift.header", self.excerpt.and_then(|excerpt| excerpt.header)),
            ("deltasift.envelope", self.excerpt.and_then(|excerpt| excerpt.envelope)),
            (LARGE, self.large.map(str::as_bytes)),
        ];
        let ours = always
            .into_iter()
            .map(|(name, value)| (name, Some(value.as_bytes())))
            .chain(sometimes.into_iter().filter(|(_, value)| value.is_some()));
        let mut all = Vec::with_capacity(headers.len() + always.len() + sometimes.len());
        all.extend(headers.iter().copied().chain(ours.map(|(name, value)| (name.as_bytes(), value))));
        take(&Record { key, value: Some(self.raw), headers: all })
    }

    /// The letter in a record, unless deltasift did not write that.
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let (original, ours) = record.headers.split_at(record.headers.iter().rposition(|(name, _)| *name == FIRST)?);
        let bytes = |name: &str| {
            ours.iter().find(|(other, _)| other.strip_prefix(PREFIX.as_bytes()) == Some(name.as_bytes()))?.1
        };
        let text = |name| str::from_utf8(bytes(name)?).ok();
        let span =
            || text("span")?.split_once('-').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        Some(Self {
            pipeline: text("pipeline")?,
            table: text("table"),
            source: Provenance {
                topic: text("topic")?,
                partition: text("partition")?.parse().ok()?,
                offset: text("offset")?.parse().ok()?,
                timestamp: text("timestamp")?.parse().ok(),
                key: record.key,
                headers: original.to_vec(),
            },
            line: text("line")?.parse().ok()?,
            reason: text("reason")?,
            column: text("column").filter(|column| !column.is_empty()),
            message: text("message")?,
            rejected_at: text("rejected_at")?.parse().ok()?,
            attempt: text("attempt")?.parse().ok()?,
            raw: record.value.unwrap_or_default(),
            excerpt: bytes("excerpt").map(|_| Excerpt { header: bytes("header"), envelope: bytes("envelope") }),
            span: span(),
            large: text("large"),
        })
    }
}
