//! Times that depend on the message or on the clock.

use chrono::{DateTime, Utc};
use serde_json::json;

use crate::harness::{Outcome, compile, parse};

#[test]
fn a_pattern_without_a_year_takes_the_nearest() {
    // The message's timestamp is on 17 March 2030.
    let mut parser = compile(r#"columns = [{ name = "d", type = "date", time_format = "%b %e" }]"#);
    for (text, day) in
        [("Mar  1", "2030-03-01"), ("Sep 10", "2030-09-10"), ("Dec 31", "2029-12-31"), ("Feb 29", "2032-02-29")]
    {
        assert_eq!(parse(&mut parser, text.as_bytes()), [Outcome::Row(vec![json!(day)])]);
    }
}

#[test]
fn ingest_time_is_when_the_record_was_parsed() {
    let mut parser = compile(
        r#"columns = [{ name = "n", type = "int" }, { name = "at", type = "timestamp", from = "ingest.time" }]"#,
    );
    let (before, outcomes, after) =
        (Utc::now().timestamp_micros(), parse(&mut parser, b"1"), Utc::now().timestamp_micros());
    let [Outcome::Row(row)] = outcomes.as_slice() else { panic!("{outcomes:?}") };
    assert!(
        (before..=after).contains(&DateTime::parse_from_rfc3339(row[1].as_str().unwrap()).unwrap().timestamp_micros())
    );
}
