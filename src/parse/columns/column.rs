//! The one path from a field to a column: null, clean, convert, check.

use super::{
    Record,
    checks::{Checks, Constant},
    source::{Source, Text},
};
use crate::{
    config::OnError,
    parse::{
        Origin, Reason,
        clean::Cleaner,
        fault::Fault,
        fields::{Dialect, Form},
        json,
        text::Nulls,
        values::{Builder, Context, JsonReader, Node, Scalar, Separators, SplitReader, Value},
    },
};

#[derive(Debug, Clone)]
pub struct Column {
    pub source: Source,
    pub nulls: Nulls,
    pub cleaner: Cleaner,
    pub node: Node,
    pub syntax: Syntax,
    pub checks: Option<Checks>,
    pub on_error: OnError,
    pub default: Option<Constant>,
    pub required: bool,
    pub greedy: bool,
    /// It has no cleaning, checks, JSON or drift to count.
    pub plain: bool,
}

/// How the cleaned text spells the value.
#[derive(Debug, Clone)]
pub enum Syntax {
    /// A scalar, one element of a repeated key's array, or whatever a JSON member is.
    Plain,
    Json,
    /// JSON that is validated and stored as text.
    JsonText,
    Split(Separators),
}

/// Buffers that outlive a record, so that none is allocated for it.
#[derive(Debug, Clone, Default)]
pub struct Scratch {
    resolved: String,
    cleaned: [String; 2],
    element: String,
    digits: String,
    tape: Vec<u8>,
    /// JSON keys that the current column had no field for.
    pub unknown: usize,
}

impl Column {
    /// The text of a field that needs none of the steps but the null test and conversion, as most do not.
    #[inline(always)]
    pub fn plain_field<'r>(&self, record: &Record<'r>) -> Option<(&Scalar, &'r str)> {
        let (Source::Field(at), Node::Scalar(scalar), true) = (&self.source, &self.node, self.plain) else {
            return None;
        };
        let field = &record.fields.list[*at];
        (field.form == Form::Bare && !field.escaped && record.fields.repeats.is_empty())
            .then(|| (scalar, &record.text[field.range()]))
    }

    /// `read`, for a `plain_field`.
    #[inline(always)]
    pub fn read_plain(
        &self,
        scalar: &Scalar,
        text: &str,
        origin: &dyn Origin,
        builder: &mut Builder,
        scratch: &mut Scratch,
    ) -> Result<bool, Fault> {
        if self.nulls.has(text.as_bytes()) {
            return Ok(false);
        }
        scalar.store(text, false, &mut Context { nulls: &self.nulls, origin, digits: &mut scratch.digits }, builder)
    }

    /// Appends the value, or returns false for a null and appends nothing. A value that fails a check is appended
    /// all the same; after any other fault the builder must be cut back.
    #[inline]
    pub fn read(
        &self,
        field: Text<'_>,
        dialect: &Dialect,
        origin: &dyn Origin,
        builder: &mut Builder,
        scratch: &mut Scratch,
    ) -> Result<bool, Fault> {
        let Scratch { resolved, cleaned, element, digits, tape, unknown } = scratch;
        let Text { raw, mut form, mut escaped } = field;
        let (mut text, mut is_json) = (raw, matches!(self.syntax, Syntax::Json));
        if form == Form::Member {
            let spelled_inside =
                matches!(self.node, Node::Scalar(_)) != matches!(self.syntax, Syntax::Split(_) | Syntax::Json);
            match (raw.as_bytes()[0], &self.syntax) {
                (b'n', _) => return Ok(false),
                (_, Syntax::JsonText) => (),
                (b'"', _) if spelled_inside => (text, form) = (unquote_json(raw, tape, resolved)?, Form::Quoted),
                (b'"' | b'[' | b'{', _) => (is_json, form) = (true, Form::Bare),
                _ => (is_json, form) = (!matches!(self.node, Node::Scalar(_)), Form::Bare),
            }
        }
        if form == Form::Bare && self.nulls.has(raw.as_bytes()) {
            return Ok(false);
        }
        // A nested member is JSON already, so its strings are cleaned and its keys and syntax are not.
        let cleans_inside = is_json && field.form == Form::Member && form == Form::Bare;
        let (whole, inside) = if cleans_inside { (None, Some(cleaned)) } else { (Some(cleaned), None) };
        match &self.syntax {
            _ if !escaped => (),
            Syntax::Json | Syntax::JsonText if form == Form::Bare => (),
            syntax => {
                escaped = matches!(syntax, Syntax::Split(separators) if self.splits_before_resolving(raw, form, dialect, separators)?);
                text = dialect.resolve(raw, form == Form::Quoted, escaped, resolved);
            }
        }
        if let Some(buffers) = whole.filter(|_| !self.cleaner.is_empty())
            && let Some(changed) = self.cleaner.run(text, buffers)?
        {
            if form == Form::Bare && self.nulls.has(changed.as_bytes()) {
                return Ok(false);
            }
            text = changed;
        }
        let cleaning = inside.filter(|_| !self.cleaner.is_empty()).map(|buffers| (&self.cleaner, buffers));
        let context = &mut Context { nulls: &self.nulls, origin, digits };
        let converted = match (&self.node, &self.syntax) {
            (node, _) if is_json => {
                JsonReader { context, text, unknown, cleaning }.read(node, builder, tape).map(|()| builder.pop_null())
            }
            (Node::Scalar(scalar), Syntax::Plain | Syntax::Json) => scalar
                .store(text, field.form == Form::Member && form == Form::Bare, context, builder)
                .map(|stored| !stored),
            (Node::Scalar(scalar), _) => json::validate(text.as_bytes(), tape)
                .and_then(|()| scalar.bytes(text.as_bytes()))
                .map(|value| builder.push(value))
                .map(|()| false),
            (node, Syntax::Split(separators)) => SplitReader { context, dialect, separators, escaped, buffer: element }
                .read(text, node, builder)
                .map(|()| false),
            (Node::Array(item), _) => item.append_element(text, context, builder).map(|()| false),
            _ => unreachable!("a nested type has `json` or `split`"),
        };
        let is_null = converted.map_err(|mut fault| {
            // A place in a copy means nothing in the record.
            fault.span = fault.span.take().filter(|_| std::ptr::eq(text, raw));
            fault
        })?;
        if let Some(checks) = self.checks.as_ref().filter(|_| !is_null) {
            checks.test(builder.get(builder.len() - 1), Some(text))?;
        }
        Ok(!is_null)
    }

    /// Whether a nested field keeps its escapes until it is split, as it must if they hide a separator. Cleaning then
    /// sees them, which is refused where it would change the result.
    fn splits_before_resolving(
        &self,
        raw: &str,
        form: Form,
        dialect: &Dialect,
        separators: &Separators,
    ) -> Result<bool, Fault> {
        if self.cleaner.is_empty() {
            return Ok(true);
        }
        if !dialect.escapes_any(raw, &separators.needles) {
            return Ok(false);
        }
        let resolve = |text: &str, quoted, keep| dialect.resolve(text, quoted, keep, &mut String::new()).to_owned();
        let clean = |text: String| {
            self.cleaner.run(&text, &mut Default::default()).map(|changed| changed.unwrap_or(&text).to_owned())
        };
        let [kept, resolved] = [true, false].map(|keep| clean(resolve(raw, form == Form::Quoted, keep)));
        match resolve(&kept?, false, false) == resolved? {
            true => Ok(true),
            false => Err(Fault::about(
                Reason::InvalidValue,
                raw,
                "has an escaped separator, and `clean` would change its escapes",
            )),
        }
    }

    /// Appends a value that was never text.
    pub fn store_value(&self, value: Value<'_>, builder: &mut Builder) -> Result<(), Fault> {
        builder.push(value);
        self.checks.as_ref().map_or(Ok(()), |checks| checks.test(Some(value), None))
    }

    /// Stores what a null becomes. `cause` is the fault that `on_error` turned into it.
    pub fn store_null(&self, builder: &mut Builder, cause: Option<Fault>) -> Result<(), Fault> {
        match (&self.default, cause) {
            (Some(default), _) => builder.push(default.value()),
            (None, _) if !self.required => builder.push_null(),
            (None, None) => {
                return Err(Fault::new(Reason::MissingValue, "the column is required, and the value is null"));
            }
            (None, Some(cause)) => {
                return Err(Fault::new(Reason::MissingValue, format!("the column is required, and {}", cause.message)));
            }
        }
        Ok(())
    }
}

fn unquote_json<'a>(raw: &'a str, tape: &mut Vec<u8>, out: &'a mut String) -> Result<&'a str, Fault> {
    if !raw.contains('\\') {
        return Ok(&raw[1..raw.len() - 1]);
    }
    out.clear();
    json::with_reader(raw.as_bytes(), tape, |json| json.next_str().map(|text| out.push_str(text)))?;
    Ok(out)
}
