//! The settings that say where an item's id and time are, and how the time is written.

use jiff::fmt::{strtime, temporal};
use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error};

use crate::config::values::parsed;
use crate::model::time::WrittenTime;

/// One dotted path, or a list of them. It is empty only where the key is not set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(Vec<String>);

impl Fields {
    pub(super) fn one(field: &str) -> Self {
        Self(vec![field.to_owned()])
    }
}

impl std::ops::Deref for Fields {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Some(Vec::deserialize(deserializer)?).filter(|fields: &Vec<String>| !fields.is_empty());
        fields.map(Self).ok_or_else(|| D::Error::custom("this is empty; name a field or remove it"))
    }
}

impl JsonSchema for Fields {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Fields".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "array"], "items": {"type": "string"}})
    }
}

/// A strftime pattern that has a whole date in it.
#[derive(Clone, Debug)]
pub(super) struct TimePattern(pub String);

impl<'de> Deserialize<'de> for TimePattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:%F", |pattern| {
            let sample = jiff::civil::date(2026, 12, 23).at(13, 14, 15, 123_456_789).in_tz("UTC");
            let written = sample.and_then(|sample| strtime::format(pattern, &sample)).ok();
            match written.and_then(|written| WrittenTime::read_as(pattern, &written)) {
                Some(_) => Ok(Self(pattern.to_owned())),
                None => Err(format!(
                    "`{pattern}` is not a strftime pattern with a whole date; write it as %d/%m/%Y %H:%M:%S"
                )),
            }
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Zone(pub TimeZone);

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:UTC", |name| {
            let zone = temporal::DateTimeParser::new().parse_time_zone(name).map(Self);
            zone.map_err(|_| format!("`{name}` is not a time zone; write it as America/Los_Angeles or -08:00"))
        })
    }
}
