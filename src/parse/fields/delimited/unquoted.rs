//! The commonest record: a delimiter of one byte, no quote anywhere, and a number of fields that fits. All of its
//! delimiters are found in one pass, rather than by a search for each field. Any other record is declined.

use wide::u8x16;

use super::{Layout, Reader};
use crate::parse::fields::{Field, Fields, Form, Needle, Scan};

const LANES: usize = 16;
/// So that the places of its delimiters take little memory.
const LONGEST: usize = u16::MAX as usize;

impl Reader<'_> {
    /// Reads the whole record and returns true, or changes nothing.
    #[inline]
    pub(super) fn unquoted(&mut self, layout: &Layout, scan: &mut Scan<'_>, fields: &mut Fields) -> bool {
        let (Some(Needle::Byte(delimiter)), None, false) = (self.delimiter, scan.escape, self.trailing) else {
            return false;
        };
        let quote = match scan.quote {
            None => None,
            Some(Needle::Byte(quote)) => Some(*quote),
            Some(_) => return false,
        };
        if !layout.is_plain || !field_ends(scan.rest(), *delimiter, quote, self.ends) {
            return false;
        }
        let Some(surplus) = self.ends.len().checked_sub(layout.slots.len()) else { return false };
        let Some(greedy) = layout.greedy.or((surplus == 0).then_some(0)) else { return false };
        let mut start = scan.at;
        for (position, slot) in layout.slots.iter().enumerate() {
            let end = scan.at + usize::from(self.ends[position + if position < greedy { 0 } else { surplus }]);
            slot.store(Field::new(start..end, Form::Bare), fields);
            start = end + 1;
        }
        (scan.at, scan.more, fields.greedy_delimiters) = (scan.end, false, surplus);
        true
    }
}

#[inline]
fn field_ends(text: &[u8], delimiter: u8, quote: Option<u8>, ends: &mut Vec<u16>) -> bool {
    let Some(last) = text.last_chunk::<LANES>().filter(|_| text.len() <= LONGEST) else { return false };
    let places =
        |bytes: &[u8; LANES], byte| u64::from(u8x16::from_array(*bytes).simd_eq(u8x16::splat(byte)).to_bitmask());
    let mut quotes = 0;
    ends.clear();
    for (block, at) in text.chunks(64).zip((0_u32..).step_by(64)) {
        let ((whole, rest), mut delimiters) = (block.as_chunks::<LANES>(), 0);
        for (bytes, shift) in whole.iter().zip((0..).step_by(LANES)) {
            delimiters |= places(bytes, delimiter) << shift;
            quotes |= quote.map_or(0, |quote| places(bytes, quote));
        }
        if !rest.is_empty() {
            // The last bytes are read with some that came before them.
            delimiters |= places(last, delimiter) >> (LANES - rest.len()) << (LANES * whole.len());
            quotes |= quote.map_or(0, |quote| places(last, quote));
        }
        if quotes != 0 {
            return false;
        }
        ends.extend((0..delimiters.count_ones()).map(|_| {
            let place = at + delimiters.trailing_zeros();
            delimiters &= delimiters - 1;
            place as u16
        }));
    }
    ends.push(text.len() as u16);
    true
}
