//! What was inferred, and its text.

use std::{collections::HashSet, fmt::Write};

use serde_json::Value;

use super::scalars::SURE_NULLS;
use crate::config::Type;

/// A column's type, the keys that go with it, and the evidence.
#[derive(Debug, Clone)]
pub struct Guess {
    pub kind: Type,
    pub keys: Vec<(&'static str, Value)>,
    /// Spellings of null that were seen in it.
    pub nulls: Vec<String>,
    pub notes: Vec<String>,
    /// Some of the sample does not fit it.
    pub has_outliers: bool,
}

impl Guess {
    pub fn new(kind: Type) -> Self {
        Self { kind, keys: Vec::new(), nulls: Vec::new(), notes: Vec::new(), has_outliers: false }
    }

    pub fn text(note: impl Into<String>) -> Self {
        Self::new(Type::String).note(note)
    }

    pub fn key(mut self, key: &'static str, value: impl Into<Value>) -> Self {
        self.keys.push((key, value.into()));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }
}

/// Where the pipeline reads from.
pub struct Target<'a> {
    pub brokers: &'a str,
    pub topic: &'a str,
    /// The names of the settings that sampling needed. Their values may be secret.
    pub options: Vec<&'a str>,
}

#[derive(Debug, Default)]
pub struct Draft {
    /// Lines of `[parse]`: a key with its value, or only a comment.
    settings: Vec<(Option<(&'static str, Value)>, String)>,
    columns: Vec<(String, Guess)>,
    names: HashSet<String>,
}

impl Draft {
    /// Sets a key of `[parse]`, unless it is set.
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>, evidence: impl Into<String>) {
        if !self.has(key) {
            self.settings.push((Some((key, value.into())), evidence.into()));
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.settings.iter().flat_map(|(setting, _)| setting).any(|(other, _)| *other == key)
    }

    pub(super) fn is_keyed(&self) -> bool {
        self.has("format") && !self.has("unwrap")
    }

    pub(super) fn remark(&mut self, remark: impl Into<String>) {
        self.settings.push((None, remark.into()));
    }

    /// Adds a column under a name that every engine takes. `field` is what the data calls it.
    pub(super) fn add_column(&mut self, field: Option<&str>, mut guess: Guess) {
        let words: Vec<&str> = field
            .unwrap_or_default()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        let stem = match words.join("_") {
            none if none.is_empty() => format!("column_{}", self.columns.len() + 1),
            digit if digit.starts_with(|c: char| c.is_ascii_digit()) => format!("field_{digit}"),
            stem => stem,
        };
        let mut names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        let name = names.find(|name| self.names.insert(name.to_lowercase())).expect("the numbers do not end");
        if let Some(field) = field.filter(|field| *field != name && !guess.keys.iter().any(|(key, _)| *key == "from")) {
            guess.keys.insert(0, ("field", field.into()));
        }
        self.columns.push((name, guess));
    }

    /// Adds the columns that tell where each row came from, and gathers the spellings of null.
    pub fn finish(mut self) -> Self {
        let seen = |null: &&str| self.columns.iter().any(|(_, guess)| guess.nulls.iter().any(|seen| seen == null));
        let shared: Vec<&str> = [""].into_iter().chain(SURE_NULLS.into_iter().filter(seen)).collect();
        for (_, guess) in &mut self.columns {
            let own: Vec<&str> = guess.nulls.iter().map(String::as_str).filter(|null| !shared.contains(null)).collect();
            if !own.is_empty() {
                guess.keys.push(("nulls", [shared.as_slice(), &own].concat().into()));
            }
        }
        if shared.len() > 1 {
            self.set("nulls", shared, "seen in the sample");
        }
        self.add_column(
            Some("kafka_partition"),
            Guess::new(Type::Int).key("from", "kafka.partition").note("with the offset, this finds each row's message"),
        );
        self.add_column(Some("kafka_offset"), Guess::new(Type::BigInt).key("from", "kafka.offset"));
        self
    }

    pub fn render(&self, target: &Target<'_>) -> String {
        let name = target.topic.strip_suffix(".raw").filter(|name| !name.is_empty()).unwrap_or(target.topic);
        let [name, uri, brokers, topic] =
            [name, &format!("./lake/{name}"), target.brokers, target.topic].map(|text| toml(&text.into()));
        let mut text = format!("name = {name}\n\n[kafka]\nbrokers = {brokers}\ntopics = [{topic}]\n");
        for key in &target.options {
            let variable = key.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            _ = writeln!(text, "options.{} = \"${{KAFKA_{variable}}}\"", toml(&(*key).into()));
        }
        _ = write!(text, "\n[table]\nuri = {uri}\n\n[parse]\n");
        for (setting, note) in &self.settings {
            text += &line(
                &setting.as_ref().map_or_else(String::new, |(key, value)| format!("{key} = {}", toml(value))),
                note,
            );
        }
        text += "columns = [\n";
        for (name, guess) in &self.columns {
            let keys: String = guess.keys.iter().map(|(key, value)| format!(", {key} = {}", toml(value))).collect();
            text += &line(
                &format!(
                    "  {{ name = {}, type = {}{keys} }},",
                    toml(&name.as_str().into()),
                    toml(&guess.kind.to_string().into())
                ),
                &guess.notes.join("; "),
            );
        }
        text + "]\n"
    }
}

fn line(code: &str, note: &str) -> String {
    let note: String =
        note.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect();
    match (code, note.as_str()) {
        (code, "") => format!("{code}\n"),
        ("", note) => format!("# {note}\n"),
        (code, note) => format!("{code}  # {note}\n"),
    }
}

/// A value as TOML, in which nothing is invisible.
pub fn toml(value: &Value) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | '\t' | '\n' | '\r' => c.escape_debug().to_string(),
        _ if !c.escape_debug().to_string().starts_with(r"\u") && c != '\0' => c.into(),
        '\0'..='\u{ffff}' => format!(r"\u{:04X}", u32::from(c)),
        _ => format!(r"\U{:08X}", u32::from(c)),
    };
    match value {
        Value::String(text) => format!("\"{}\"", text.chars().map(escape).collect::<String>()),
        Value::Array(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => format!(
            "{{ {} }}",
            members.iter().map(|(key, value)| format!("{key} = {}", toml(value))).collect::<Vec<_>>().join(", ")
        ),
        other => other.to_string(),
    }
}

/// The start of a value, for a comment.
pub fn example(text: &str) -> String {
    format!("{:?}", text.chars().take(30).collect::<String>())
}
