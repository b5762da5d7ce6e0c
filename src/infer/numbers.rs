//! Number types that lose nothing.

use std::collections::HashSet;

use serde_json::json;

use super::{
    count,
    draft::{Guess, example},
    prevails,
    scalars::{Setting, if_prevailing},
};
use crate::{
    config::{ColumnSpec, Type},
    parse::survey::converter,
};

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// A decimal mark and a grouping character. The first is the plain spelling.
const STYLES: [(char, Option<char>); 6] =
    [('.', None), (',', None), ('.', Some(',')), (',', Some('.')), (',', Some(' ')), ('.', Some(' '))];
/// More places than this are a measurement, not money.
const MONEY_PLACES: usize = 4;
const SPARE_DIGITS: usize = 4;

pub fn guess(values: &[&str], setting: Setting<'_>) -> Option<Guess> {
    let marked = |symbol: &char| prevails(count(values, |value| value.contains(*symbol)), values.len());
    if let Some(symbol) = CURRENCIES.into_iter().find(|symbol| {
        !setting.inner && values[0..values.len().min(20)].iter().any(|value| value.contains(*symbol)) && marked(symbol)
    }) {
        let amounts: Vec<String> = values.iter().map(|value| value.replace(symbol, "").trim().to_owned()).collect();
        let guess = styled(&amounts.iter().map(String::as_str).collect::<Vec<_>>(), setting, true)
            .filter(|guess| guess.kind.is_number())?;
        return Some(guess.key("clean", json!([{ "remove": symbol }])));
    }
    styled(values, setting, false)
}

fn styled(values: &[&str], setting: Setting<'_>, money: bool) -> Option<Guess> {
    if !prevails(count(values, |value| value.bytes().any(|byte| byte.is_ascii_digit())), values.len()) {
        return None;
    }
    let readings = STYLES
        .iter()
        .take(if setting.inner { 1 } else { STYLES.len() })
        .filter_map(|style| Some((*style, in_style(values, *style)?)));
    let readings: Vec<_> = readings.collect();
    let most = readings.iter().map(|(_, numbers)| numbers.len()).max()?;
    let mut best = readings.iter().filter(|(_, numbers)| numbers.len() == most);
    let ((mark, grouping), numbers) = best.next()?;
    // A point before three digits is doubted only in the files that separate by semicolons because of their commas.
    let doubted = (*mark, *grouping) != STYLES[0] || setting.outer.contains(&";");
    if doubted && best.any(|(_, other)| other != numbers) {
        let value =
            values.iter().find(|value| value.contains([',', '.'])).map(|value| example(value)).unwrap_or_default();
        return Some(Guess::text(format!(
            "{value} may have decimals or thousands; choose with `decimal_mark` and `grouping`, and a decimal type"
        )));
    }
    let mut guess = of_plain(&numbers.iter().map(String::as_str).collect::<Vec<_>>(), money);
    if guess.kind.is_number() {
        guess.keys.extend((*mark != '.').then(|| ("decimal_mark", mark.to_string().into())));
        guess.keys.extend(grouping.map(|grouping| ("grouping", grouping.to_string().into())));
        return if_prevailing(guess, values, reader((*mark, *grouping)));
    }
    Some(guess)
}

fn reader((mark, grouping): (char, Option<char>)) -> impl FnMut(&str) -> bool {
    converter(&ColumnSpec {
        decimal_mark: Some(mark.into()),
        grouping: grouping.map(Into::into),
        ..ColumnSpec::new("", &Type::Double)
    })
}

/// The values that are numbers in this style, spelled plainly, if nearly all are.
fn in_style(values: &[&str], style: (char, Option<char>)) -> Option<Vec<String>> {
    let mut fits = reader(style);
    if_prevailing(Guess::new(Type::Double), values, &mut fits)?;
    let plain = |value: &&str| {
        value.replace(|c: char| Some(c) == style.1 || c.is_whitespace(), "").replace(style.0, ".").replace('−', "-")
    };
    Some(values.iter().filter(|value| fits(value)).map(plain).collect())
}

/// The type for numbers in the plain spelling.
pub fn of_plain(numbers: &[&str], money: bool) -> Guess {
    let parts = |number: &&str| {
        let digits = number.trim_start_matches(['-', '+']);
        digits.split_once('.').map_or((digits.len(), 0), |(whole, fraction)| (whole.len(), fraction.len()))
    };
    let has_exponent = numbers.iter().any(|number| number.contains(['e', 'E']));
    let (whole, places) =
        numbers.iter().map(parts).fold((0, 0), |most, (whole, places)| (most.0.max(whole), most.1.max(places)));
    let is_integer = !has_exponent && !money && !numbers.iter().any(|number| number.contains('.'));
    let padded = |number: &&&str| {
        matches!(number.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..])
            || is_integer && number.starts_with('+') && whole > 6
    };
    if let Some(code) = numbers.iter().find(padded) {
        return Guess::text(format!("a number would lose the start of {}", example(code)));
    }
    if is_integer {
        return integers(numbers);
    }
    let spelled: HashSet<&str> = numbers.iter().copied().collect();
    let is_version = |number: &&&str| {
        parts(number).1 == 2
            && number.strip_suffix('0').is_some_and(|shorter| !shorter.ends_with('0') && spelled.contains(shorter))
    };
    if let Some(version) = numbers.iter().find(is_version).filter(|_| !money && whole <= 2 && places == 2) {
        return Guess::text(format!("{} may be a version, as it also comes without its last zero", example(version)));
    }
    // Fixed decimals are padded with zeros, and one long value among amounts is no measurement.
    let is_fine = |number: &&&str| parts(&number.trim_end_matches('0')).1 > MONEY_PLACES;
    let measured = !money && 2 * count(numbers, is_fine) > numbers.len();
    // Codes such as 12E45 are not measurements.
    let scientific = !has_exponent || numbers.iter().any(|number| number.contains(['.', '-', '+']));
    if (has_exponent || measured) && scientific && numbers.iter().all(|number| survives_as_double(number)) {
        return Guess::new(Type::Double);
    }
    let scale = places.max(2);
    match whole + scale + SPARE_DIGITS {
        digits @ ..=38 if !has_exponent => {
            Guess::new(Type::Decimal { precision: if digits <= 18 { 18 } else { 38 }, scale: scale as u8 })
        }
        _ => Guess::text("no number type holds these exactly"),
    }
}

fn integers(numbers: &[&str]) -> Guess {
    let Ok(values) = numbers.iter().map(|number| number.parse()).collect::<Result<Vec<i64>, _>>() else {
        return Guess::text("too long for a bigint");
    };
    let all_in = |range: std::ops::Range<i64>| values.iter().all(|value| range.contains(value));
    let is_day = |value: &i64| (1..=12).contains(&(value / 100 % 100)) && (1..=31).contains(&(value % 100));
    let time = [
        (all_in(946_684_800..2_500_000_000), r#"type = "timestamp", time_format = "unix""#),
        (all_in(946_684_800_000..2_500_000_000_000), r#"type = "timestamp", time_format = "unix_ms""#),
        (all_in(19_000_101..21_000_101) && values.iter().all(is_day), r#"type = "date", time_format = "%Y%m%d""#),
    ];
    time.into_iter()
        .filter(|(fits, _)| *fits)
        .fold(Guess::new(Type::BigInt), |guess, (_, keys)| guess.note(format!("if these are times: {keys}")))
}

/// Whether the nearest double prints as the same digits.
fn survives_as_double(number: &str) -> bool {
    let digits = |text: &str| {
        text.split(['e', 'E'])
            .next()
            .unwrap_or_default()
            .replace(|c: char| !c.is_ascii_digit(), "")
            .trim_matches('0')
            .to_owned()
    };
    number.parse::<f64>().is_ok_and(|value| digits(&format!("{value:e}")) == digits(number))
}
