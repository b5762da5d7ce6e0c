//! Formats whose fields come in order: delimited and fixed-width.

use super::{Field, Fields, Form, Needle, Reach, Scan, Shape, Wanted};
use crate::{
    config::{ExtraFields, MissingFields, ParseSpec},
    parse::{Reason, fault::Fault, text::Nulls},
};

/// What stands at one position of a record.
#[derive(Debug, Clone)]
pub struct Slot {
    /// Its index in `Fields`, and a column that reads it. Absent for a field that no column wants.
    target: Option<(usize, usize)>,
    shape: Shape,
    nulls: Nulls,
}

/// The fields of a record, in order.
#[derive(Debug, Clone, Default)]
pub struct Layout(Vec<Slot>);

impl Layout {
    pub fn new<'a>(fields: impl IntoIterator<Item = Option<(usize, &'a Wanted)>>) -> Self {
        let slot = |field: Option<(usize, &Wanted)>| match field {
            Some((index, wanted)) => {
                Slot { target: Some((index, wanted.column)), shape: wanted.shape.clone(), nulls: wanted.nulls.clone() }
            }
            None => Slot { target: None, shape: Shape::Plain, nulls: Nulls::default() },
        };
        Self(fields.into_iter().map(slot).collect())
    }

    /// A layout from a header, which may put fields in an order that cannot be read.
    pub fn checked(fields: Vec<Option<(usize, &Wanted)>>) -> Result<Self, Fault> {
        let layout = Self::new(fields);
        let mut after_greedy = layout.0.iter().skip_while(|slot| !matches!(slot.shape, Shape::Greedy));
        match after_greedy.find(|slot| matches!(slot.shape, Shape::Enclosed(..))) {
            Some(slot) => {
                Err(slot.blame(Fault::new(Reason::BadHeader, "the header puts an enclosed field after the greedy one")))
            }
            None => Ok(layout),
        }
    }
}

impl Slot {
    #[inline]
    fn store(&self, field: Field, fields: &mut Fields) {
        match self.target {
            Some((index, _)) => fields.list[index] = field,
            None => fields.unknown += 1,
        }
    }

    fn blame(&self, fault: Fault) -> Fault {
        fault.in_column(self.target.map(|(_, column)| column))
    }
}

#[derive(Debug, Clone)]
pub struct Delimited {
    /// The alternatives. Only fixed-width records may have none.
    pub delimiters: Vec<Needle>,
    full: Layout,
    /// Without the optional columns, if there are any.
    short: Option<Layout>,
    trailing: bool,
    pad: bool,
    ignore_extra: bool,
    tokens: Vec<Token>,
    tape: Vec<u8>,
}

/// How many fields a record had.
#[derive(Clone, Copy, PartialEq)]
enum Count {
    Right,
    Few(usize),
    /// The count, and where the first surplus field starts.
    Many(usize, usize),
}

/// A stretch between delimiters, from the greedy column on.
#[derive(Debug, Clone)]
struct Token {
    /// Where the stretch before it ends.
    previous_end: usize,
    field: Result<Field, usize>,
}

impl Delimited {
    pub fn new(spec: &ParseSpec, delimiters: Vec<Needle>, wanted: &[Wanted]) -> Self {
        let all = || wanted.iter().enumerate();
        let short = wanted.iter().any(|field| field.optional) && !spec.header;
        Self {
            delimiters,
            full: Layout::new(all().map(Some)),
            short: short.then(|| Layout::new(all().filter(|(_, field)| !field.optional).map(Some))),
            trailing: spec.trailing_delimiter,
            pad: spec.missing_fields == MissingFields::Null,
            ignore_extra: spec.extra_fields == ExtraFields::Ignore,
            tokens: Vec::new(),
            tape: Vec::new(),
        }
    }

    pub fn arrange(&mut self, layout: Layout) {
        self.full = layout;
    }

    #[inline]
    pub fn split(&mut self, alternative: usize, scan: &mut Scan<'_>, fields: &mut Fields) -> Result<(), Fault> {
        let Self { delimiters, full, short, trailing, tokens, tape, .. } = self;
        let mut reader = Reader { delimiter: delimiters.get(alternative), trailing: *trailing, tokens, tape };
        let start = *scan;
        let mut count = reader.read(full, scan, fields);
        if let Some(short) = short.as_ref().filter(|_| !matches!(count, Ok(Count::Right | Count::Many(..)))) {
            for layout in [short, &*full] {
                scan.rewind(start);
                fields.clear();
                count = reader.read(layout, scan, fields);
                if matches!(count, Ok(Count::Right)) {
                    break;
                }
            }
        }
        let expected = full.0.len();
        let wrong = |reason, found| Fault::new(reason, format!("expected {expected} fields, found {found}"));
        match count? {
            Count::Right => Ok(()),
            Count::Few(_) if self.pad => Ok(()),
            Count::Few(found) => Err(wrong(Reason::TooFewFields, found).at(scan.end..scan.end)),
            Count::Many(found, _) if self.ignore_extra => {
                fields.unknown += found - expected;
                Ok(())
            }
            Count::Many(found, from) => Err(wrong(Reason::TooManyFields, found).at(from..scan.end)),
        }
    }
}

struct Reader<'a> {
    delimiter: Option<&'a Needle>,
    trailing: bool,
    tokens: &'a mut Vec<Token>,
    tape: &'a mut Vec<u8>,
}

impl Reader<'_> {
    #[inline]
    fn read(&mut self, layout: &Layout, scan: &mut Scan<'_>, fields: &mut Fields) -> Result<Count, Fault> {
        let slots = layout.0.as_slice();
        for (position, slot) in slots.iter().enumerate() {
            if !scan.more {
                return Ok(Count::Few(position));
            }
            let field = match (&slot.shape, self.delimiter) {
                (Shape::Plain, Some(delimiter)) if !scan.at_quote() => {
                    // Stored at once, the commonest field never passes through a `Result` in memory.
                    slot.store(scan.bare(delimiter), fields);
                    continue;
                }
                (Shape::Plain, Some(delimiter)) => scan.field(delimiter, &slot.nulls),
                (Shape::Greedy, Some(delimiter)) => return self.greedy(slots, position, delimiter, scan, fields),
                (Shape::Enclosed(open, close), Some(delimiter)) => {
                    scan.enclosed(open.as_bytes(), close.as_bytes(), delimiter, &slot.nulls)
                }
                (Shape::Json { strict: true }, _)
                    if fields.may_guess && position + 1 == slots.len() && looks_like_json(scan) =>
                {
                    fields.guessed = true;
                    let field = Field::new(scan.at..scan.end, Form::Bare);
                    (scan.at, scan.more) = (scan.end, false);
                    Ok(field)
                }
                (Shape::Json { .. }, Some(delimiter)) => scan.json(delimiter, &slot.nulls, self.tape),
                (Shape::Width(width), delimiter) => scan.sized(*width, delimiter),
                (_, None) => unreachable!("without a delimiter every column has a width"),
            };
            slot.store(field.map_err(|fault| slot.blame(fault))?, fields);
        }
        if !scan.more {
            return Ok(Count::Right);
        }
        let (from, mut found) = (scan.at, slots.len());
        while scan.more && !(self.trailing && scan.rest().is_empty()) {
            found += 1;
            let Some(delimiter) = self.delimiter else { break };
            scan.field(delimiter, Nulls::NONE)?;
        }
        Ok(if found == slots.len() { Count::Right } else { Count::Many(found, from) })
    }

    /// Gives the last fields to the slots after the greedy one, and it what lies before them.
    fn greedy(
        &mut self,
        slots: &[Slot],
        position: usize,
        delimiter: &Needle,
        scan: &mut Scan<'_>,
        fields: &mut Fields,
    ) -> Result<Count, Fault> {
        let (greedy, mut after) = (&slots[position], &slots[position + 1..]);
        let start = *scan;
        let mut left = start;
        let mut trailing = self.trailing;
        loop {
            while let [before @ .., slot @ Slot { shape: Shape::Width(width), .. }] = after {
                left.end -= delimiter.ends(left.rest()).filter(|_| std::mem::take(&mut trailing)).unwrap_or(0);
                slot.store(left.sized_from_right(*width, delimiter).map_err(|fault| slot.blame(fault))?, fields);
                (left.text, after) = (&left.text[..left.end], before);
            }
            let run = after.iter().rev().take_while(|slot| !matches!(slot.shape, Shape::Width(_))).count();
            let (before, run) = after.split_at(after.len() - run);
            let stretch = self.tokenize(&mut left, delimiter, greedy, run.len(), std::mem::take(&mut trailing));
            if left.text.len() == start.text.len() {
                *scan = left;
            }
            if stretch.count <= run.len() {
                for (slot, token) in slots[position..].iter().zip(self.tokens.iter()) {
                    slot.store(token.field(slot, scan)?, fields);
                }
                return Ok(Count::Few(position + stretch.count));
            }
            let tail = &self.tokens[self.tokens.len() - run.len()..];
            for (slot, token) in run.iter().zip(tail) {
                slot.store(token.field(slot, scan)?, fields);
            }
            let end = tail.first().map_or(stretch.end, |token| token.previous_end);
            if !before.is_empty() {
                (left, after) = (Scan { text: &start.text[..end], end, reach: Reach::Whole, ..start }, before);
                continue;
            }
            fields.greedy_delimiters = stretch.count - run.len() - 1;
            let field = match self.tokens[0].field {
                Ok(whole) if fields.greedy_delimiters == 0 => whole,
                _ if start.reach != Reach::Whole && stretch.first_carried.is_some_and(|at| at < end) => {
                    return Err(Fault::new(Reason::LineBreak, "a line break lies inside free text").at(start.at..end));
                }
                _ => {
                    Field { escaped: start.escapes_in(start.at..end).escaped, ..Field::new(start.at..end, Form::Bare) }
                }
            };
            greedy.store(field, fields);
            return Ok(Count::Right);
        }
    }

    /// Splits the rest of the record, taking a broken quote as data, and keeps at least the last `keep + 1` tokens.
    #[inline]
    fn tokenize(
        &mut self,
        scan: &mut Scan<'_>,
        delimiter: &Needle,
        greedy: &Slot,
        keep: usize,
        trailing: bool,
    ) -> Stretch {
        let mut stretch = Stretch { count: 0, end: scan.at, first_carried: None };
        self.tokens.clear();
        while scan.more && !(trailing && stretch.count > keep && scan.rest().is_empty()) {
            let (start, previous_end) = (scan.at, stretch.end);
            let field = if scan.at_quote() {
                quoted_token(scan, delimiter, &greedy.nulls, &mut stretch)
            } else {
                let field = scan.bare(delimiter);
                stretch.end = field.end;
                Ok(field)
            };
            if field.is_ok_and(|field| field.breaks) {
                stretch.first_carried.get_or_insert(start);
            }
            if self.tokens.len() > 2 * keep + 64 {
                self.tokens.drain(..self.tokens.len() - keep);
            }
            self.tokens.push(Token { previous_end, field });
            stretch.count += 1;
        }
        stretch
    }
}

/// What tokenizing found.
struct Stretch {
    count: usize,
    end: usize,
    /// Where the first quoted token with a line break starts.
    first_carried: Option<usize>,
}

/// A whole quoted field, or else the position of its broken quote.
fn quoted_token(scan: &mut Scan<'_>, delimiter: &Needle, nulls: &Nulls, stretch: &mut Stretch) -> Result<Field, usize> {
    let start = *scan;
    let Ok(field) = scan.field(delimiter, nulls) else {
        scan.rewind(start);
        stretch.end = scan.bare(delimiter).end;
        return Err(start.at);
    };
    stretch.end = delimiter.find(&scan.text[..scan.at], field.end).map_or(scan.at, |found| found.start);
    Ok(field)
}

impl Token {
    /// The token as the field of `slot`, which may have null spellings of its own that look like quotes.
    #[inline]
    fn field(&self, slot: &Slot, scan: &Scan<'_>) -> Result<Field, Fault> {
        let quote = |at: usize| scan.quote.and_then(|quote| quote.starts(&scan.text[at..])).unwrap_or(0);
        match self.field {
            Ok(field) if field.form == Form::Quoted => {
                let raw = field.start - quote(field.end)..field.end + quote(field.end);
                Ok(if slot.nulls.has(&scan.text[raw.clone()]) { Field::new(raw, Form::Bare) } else { field })
            }
            Ok(field) => Ok(field),
            Err(at) => Err(slot
                .blame(Fault::new(Reason::BadQuote, "this quote does not enclose its field").at(at..at + quote(at)))),
        }
    }
}

fn looks_like_json(scan: &Scan<'_>) -> bool {
    matches!(scan.rest(), [b'[', .., b']'] | [b'{', .., b'}'])
        && !scan.at_quote()
        && (scan.reach != Reach::Message || scan.end == scan.text.len())
}
