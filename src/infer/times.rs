//! Date and time types, and their patterns.

use super::{
    count,
    draft::{Guess, example},
    prevails,
    scalars::{Setting, if_prevailing},
};
use crate::{
    config::{ColumnSpec, OneOrMany, Type},
    parse::survey::converter,
};

const DAYS: [&str; 14] = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%m.%d.%Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%a, %d %b %Y",
];
const CLOCKS: [&str; 5] = [" %H:%M:%S%.f", ":%H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"];
/// Enough to rule most patterns out.
const GLANCE: usize = 20;

/// A type, and a pattern unless it is ISO 8601.
type Reading = (Type, Option<String>);

pub fn guess(values: &[&str], setting: Setting<'_>) -> Option<Guess> {
    let glance = &values[..values.len().min(GLANCE)];
    if !glance.iter().any(|value| (8..48).contains(&value.len()) && count(value.bytes(), u8::is_ascii_digit) >= 5) {
        return None;
    }
    let iso = [Type::Date, Type::TimestampNtz, Type::Timestamp].map(|kind| (kind, None));
    let readings = iso
        .into_iter()
        .chain(patterns().filter(|_| !setting.inner))
        .filter(|reading| glance.iter().copied().any(reader(reading)));
    let fits = |reading: Reading| (values.iter().copied().map(reader(&reading)).collect::<Vec<bool>>(), reading);
    let readings: Vec<(Vec<bool>, Reading)> = readings.map(fits).collect();
    let fitting = |fits: &[bool]| count(fits, |fits| **fits);
    let (best_fits, best) = readings.iter().rev().max_by_key(|(fits, _)| fitting(fits))?;
    // The same pattern with the day and the month exchanged is a rival, unless the sample rules it out.
    let swapped = best.1.as_ref().map(|pattern| pattern.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m"));
    let is_rival = |fits: &[bool]| {
        prevails(fitting(fits), fitting(best_fits).max(fitting(fits)))
            || fits.iter().zip(best_fits).any(|(theirs, ours)| *theirs && !ours)
    };
    if let Some((_, (_, Some(rival)))) =
        readings.iter().find(|(fits, (_, pattern))| *pattern == swapped && is_rival(fits))
    {
        let pattern = best.1.as_deref().unwrap_or_default();
        return Some(Guess::text(format!(
            "day first or month first? Choose type = \"{}\" with time_format = {pattern:?} or {rival:?}",
            best.0
        )));
    }
    if !prevails(fitting(best_fits), values.len()) {
        let any = count(0..values.len(), |at| readings.iter().any(|(fits, _)| fits[*at]));
        return prevails(any, values.len()).then(|| {
            Guess::text(
                "times in several spellings; `time_format` takes a list, and `timezone` serves those with no offset",
            )
        });
    }
    let finer = |value: &&&str| {
        value.rsplit_once(['.', ',']).is_some_and(|(_, fraction)| {
            fraction.bytes().take_while(u8::is_ascii_digit).skip(6).any(|digit| digit != b'0')
        })
    };
    if let Some(precise) = values.iter().find(finer).filter(|_| best.0 != Type::Date) {
        return Some(Guess::text(format!("a timestamp would cut {} to microseconds", example(precise))));
    }
    let mut guess =
        best.1.iter().fold(Guess::new(best.0.clone()), |guess, pattern| guess.key("time_format", pattern.as_str()));
    if best.0 == Type::TimestampNtz {
        guess = guess.note(r#"no offset; if you know the zone, use "timestamp" and `timezone`"#);
    }
    if_prevailing(guess, values, reader(best))
}

fn patterns() -> impl Iterator<Item = Reading> {
    let with_clock = |day| {
        CLOCKS.into_iter().flat_map(move |clock| {
            [(Type::TimestampNtz, ""), (Type::Timestamp, " %z"), (Type::Timestamp, " %Z")]
                .map(|(kind, zone)| (kind, Some(format!("{day}{clock}{zone}"))))
        })
    };
    DAYS.into_iter().flat_map(move |day| std::iter::once((Type::Date, Some(day.to_owned()))).chain(with_clock(day)))
}

fn reader((kind, pattern): &Reading) -> impl FnMut(&str) -> bool + use<> {
    converter(&ColumnSpec {
        time_format: pattern.clone().map(|pattern| OneOrMany(vec![pattern])),
        ..ColumnSpec::new("", kind)
    })
}
