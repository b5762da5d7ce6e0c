//! Column types, spelled as in Spark SQL.

use std::{fmt, sync::Arc};

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use serde::{Deserialize, Serialize};

use super::nearest;

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub enum Type {
    String,
    Binary,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    Date,
    Timestamp,
    TimestampNtz,
    Array(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Struct(Vec<(String, Type)>),
}

/// The first name of each type is the one that is shown.
static NAMES: [(&str, Type); 16] = [
    ("string", Type::String),
    ("binary", Type::Binary),
    ("boolean", Type::Boolean),
    ("tinyint", Type::TinyInt),
    ("smallint", Type::SmallInt),
    ("int", Type::Int),
    ("bigint", Type::BigInt),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("timestamp_ntz", Type::TimestampNtz),
    ("byte", Type::TinyInt),
    ("short", Type::SmallInt),
    ("integer", Type::Int),
    ("long", Type::BigInt),
];

impl Type {
    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(
            self,
            Self::TinyInt
                | Self::SmallInt
                | Self::Int
                | Self::BigInt
                | Self::Float
                | Self::Double
                | Self::Decimal { .. }
        )
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampNtz)
    }

    /// Whether this type, or one inside it, passes `test`.
    pub fn holds(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Array(element) => element.holds(test),
                Self::Map(key, value) => key.holds(test) || value.holds(test),
                Self::Struct(fields) => fields.iter().any(|(_, field)| field.holds(test)),
                _ => false,
            }
    }

    /// The Arrow type, with the inner names that Parquet prescribes.
    pub fn arrow(&self) -> DataType {
        let field = |name: &str, kind: &Self| Field::new(name, kind.arrow(), true);
        match self {
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, scale.cast_signed()),
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Array(element) => DataType::List(Arc::new(field("element", element))),
            Self::Map(key, value) => {
                let pair = Fields::from(vec![field("key", key).with_nullable(false), field("value", value)]);
                DataType::Map(Arc::new(Field::new("key_value", DataType::Struct(pair), false)), false)
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(|(name, kind)| field(name, kind)).collect()),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, kind)| match name.chars().all(is_word) {
                    true => format!("{name}:{kind}"),
                    false => format!("`{name}`:{kind}"),
                });
                write!(f, "struct<{}>", fields.collect::<Vec<_>>().join(","))
            }
            simple => f.write_str(NAMES.iter().find(|(_, kind)| kind == simple).map_or("", |(name, _)| name)),
        }
    }
}

impl From<Type> for String {
    fn from(kind: Type) -> Self {
        kind.to_string()
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut reader = Reader(&text);
        let kind = reader.kind(0)?;
        match reader.0.trim() {
            "" => Ok(kind),
            rest => Err(format!("unexpected `{rest}` after the type {kind}")),
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The text of a type that is still to be read.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn kind(&mut self, depth: usize) -> Result<Type, String> {
        if depth > MAX_DEPTH {
            return Err(format!("types nest at most {MAX_DEPTH} deep"));
        }
        let word = self.word().to_lowercase();
        if let Some((_, simple)) = NAMES.iter().find(|(name, _)| *name == word) {
            return Ok(simple.clone());
        }
        let read = match word.as_str() {
            "decimal" => {
                return self.decimal().ok_or_else(|| {
                    "write decimal(p,s), with p from 1 to 38 digits and s of them after the point".into()
                });
            }
            "array" => |reader: &mut Self, depth| Ok(Type::Array(reader.kind(depth)?.into())),
            "map" => Self::map,
            "struct" => Self::fields,
            _ => {
                let names = NAMES.iter().map(|(name, _)| *name).chain(["decimal", "array", "map", "struct"]);
                let near = if ["text", "varchar", "char"].contains(&word.as_str()) {
                    Some("string")
                } else {
                    nearest(&word, names)
                };
                return Err(format!(
                    "unknown type `{word}`{}",
                    near.map_or(String::new(), |near| format!("; did you mean `{near}`?"))
                ));
            }
        };
        self.expect('<')?;
        let kind = read(self, depth + 1)?;
        self.expect('>')?;
        Ok(kind)
    }

    fn decimal(&mut self) -> Option<Type> {
        self.expect('(').ok()?;
        let precision = self.word().parse().ok()?;
        let scale = if self.take(',') { self.word().parse().ok()? } else { 0 };
        (self.take(')') && (1..=38).contains(&precision) && scale <= precision)
            .then_some(Type::Decimal { precision, scale })
    }

    fn map(&mut self, depth: usize) -> Result<Type, String> {
        let key = self.kind(depth)?;
        if key.is_nested() {
            return Err(format!("a map's key cannot be {key}"));
        }
        self.expect(',')?;
        Ok(Type::Map(key.into(), self.kind(depth)?.into()))
    }

    fn fields(&mut self, depth: usize) -> Result<Type, String> {
        let mut fields: Vec<(String, Type)> = Vec::new();
        loop {
            let name = self.field_name().ok_or("a struct's field needs a name, as in struct<sku:string>")?;
            if fields.iter().any(|(other, _)| same_name(other, name)) {
                return Err(format!("the struct has two fields named `{name}`"));
            }
            self.take(':');
            fields.push((name.to_owned(), self.kind(depth)?));
            if !self.take(',') {
                return Ok(Type::Struct(fields));
            }
        }
    }

    fn field_name(&mut self) -> Option<&'a str> {
        let name;
        if self.take('`') {
            (name, self.0) = self.0.split_once('`')?;
        } else {
            name = self.word();
        }
        Some(name).filter(|name| !name.is_empty())
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let word;
        (word, self.0) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        word
    }

    fn take(&mut self, symbol: char) -> bool {
        self.0.trim_start().strip_prefix(symbol).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        match (self.take(symbol), self.0.trim()) {
            (true, _) => Ok(()),
            (false, "") => Err(format!("expected `{symbol}` at the end of the type")),
            (false, rest) => Err(format!("expected `{symbol}` before `{rest}`")),
        }
    }
}

/// Names of columns and fields are compared ignoring case, as Delta compares them.
pub fn same_name(a: &str, b: &str) -> bool {
    a == b || a.to_lowercase() == b.to_lowercase()
}
