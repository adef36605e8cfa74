//! Reads settings out of the YAML tree, and puts a line and a path on every error.
//!
//! A reference that this run does not need stays unresolved. It reads as a harmless value of whatever
//! type is wanted, so that the rest of the file is still checked.

use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::error::Problem;
use super::yaml::{Key, Node, Yaml};

/// Starts the name of a newtype whose text has a syntax; an example of that syntax follows.
pub(super) const EXAMPLE: &str = "example:";

/// The name of a newtype that takes a bare value for `{name: VALUE}`.
pub(super) const NAME_OR: &str = "name or";

/// What an unresolved reference reads as, where any text will do.
pub(super) const UNRESOLVED: &str = "unresolved";

pub(crate) fn read<T: de::DeserializeOwned>(node: &Node) -> Result<T, Problem> {
    T::deserialize(node).map_err(|problem| node.locate(problem))
}

impl Node {
    fn locate(&self, mut problem: Problem) -> Problem {
        if let Yaml::Reference { written, resolved: Some(value) } = &self.value
            && !value.trim().is_empty()
        {
            problem.message = problem.message.replace(value.trim(), written).into();
        }
        problem.on_line(self.line)
    }

    fn text<'a>(&'a self, wanted: &str, stand_in: &'a str) -> Result<&'a str, Problem> {
        match &self.value {
            Yaml::Text(text) | Yaml::Plain(text) | Yaml::Reference { resolved: Some(text), .. } => Ok(text),
            Yaml::Reference { resolved: None, .. } => Ok(stand_in),
            Yaml::Null => Err(Problem::new(format!("this is empty; give it {wanted} or remove it"))),
            Yaml::List(_) | Yaml::Map(_) => Err(Problem::new(format!("this takes {wanted}, not a list or a mapping"))),
        }
    }

    fn parsed<T: std::str::FromStr>(&self, wanted: &str, stand_in: &str) -> Result<T, Problem> {
        let text = self.text(wanted, stand_in)?.trim();
        text.replace('_', "").parse().map_err(|_| Problem::new(format!("`{text}` is not {wanted}")))
    }
}

macro_rules! numbers {
    ($($method:ident => $visit:ident, $wanted:literal, $stand_in:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.parsed($wanted, $stand_in)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for &Node {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Yaml::List(_) => self.deserialize_seq(visitor),
            Yaml::Map(_) => self.deserialize_map(visitor),
            Yaml::Null => visitor.visit_unit(),
            Yaml::Plain(text) => match (text.parse(), text.parse(), serde_json::from_str::<f64>(text)) {
                (Ok(truth), ..) => visitor.visit_bool(truth),
                (_, Ok(whole), _) => visitor.visit_i64(whole),
                (.., Ok(number)) => visitor.visit_f64(number),
                _ => visitor.visit_str(text),
            },
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.text("a value", UNRESOLVED)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text = self.text("true or false", "true")?.trim();
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(Problem::new(format!("`{text}` is not true or false"))),
        }
    }

    numbers! {
        deserialize_u32 => visit_u32, "a whole number from 0 to 4294967295", "1000";
        deserialize_u64 => visit_u64, "a whole number, 0 or more", "1000";
        deserialize_f64 => visit_f64, "a number", "1";
    }

    /// A key that is present must have a value: an empty `loki:` is a slip, not a wish to print entries.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Problem> {
        match name.strip_prefix(EXAMPLE) {
            Some(example) => visitor.visit_newtype_struct(self.text("a value", example)?.into_deserializer()),
            None if name == NAME_OR && !matches!(self.value, Yaml::Map(_)) => {
                let entry = (Key { name: "name".to_owned(), line: self.line }, self.clone());
                visitor.visit_newtype_struct(&Node { line: self.line, value: Yaml::Map(vec![entry]) })
            }
            None => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let items = match &self.value {
            Yaml::List(items) => items.as_slice(),
            Yaml::Null => &[],
            Yaml::Map(_) => return Err(Problem::new("this takes a list; start each entry with `- `")),
            _ => std::slice::from_ref(self),
        };
        visitor.visit_seq(Items(items.iter().enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.value {
            Yaml::Map(_) | Yaml::Null => visitor.visit_map(Entries(self.entries())),
            _ => Err(Problem::new("this takes `key: value` lines, indented below it")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let text = self.text(&format!("one of {}", variants.join(", ")), variants.first().unwrap_or(&""))?.trim();
        let variant = variants.iter().copied().find(|variant| variant.eq_ignore_ascii_case(text));
        visitor.visit_enum(variant.unwrap_or(text).into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Node>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Problem> {
        let Some((index, node)) = self.0.next() else { return Ok(None) };
        seed.deserialize(node).map(Some).map_err(|problem| node.locate(problem).within(index))
    }
}

struct Entries<'a>(&'a [(Key, Node)]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Problem> {
        let Some((key, _)) = self.0.first() else { return Ok(None) };
        seed.deserialize(key.name.as_str().into_deserializer()).map(Some).map_err(|p: Problem| p.on_line(key.line))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Problem> {
        let (key, node) = self.0.split_off_first().ok_or_else(|| Problem::new("a value has no key"))?;
        seed.deserialize(node).map_err(|problem| node.locate(problem.on_line(key.line)).within(&key.name))
    }
}
