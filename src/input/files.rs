//! Files as messages.

use std::{
    fs::File,
    io::{self, Read},
    mem,
    path::Path,
};

use super::lines::Lines;
use crate::{
    config::{ParseSpec, Records},
    parse::{Charset, MAX_MESSAGE, MAX_RECORD, Parser},
};

const PIECE_BYTES: usize = 1 << 20;
/// No encoding takes three bytes for each one of UTF-8.
const LONGEST_LINE: usize = 3 * MAX_RECORD;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {path}: {cause}")]
pub struct Unreadable {
    path: String,
    cause: io::Error,
}

/// How a file is cut into messages.
#[derive(Debug, Clone, Copy)]
pub enum Framing {
    /// Each line is one, in this encoding, and it may be this long.
    Lines(Charset, usize),
    Whole,
    /// The file is one, and is handed over a piece at a time.
    Pieces(Charset),
}

pub enum Part<'a> {
    Message(&'a [u8]),
    Piece { bytes: &'a [u8], last: bool },
}

impl<'a> Part<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        let (Self::Message(bytes) | Self::Piece { bytes, .. }) = self;
        bytes
    }
}

impl Framing {
    pub fn of(spec: &ParseSpec, parser: &Parser, whole: bool) -> Self {
        let charset = parser.outer_charset().unwrap_or(Charset::UTF_8);
        match whole || spec.records == Records::Lines && spec.unwrap.is_none() {
            true if parser.begin_pieces().is_some() => Self::Pieces(charset),
            true => Self::Whole,
            false => Self::Lines(
                charset,
                if spec.decode.is_empty() && spec.unwrap.is_none() { LONGEST_LINE } else { MAX_MESSAGE },
            ),
        }
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Unreadable {
    |cause| Unreadable { path: path.display().to_string(), cause }
}

/// `-` is standard input.
pub fn open(path: &Path) -> Result<Box<dyn Read>, Unreadable> {
    Ok(if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(unreadable(path))?)
    })
}

pub fn read_file(path: &Path, framing: Framing, take: impl FnMut(Part<'_>) -> Option<usize>) -> Result<(), Unreadable> {
    read_parts(open(path)?, framing, take).map_err(unreadable(path))
}

/// Hands each part to `take`, which says how many bytes of a piece it used, or `None` to hear no more.
pub fn read_parts(
    reader: impl Read,
    framing: Framing,
    mut take: impl FnMut(Part<'_>) -> Option<usize>,
) -> io::Result<()> {
    match framing {
        Framing::Whole => read_whole(reader).map(|message| _ = take(Part::Message(&message))),
        Framing::Lines(charset, longest) => read_lines(Lines::new(reader, charset, false, longest), charset, take),
        Framing::Pieces(charset) => read_pieces(Lines::new(reader, charset, true, LONGEST_LINE), take),
    }
}

fn read_whole(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut message = Vec::new();
    match reader.take(MAX_MESSAGE as u64 + 1).read_to_end(&mut message)? {
        length if length > MAX_MESSAGE => Err(io::Error::other("as one message it is over the limit of 256 MiB")),
        _ => Ok(message),
    }
}

fn read_lines(
    mut lines: Lines<impl Read>,
    charset: Charset,
    mut take: impl FnMut(Part<'_>) -> Option<usize>,
) -> io::Result<()> {
    let mut is_first = true;
    while let Some((line, length)) = lines.next()? {
        // Only a file's first line has the mark that shows all of them to be in another encoding.
        if take(Part::Message(&line[..length])).is_none() || mem::take(&mut is_first) && charset.contradicts(line) {
            break;
        }
    }
    Ok(())
}

fn read_pieces(mut lines: Lines<impl Read>, mut take: impl FnMut(Part<'_>) -> Option<usize>) -> io::Result<()> {
    let (mut piece, mut last) = (Vec::new(), false);
    while !last {
        // Doubling keeps a record that spans many pieces from being read over and over.
        let wanted = PIECE_BYTES.max(2 * piece.len());
        while piece.len() < wanted && !last {
            match lines.next()? {
                Some((line, length)) => {
                    piece.extend_from_slice(line);
                    last = line.len() == length;
                }
                None => last = true,
            }
        }
        let Some(used) = take(Part::Piece { bytes: &piece, last }) else { break };
        piece.drain(..used);
    }
    Ok(())
}
