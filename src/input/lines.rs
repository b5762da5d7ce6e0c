//! The lines of a stream of any size, in its own encoding.

use std::io::{self, Read};

use crate::parse::Charset;

const READ_BYTES: u64 = 256 << 10;

pub struct Lines<R> {
    reader: R,
    charset: Charset,
    /// Whether a CR by itself ends a line.
    lone_cr: bool,
    /// A longer line is cut to about this, which is enough for the parser to refuse it.
    longest: usize,
    buffer: Vec<u8>,
    start: usize,
    exhausted: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R, charset: Charset, lone_cr: bool, longest: usize) -> Self {
        Self { reader, charset, lone_cr, longest, buffer: Vec::new(), start: 0, exhausted: false }
    }

    /// The next line with its break, and its length without.
    pub fn next(&mut self) -> io::Result<Option<(&[u8], usize)>> {
        let (unit, mut from) = (self.charset.unit(), self.start);
        let (text_end, end) = loop {
            let length = self.buffer.len();
            match self.charset.next_break(&self.buffer, from) {
                Some((found, b'\n')) => break (found.start, found.end),
                Some((found, _)) if found.end + unit > length && !self.exhausted => from = found.start,
                Some((found, _)) => {
                    match self.charset.next_break(&self.buffer[..length.min(found.end + unit)], found.end) {
                        Some((line_feed, b'\n')) => break (found.start, line_feed.end),
                        _ if self.lone_cr => break (found.start, found.end),
                        _ => from = found.end,
                    }
                    continue;
                }
                None if self.exhausted && self.start == length => return Ok(None),
                None if self.exhausted => break (length, length),
                None => from = length - (length - from) % unit,
            }
            from = self.refill(from)?;
        };
        let start = std::mem::replace(&mut self.start, end);
        Ok(Some((&self.buffer[start..end], text_end - start)))
    }

    /// Drops what is done with and reads on. Returns where `searched` now lies.
    fn refill(&mut self, searched: usize) -> io::Result<usize> {
        let kept = (searched - self.start).min(self.longest);
        self.buffer.drain(self.start + kept..searched);
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.exhausted = self.reader.by_ref().take(READ_BYTES).read_to_end(&mut self.buffer)? == 0;
        Ok(kept)
    }
}
