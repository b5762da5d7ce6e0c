//! Reads a pipeline file, and finds a problem's place in its text.

use std::{env, fs, ops::Range, path::Path};

use serde::{Deserialize, de::DeserializeOwned};
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::{ConfigError, ParseSpec, Pipeline, Problem, environment};

/// Below these keys a number, boolean or time stands for its spelling, so `min = 0.10` never passes through a float.
const LITERAL_KEYS: [&str; 8] = ["min", "max", "default", "one_of", "start", "options", "storage", "properties"];

pub struct PipelineFile {
    path: String,
    text: String,
}

impl PipelineFile {
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let text = fs::read_to_string(path)
            .map_err(|error| ConfigError(format!("cannot read the pipeline file {name}: {error}")))?;
        Ok(Self::new(name, &text))
    }

    pub fn new(path: impl Into<String>, text: &str) -> Self {
        Self { path: path.into(), text: text.trim_start_matches('\u{feff}').to_owned() }
    }

    /// The whole file, with its variables filled in.
    pub fn pipeline(&self) -> Result<Pipeline, ConfigError> {
        let pipeline: Pipeline = self.deserialize(|_| ())?;
        pipeline.validate().map_err(|problem| self.explain(&problem))?;
        Ok(pipeline)
    }

    /// `[parse]` alone: the rest may be absent, or name variables that are not set.
    pub fn parse_section(&self) -> Result<ParseSpec, ConfigError> {
        Ok(self.offline(&[])?.0)
    }

    /// `[parse]` and the table's `partition_by`: what decides the table's content, without its address.
    pub fn parse_section_and_partitions(&self) -> Result<(ParseSpec, Vec<String>), ConfigError> {
        self.offline(&["partition_by"])
    }

    fn offline(&self, table_keys: &[&str]) -> Result<(ParseSpec, Vec<String>), ConfigError> {
        #[derive(Deserialize, Default)]
        #[serde(default)]
        struct Table {
            partition_by: Vec<String>,
        }
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Offline {
            parse: ParseSpec,
            #[serde(default)]
            table: Table,
        }
        let Offline { parse, table } = self.deserialize(|root| {
            for section in ["name", "kafka", "dead_letters", "alerts"] {
                root.remove(section);
            }
            if let Some(DeValue::Table(table)) = root.get_mut("table").map(Spanned::get_mut) {
                *table = std::mem::take(table)
                    .into_iter()
                    .filter(|(key, _)| table_keys.contains(&key.get_ref().as_ref()))
                    .collect();
            }
        })?;
        Ok((parse, table.partition_by))
    }

    /// Shows `problem` with the line that it is about.
    pub fn explain(&self, problem: &Problem) -> ConfigError {
        self.error(self.locate(&problem.place), &problem.message, problem.help.as_deref())
    }

    fn deserialize<T: DeserializeOwned>(&self, select: impl FnOnce(&mut DeTable<'_>)) -> Result<T, ConfigError> {
        let mut root = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        select(root.get_mut());
        for (key, value) in root.get_mut().iter_mut() {
            self.prepare(value, key.get_ref() != "parse", false)?;
        }
        T::deserialize(Deserializer::from(root)).map_err(|error| self.shape_error(&error))
    }

    /// Fills in variables, and turns literals into their text.
    fn prepare(&self, value: &mut Spanned<DeValue<'_>>, variables: bool, literal: bool) -> Result<(), ConfigError> {
        let span = value.span();
        let value = value.get_mut();
        match value {
            DeValue::Table(table) => {
                for (key, value) in table.iter_mut() {
                    self.prepare(value, variables, literal || LITERAL_KEYS.contains(&key.get_ref().as_ref()))?;
                }
            }
            DeValue::Array(array) => array.iter_mut().try_for_each(|value| self.prepare(value, variables, literal))?,
            DeValue::String(text) if variables => {
                let expanded = environment::expand(text, |name| env::var(name).ok());
                *text = expanded.map_err(|message| self.error(Some(span), &message, None))?.into();
            }
            DeValue::String(_) => (),
            _ if literal => *value = DeValue::String(self.text[span].replace('_', "").into()),
            _ => (),
        }
        Ok(())
    }

    /// The span of the deepest part of `place` that the file has.
    fn locate(&self, place: &str) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut span, mut rest) = (&root, None, place);
        while !rest.is_empty() {
            // The keys of option tables hold dots themselves.
            let whole = value.as_table().is_some_and(|table| table.contains_key(rest));
            let (step, after) = rest.split_once('.').filter(|_| !whole).unwrap_or((rest, ""));
            let found = match value {
                DeValue::Table(table) => table.get_key_value(step).map(|(key, value)| (key.span().start, value)),
                DeValue::Array(array) => {
                    step.parse().ok().and_then(|at: usize| array.get(at)).map(|value| (value.span().start, value))
                }
                _ => None,
            };
            let Some((start, child)) = found else { break };
            let line_end = self.text[start..].find(['\r', '\n']).map_or(self.text.len(), |length| start + length);
            (value, span, rest) = (child.get_ref(), Some(start..child.span().end.clamp(start, line_end)), after);
        }
        span
    }

    fn syntax_error(&self, error: &toml::de::Error) -> ConfigError {
        let before = error.span().and_then(|span| self.text.get(..span.start)).unwrap_or_default();
        let line = self.text.lines().nth(before.matches('\n').count()).unwrap_or_default();
        let is_data = before.lines().nth(1).is_none() && !self.path.to_lowercase().ends_with(".toml");
        let causes = [
            (error.message().contains("escape"), r"put regexes and backslashes in single quotes, as in '\d+'"),
            (line.contains(['“', '”', '‘', '’']), "this line has typographic quotes; TOML needs straight ones"),
            (line.contains('\u{a0}'), "this line has a no-break space; TOML needs plain ones"),
            (line.contains('\r'), "lines end with CR alone; save the file with LF or CRLF"),
            (line.starts_with("```"), "remove the Markdown fence around the file"),
            (is_data, "a pipeline file is expected here; if this is data, `deltasift init` drafts one from it"),
        ];
        self.error(error.span(), error.message(), causes.into_iter().find(|(holds, _)| *holds).map(|(_, help)| help))
    }

    /// Rewords serde's "unknown field `a`, expected one of `b`, `c`".
    fn shape_error(&self, error: &toml::de::Error) -> ConfigError {
        let message = error.message();
        let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let kind = [("unknown field", "key"), ("unknown variant", "value")]
            .into_iter()
            .find(|(start, _)| message.starts_with(start));
        let problem = match (kind, names.split_first()) {
            (Some((_, kind)), Some((unknown, valid))) => Problem::at("", format!("unknown {kind} `{unknown}`"))
                .help(format!("valid here: {}", valid.join(", ")))
                .suggest(unknown, valid.iter().copied()),
            _ => Problem::at("", message.replace("missing field", "missing key")),
        };
        self.error(error.span().filter(|span| !span.is_empty()), &problem.message, problem.help.as_deref())
    }

    fn error(&self, span: Option<Range<usize>>, message: &str, help: Option<&str>) -> ConfigError {
        ConfigError::show(&self.path, &self.text, span, message, help)
    }
}
