//! Lines, blanks and null spellings: what every stage says about text.

pub const INVISIBLE: [char; 5] = ['\u{200b}', '\u{200c}', '\u{200d}', '\u{2060}', '\u{feff}'];

/// Where the line that holds `from` ends, before its break.
#[inline]
pub fn line_end(text: &[u8], from: usize) -> usize {
    memchr::memchr2(b'\n', b'\r', &text[from..]).map_or(text.len(), |length| from + length)
}

/// Where the next line starts, given the end of one.
#[inline]
pub fn after_break(text: &[u8], end: usize) -> usize {
    if text[end..].starts_with(b"\r\n") { end + 2 } else { text.len().min(end + 1) }
}

/// The start and end of each line. A final break opens no line.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = Some(next).filter(|start| *start < text.len())?;
        let end = line_end(text, start);
        next = after_break(text, end);
        Some((start, end))
    })
}

#[inline]
pub fn is_blank(text: impl AsRef<[u8]>) -> bool {
    text.as_ref().iter().all(|byte| matches!(byte, b' ' | b'\n' | b'\r' | 0))
}

/// Without outer white space and invisible characters.
#[inline(always)]
pub fn trim_value(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        [only] if only.is_ascii_graphic() => text,
        _ => trim_any(text),
    }
}

fn trim_any(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || INVISIBLE.contains(&c))
}

/// The spellings of null.
#[derive(Debug, Clone, Default)]
pub struct Nulls {
    spellings: Vec<String>,
    /// Bit n is set if a spelling has n bytes, modulo 64. Most values are ruled out by that alone.
    lengths: u64,
    numeric: bool,
}

impl Nulls {
    pub const NONE: &Self = &Self { spellings: Vec::new(), lengths: 0, numeric: false };

    pub fn new(spellings: &[String]) -> Self {
        Self {
            spellings: spellings.to_vec(),
            numeric: spellings.iter().any(|text| text.parse::<f64>().is_ok_and(f64::is_finite)),
            lengths: spellings.iter().fold(0, |bits, text| bits | 1 << (text.len() % 64)),
        }
    }

    #[inline]
    pub fn has(&self, text: &[u8]) -> bool {
        self.lengths >> (text.len() % 64) & 1 == 1 && self.iter().any(|spelling| spelling == text)
    }

    #[inline]
    pub fn any_numeric(&self) -> bool {
        self.numeric
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.spellings.iter().map(String::as_bytes)
    }
}
