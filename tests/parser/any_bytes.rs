//! Any bytes give rows, rejections or skips.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::harness::{Case, check_any, compile, spec};

const SPICE: [&[u8]; 20] = [
    b"\"",
    b"\"\"",
    b"\\",
    b"\n",
    b"\r\n",
    b"\r",
    b",",
    b"|",
    b" ",
    b"\0",
    b"[",
    b"]",
    b"{",
    b"}",
    b"=",
    b"\xff",
    b"\xe5\x8c",
    "é".as_bytes(),
    "\u{feff}".as_bytes(),
    b"#",
];
/// Keys that change how any pipeline finds its records.
const TWISTS: [&str; 9] = [
    "",
    "records = 'lines'",
    "records = 'lines'\nheader = true",
    "records = 'lines'\nrecord_start = '\\d'\ncomment = '#'",
    "records = 'lines'\nescape = '\\'\ntrailing_delimiter = true",
    "records = 'lines'\nencoding = 'shift_jis'\nskip_lines = 1",
    "records = 'lines'\nencoding = 'utf-16be'",
    "multiline = true\nmissing_fields = 'null'",
    "escape = '\\'\ndelimiter_regex = '[,| ]+'",
];

fn mutate(rng: &mut Rng, messages: &[Vec<u8>]) -> Vec<u8> {
    let mut message =
        (0..rng.usize(1..4)).map(|_| rng.choice(messages).unwrap().clone()).collect::<Vec<_>>().join(&b'\n');
    for _ in 0..rng.usize(..5) {
        let at = rng.usize(..=message.len());
        let end = rng.usize(at..=message.len().min(at + 4));
        let copy = message[rng.usize(..=at)..at].to_vec();
        message.splice(
            at..if rng.bool() { at } else { end },
            if rng.u8(..4) == 0 { copy } else { rng.choice(SPICE).unwrap().to_vec() },
        );
    }
    message
}

#[test]
fn mutated_cases_under_twisted_pipelines() {
    let mut tried = 0;
    for (seed, case) in (0..).zip(Case::all()) {
        let mut rng = Rng::with_seed(seed);
        let valid = |keys: &String| {
            spec(keys).is_some_and(|spec| deltasift::parse::Parser::compile(&spec, &Default::default()).is_ok())
        };
        for keys in TWISTS.iter().map(|twist| format!("{twist}\n{}", case.parse)).filter(valid) {
            let mut parser = compile(&keys);
            for _ in 0..100 {
                let message = mutate(&mut rng, &case.messages());
                let held = catch_unwind(AssertUnwindSafe(|| check_any(&mut parser, &message)));
                assert!(held.is_ok(), "seed {seed}, message \"{}\" under\n{keys}", message.escape_ascii());
                tried += 1;
            }
        }
    }
    assert!(tried > 30_000);
}
