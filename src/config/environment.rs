//! `${VAR}` and `${VAR:-fallback}`.

/// Replaces each variable in `text`. `$${` stands for a literal `${`.
pub fn expand(text: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (variable, after) =
            after.split_once('}').ok_or("`${` is never closed; write `$${` for the characters themselves")?;
        let value = match variable.split_once(":-") {
            Some((name, fallback)) => {
                lookup(name).filter(|value| !value.is_empty()).unwrap_or_else(|| fallback.to_owned())
            }
            None => lookup(variable).ok_or_else(|| format!("the environment variable `{variable}` is not set"))?,
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    #[test]
    fn variables_and_fallbacks() {
        let expand = |text| {
            super::expand(text, |name| match name {
                "HOST" => Some("${kafka}".into()),
                "EMPTY" => Some(String::new()),
                _ => None,
            })
        };
        assert_eq!(expand("${HOST}:${PORT:-9092}").unwrap(), "${kafka}:9092");
        assert_eq!(expand("${EMPTY:-x}${EMPTY}$5 $${HOST}").unwrap(), "x$5 ${HOST}");
        assert!(expand("${PORT}").unwrap_err().contains("`PORT` is not set"));
        assert!(expand("${HOST").unwrap_err().contains("never closed"));
    }
}
