//! A character class, made for passing over runs of it.

use regex_syntax::hir::Class;

#[derive(Debug, Clone)]
pub struct Characters {
    /// The bytes that belong without a closer look: those of ASCII members, and all others if all others are members.
    bytes: [bool; 256],
    /// The ranges that reach beyond ASCII, in order.
    others: Vec<(char, char)>,
}

impl Characters {
    pub fn of(class: &Class) -> Option<Box<Self>> {
        let class = match class {
            Class::Unicode(class) => class.clone(),
            Class::Bytes(class) => class.to_unicode_class()?,
        };
        let ranges = || class.iter().map(|range| (range.start(), range.end()));
        let covers = |from, to| ranges().any(|(first, last)| first <= from && to <= last);
        let has =
            |byte: u8| if byte.is_ascii() { covers(byte.into(), byte.into()) } else { covers('\u{80}', char::MAX) };
        let others = ranges().filter(|(_, last)| !last.is_ascii()).collect();
        Some(Box::new(Self { bytes: std::array::from_fn(|byte| has(byte as u8)), others }))
    }

    /// Whether a member might start with this byte.
    pub fn may_start(&self, byte: u8) -> bool {
        self.bytes[usize::from(byte)] || !byte.is_ascii()
    }

    /// The end of the member at `at`, if there is one.
    #[inline]
    pub fn one(&self, text: &[u8], at: usize) -> Option<usize> {
        match *text.get(at)? {
            byte if byte.is_ascii() => self.bytes[usize::from(byte)].then_some(at + 1),
            byte => self.longer(text.get(at..at + byte.leading_ones() as usize)?).map(|length| at + length),
        }
    }

    /// The end of the members from `at` on.
    #[inline]
    pub fn all(&self, text: &[u8], mut at: usize) -> usize {
        loop {
            at += text[at..].iter().take_while(|byte| self.bytes[usize::from(**byte)]).count();
            match text.get(at).filter(|byte| !byte.is_ascii()).and_then(|_| self.one(text, at)) {
                Some(next) => at = next,
                None => return at,
            }
        }
    }

    fn longer(&self, bytes: &[u8]) -> Option<usize> {
        let character = str::from_utf8(bytes).ok()?.chars().next()?;
        let (first, _) = self.others.get(self.others.partition_point(|(_, last)| *last < character))?;
        (*first <= character).then_some(bytes.len())
    }
}
