//! JSON arrays of doubles, such as coordinates and vectors, in their commonest spelling. It declines all else, and
//! every fault, which `JsonReader` then reads from the start.

use super::{Builder, Node, Value};
use crate::parse::text::Nulls;

/// Below 10^15 both a number's digits and its divisor are exact doubles, so their quotient is rounded once.
const EXACT_DIGITS: usize = 15;
const POWERS: [f64; EXACT_DIGITS] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

/// Appends the value that is all of `text` and returns true, or leaves the builder as it was.
#[inline]
pub fn try_read(text: &str, node: &Node, nulls: &Nulls, builder: &mut Builder) -> bool {
    let (mut leaf, mut depth) = (node, 0);
    while let Node::Array(element) = leaf {
        (leaf, depth) = (element, depth + 1);
    }
    if depth == 0 || !matches!(leaf, Node::Scalar(scalar) if scalar.takes_json_floats(nulls)) {
        return false;
    }
    let rows = builder.len();
    let is_whole = array(text.as_bytes(), depth, builder).is_some_and(<[u8]>::is_empty);
    if !is_whole {
        builder.truncate(rows);
    }
    is_whole
}

/// Returns what follows the array.
fn array<'t>(text: &'t [u8], depth: usize, builder: &mut Builder) -> Option<&'t [u8]> {
    let (mut rest, items) = (text.strip_prefix(b"[")?, &mut builder.children()[0]);
    if rest.first() != Some(&b']') {
        loop {
            rest = if depth == 1 { number(rest, items)? } else { array(rest, depth - 1, items)? };
            rest = match rest {
                [b',', b' ', next @ ..] | [b',', next @ ..] => next,
                _ => break,
            };
        }
    }
    builder.close();
    rest.strip_prefix(b"]")
}

#[inline(always)]
fn number<'t>(text: &'t [u8], builder: &mut Builder) -> Option<&'t [u8]> {
    let (negative, mut digits) = (text.first() == Some(&b'-'), 0_u64);
    let mut pass_digits = |mut at: usize| {
        while let Some(digit @ 0..=9) = text.get(at).map(|byte| byte.wrapping_sub(b'0')) {
            (digits, at) = (digits.wrapping_mul(10).wrapping_add(digit.into()), at + 1);
        }
        at
    };
    let start = usize::from(negative);
    let point = pass_digits(start);
    let end = if text.get(point) == Some(&b'.') { pass_digits(point + 1) } else { point };
    let (whole, fraction) = (point - start, (end - point).saturating_sub(1));
    if whole == 0 || whole > 1 && text[start] == b'0' || end == point + 1 {
        return None;
    }
    let size = match whole + fraction <= EXACT_DIGITS {
        true => digits.cast_signed() as f64 / POWERS[fraction],
        false => super::number::float(str::from_utf8(&text[start..end]).ok()?, false).ok()?,
    };
    builder.push(Value::Float(if negative { -size } else { size }));
    Some(&text[end..])
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType;

    use super::*;

    #[test]
    fn what_it_takes_is_json_and_has_the_nearest_doubles() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        let pieces = ["0", "7", "19", "0305", "9999999", "123456789", "-", ".", ".", ",", ", ", "e", "]"];
        for _ in 0..50_000 {
            let inside: String = (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect();
            let (text, mut builder) =
                (format!("[{inside}]"), Builder::new(&DataType::new_list(DataType::Float64, true)));
            if array(text.as_bytes(), 1, &mut builder).is_some_and(<[u8]>::is_empty) {
                let (expected, items) = (serde_json::from_str::<Vec<f64>>(&text).expect(&text), &builder.children()[0]);
                let found: Vec<_> = (0..items.len()).filter_map(|at| items.get(at)).collect();
                assert_eq!(found, expected.into_iter().map(Value::Float).collect::<Vec<_>>(), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 10_000, "it took only {taken}");
    }
}
