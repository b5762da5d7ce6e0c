//! Integers, decimals and floats.

use super::Invalid;
use crate::{
    config::{ColumnSpec, Problem},
    parse::keys::one_character,
};

const NOT_A_NUMBER: Invalid = "is not a number";
const OUT_OF_RANGE: Invalid = "is out of range for the column's type";

/// What to do with digits that the type has no room for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Surplus {
    Refuse(Invalid),
    Round,
    Cut,
}

#[inline]
pub fn integer(text: &str, least: i64, most: i64) -> Result<i64, Invalid> {
    let value = match text.as_bytes() {
        digits @ [_, ..] if digits.len() <= 18 && digits.iter().all(u8::is_ascii_digit) => {
            accumulate(0, digits).cast_signed()
        }
        _ => {
            let number = Digits::read(text).ok_or(NOT_A_NUMBER)?;
            if number.exponent.is_some() {
                return Err("has an exponent, which an integer cannot");
            }
            number.scaled(0, Surplus::Refuse("is not a whole number"))?.try_into().map_err(|_| OUT_OF_RANGE)?
        }
    };
    if (least..=most).contains(&value) { Ok(value) } else { Err(OUT_OF_RANGE) }
}

/// The number times ten to the `scale`, which must be below `limit` in size.
#[inline]
pub fn decimal(text: &str, scale: u8, limit: i128, surplus: Surplus) -> Result<i128, Invalid> {
    let value = Digits::read(text).ok_or(NOT_A_NUMBER)?.scaled(scale, surplus)?;
    if value.abs() < limit { Ok(value) } else { Err(OUT_OF_RANGE) }
}

/// A `single` is rounded once, from the text, and widens without loss.
#[inline]
pub fn float(text: &str, single: bool) -> Result<f64, Invalid> {
    let read = |text: &str| if single { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() };
    let after_minus =
        || text.strip_prefix('−').filter(|rest| !rest.starts_with(['+', '-'])).and_then(read).map(|value| -value);
    match read(text).or_else(after_minus) {
        Some(value) if value.is_finite() => Ok(value),
        Some(_) if Digits::read(text).is_some() => Err(OUT_OF_RANGE),
        _ => Err(NOT_A_NUMBER),
    }
}

/// At most 19 digits in all.
#[inline]
fn accumulate(start: u64, digits: &[u8]) -> u64 {
    digits.iter().fold(start, |sum, digit| sum * 10 + u64::from(digit - b'0'))
}

#[inline]
fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    }
}

struct Digits<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: Option<i64>,
}

impl<'a> Digits<'a> {
    #[inline]
    fn read(text: &'a str) -> Option<Self> {
        let (negative, rest) = split_sign(text.as_bytes());
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', rest @ ..] => {
                let (negative, rest) = split_sign(rest);
                let (digits @ [_, ..], []) = split_digits(rest) else { return None };
                let size = digits.iter().fold(0_i64, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(1 << 40));
                Some(if negative { -size } else { size })
            }
            _ => return None,
        };
        (whole.len() + fraction.len() > 0).then_some(Self { negative, whole, fraction, exponent })
    }

    #[inline]
    fn scaled(&self, scale: u8, surplus: Surplus) -> Result<i128, Invalid> {
        let count = (self.whole.len() + self.fraction.len()) as i64;
        let shift = self.exponent.unwrap_or(0) + i64::from(scale) - self.fraction.len() as i64;
        let size = if shift >= 0 && count + shift <= 19 {
            (accumulate(accumulate(0, self.whole), self.fraction) * 10_u64.pow(shift as u32)).into()
        } else {
            self.shifted(count, shift, surplus)?
        };
        Ok(if self.negative { -size } else { size })
    }

    fn shifted(&self, count: i64, shift: i64, surplus: Surplus) -> Result<i128, Invalid> {
        let mut digits = self.whole.iter().chain(self.fraction).map(|digit| i128::from(digit - b'0'));
        let kept = count + shift.min(0);
        let size = digits
            .by_ref()
            .take(kept.max(0) as usize)
            .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit));
        let carry = match surplus {
            Surplus::Refuse(complaint) if digits.any(|digit| digit != 0) => return Err(complaint),
            Surplus::Round => kept >= 0 && digits.next().is_some_and(|digit| digit >= 5),
            _ => false,
        };
        match size.and_then(|size| size.checked_add(carry.into())).ok_or(OUT_OF_RANGE)? {
            0 => Ok(0),
            size => u32::try_from(shift.max(0))
                .ok()
                .and_then(|shift| size.checked_mul(10_i128.checked_pow(shift)?))
                .ok_or(OUT_OF_RANGE),
        }
    }
}

/// A spelling of numbers other than the plain one.
#[derive(Debug, Clone)]
pub struct Style {
    mark: char,
    grouping: Vec<char>,
}

impl Style {
    pub fn compile(column: &ColumnSpec) -> Result<Option<Self>, Problem> {
        let symbol =
            |key, text: &Option<String>| match text.as_deref().map(|text| one_character(key, text)).transpose()? {
                Some(symbol) if symbol.is_alphanumeric() || "+-−".contains(symbol) => {
                    Err(Problem::at(key, format!("{symbol:?} is part of a number")))
                }
                symbol => Ok(symbol),
            };
        let usual = if column.grouping.as_deref() == Some(".") { ',' } else { '.' };
        let mark = symbol("decimal_mark", &column.decimal_mark)?.unwrap_or(usual);
        let grouping = match symbol("grouping", &column.grouping)? {
            Some(same) if same == mark => {
                return Err(Problem::at("grouping", "`grouping` is also the decimal mark")
                    .help("set `decimal_mark` to the other one"));
            }
            // Spreadsheets write no-break spaces where people type a space.
            Some(' ' | '\u{a0}' | '\u{202f}') => vec![' ', '\u{a0}', '\u{202f}'],
            other => Vec::from_iter(other),
        };
        Ok((mark != '.' || !grouping.is_empty()).then_some(Self { mark, grouping }))
    }

    /// Writes the number in the plain spelling.
    pub fn plain<'o>(&self, text: &str, out: &'o mut String) -> Result<&'o str, Invalid> {
        let (whole, fraction) =
            text.split_once(self.mark).map_or((text, None), |(whole, fraction)| (whole, Some(fraction)));
        let mut groups = whole.split(self.grouping.as_slice());
        let first = groups.next().unwrap_or_default();
        let (digits, after) = split_digits(split_sign(first.as_bytes()).1);
        let leads_well = matches!(digits, [b'1'..=b'9', ..]) && digits.len() <= 3 && after.is_empty();
        out.clear();
        out.push_str(first);
        for group in groups {
            if !leads_well || split_digits(group.as_bytes()).0.len() != 3 {
                return Err("is not a number with groups of three digits");
            }
            out.push_str(group);
        }
        if out.contains('.') {
            return Err("has a point, which is not the column's `decimal_mark`");
        }
        out.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        Ok(out)
    }
}
