//! Styles, numbers, and bytes made safe to show.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthChar;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();

pub fn terminal_width() -> usize {
    terminal_size::terminal_size().map_or(120, |(width, _)| usize::from(width.0).max(40))
}

/// The bytes with every control, invisible or invalid one spelled out, so that they can neither hide nor act.
pub fn visible(bytes: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            _ = match character {
                '\n' | '\r' | '\t' | '\0' => write!(shown, "{}", character.escape_debug()),
                control if control.is_ascii_control() => write!(shown, r"\x{:02x}", u32::from(control)),
                hidden if is_hidden(hidden) => write!(shown, "{}", hidden.escape_unicode()),
                plain => shown.write_char(plain),
            };
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(shown, r"\x{byte:02x}"));
    }
    shown
}

fn is_hidden(character: char) -> bool {
    let formatting = match character {
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}' => true,
        other => matches!(other, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'),
    };
    formatting || character.is_control() || character.is_whitespace() && character != ' '
}

pub fn width(text: &str) -> usize {
    text.chars().map(|character| character.width().unwrap_or(0)).sum()
}

/// The start of the text, ending in `…` if it is wider than `most`.
pub fn clip(text: &str, most: usize) -> String {
    let mut used = 0;
    let mut ends = text.char_indices().map(|(at, character)| {
        used += character.width().unwrap_or(0);
        (at, used)
    });
    match ends.find(|(_, used)| *used >= most) {
        Some((at, used)) if used > most || text[at..].chars().nth(1).is_some() => format!("{}…", &text[..at]),
        _ => text.to_owned(),
    }
}

/// With commas between thousands.
pub fn count(number: impl Display) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",").replace("-,", "-")
}

/// "1 row", "2 rows".
pub fn plural(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// With enough decimals that a small share does not show as zero.
pub fn percent(share: f64) -> String {
    let decimals = if share > 0.0 { (-share.log10() - 1.0).ceil().clamp(1.0, 6.0) as usize } else { 0 };
    format!("{:.decimals$}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_hides_or_acts() {
        assert_eq!(visible(b"a\x1b[2J\x01\n\xff"), r"a\x1b[2J\x01\n\xff");
        assert_eq!(visible("é\u{9b}\u{202e}\u{a0}\u{feff}北"), r"é\u{9b}\u{202e}\u{a0}\u{feff}北");
    }

    #[test]
    fn widths_and_numbers() {
        assert_eq!([clip("abcd", 4), clip("abcde", 4), clip("北京市", 4)], ["abcd", "abc…", "北…"]);
        assert_eq!(
            [count(1_234_567), count(-123), percent(0.00004), percent(0.25), percent(0.0)],
            ["1,234,567", "-123", "0.0040%", "25.0%", "0%"]
        );
    }
}
