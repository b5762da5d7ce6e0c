//! Any bytes give rows, rejections or skips.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::harness::{Case, check_any};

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
        for (keys, mut parser) in case.twisted() {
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
