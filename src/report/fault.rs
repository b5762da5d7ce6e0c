//! A rejected record, with its fault underlined.

use std::{
    io::{self, Write},
    ops::Range,
};

use super::text::{RED, clip, terminal_width, visible, width};

/// Shows as much of a long record as fits around the fault.
pub fn underline(out: &mut dyn Write, indent: usize, text: &[u8], span: Option<Range<usize>>) -> io::Result<()> {
    let (margin, room) = (" ".repeat(indent), terminal_width() - indent);
    let shown = |from: usize, to: usize| visible(&text[boundary(text, from)..boundary(text, to.min(from + 4 * room))]);
    let Some(span) = span.filter(|span| span.start <= span.end && span.end <= text.len()) else {
        return writeln!(out, "{margin}{}", clip(&shown(0, text.len()), room));
    };
    let (fault, after) = (clip(&shown(span.start, span.end), room / 2), shown(span.end, text.len()));
    let room_before = room - width(&fault) - width(&after).clamp(1, room / 6);
    let mut before = shown(span.start.saturating_sub(4 * room), span.start);
    if width(&before) > room_before {
        before = clip(&before.chars().rev().collect::<String>(), room_before).chars().rev().collect();
    }
    let after = clip(&after, room - width(&before) - width(&fault));
    writeln!(out, "{margin}{before}{RED}{fault}{RED:#}{after}")?;
    writeln!(out, "{margin}{}{RED}{}{RED:#}", " ".repeat(width(&before)), "^".repeat(width(&fault).max(1)))
}

/// `at`, moved past the rest of a character that it would cut.
fn boundary(text: &[u8], at: usize) -> usize {
    let starts = (at.saturating_sub(3)..at).filter_map(|start| {
        Some(start + text[start..text.len().min(start + 4)].utf8_chunks().next()?.valid().chars().next()?.len_utf8())
    });
    starts.fold(at, usize::max)
}
