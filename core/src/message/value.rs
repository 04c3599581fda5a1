use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;
use std::collections::BTreeMap;

/// Headers by name.
pub type Headers = BTreeMap<String, Value>;

/// The value of a header.
///
/// In JSON, a value that JSON has is written as itself. The others are an object with one tag: `{"$bytes": BASE64}`,
/// `{"$timestamp": SECONDS}`, `{"$decimal": [SCALE, UNSCALED]}`, `{"$float": "NaN"}`, and `{"$table": {…}}` for a
/// table that could be taken for a tag. Any JSON reads as some value: a tag that does not fit is a plain table.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A floating-point number of any width.
    Float(f64),
    /// `unscaled / 10^scale`.
    Decimal {
        /// The number of decimal places.
        scale: u8,
        /// The digits.
        unscaled: u32,
    },
    /// UTF-8 text.
    Text(String),
    /// Binary data, or a string that is not UTF-8.
    Bytes(Vec<u8>),
    /// Seconds since 1970.
    Timestamp(u64),
    /// A list.
    Array(Vec<Value>),
    /// A nested table.
    Table(Headers),
}

impl Value {
    /// The text, if this is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn untag(tag: &str, content: &Json) -> Option<Self> {
        match tag {
            "$bytes" => BASE64_STANDARD.decode(content.as_str()?).ok().map(Self::Bytes),
            "$timestamp" => content.as_u64().map(Self::Timestamp),
            "$float" => content.as_str()?.parse().ok().map(Self::Float),
            "$decimal" => {
                <(u8, u32)>::deserialize(content).ok().map(|(scale, unscaled)| Self::Decimal { scale, unscaled })
            }
            "$table" => content.as_object().map(Self::table),
            _ => None,
        }
    }

    fn table(object: &serde_json::Map<String, Json>) -> Self {
        Self::Table(object.iter().map(|(name, value)| (name.clone(), value.into())).collect())
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(*value),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or(f64::NAN)), Self::Int)
            }
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(values) => Self::Array(values.iter().map(Self::from).collect()),
            Json::Object(object) => {
                let only = object.iter().next().filter(|_| object.len() == 1);
                only.and_then(|(tag, content)| Self::untag(tag, content)).unwrap_or_else(|| Self::table(object))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Json::deserialize(deserializer).map(|json| Self::from(&json))
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(value) => out.serialize_i64(*value),
            Self::Float(value) if value.is_finite() => out.serialize_f64(*value),
            Self::Float(value) => out.collect_map([("$float", value.to_string())]),
            Self::Decimal { scale, unscaled } => out.collect_map([("$decimal", (scale, unscaled))]),
            Self::Text(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.collect_map([("$bytes", BASE64_STANDARD.encode(bytes))]),
            Self::Timestamp(seconds) => out.collect_map([("$timestamp", seconds)]),
            Self::Array(values) => out.collect_seq(values),
            Self::Table(table) if table.len() == 1 && table.keys().all(|name| name.starts_with('$')) => {
                out.collect_map([("$table", table)])
            }
            Self::Table(table) => out.collect_map(table),
        }
    }
}

macro_rules! from {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

from!(bool => Bool, i32 => Int, u32 => Int, i64 => Int, f64 => Float, &str => Text, String => Text);
from!(Vec<u8> => Bytes, Vec<Value> => Array, Headers => Table);
