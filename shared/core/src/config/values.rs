//! Settings that are written as text with a syntax of their own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer};
use url::Url;

use super::error::{Problem, refuse};
use crate::model::Secret;
use crate::model::time::parse_duration;

/// Reads text through `parse`. `example` is [`super::de::EXAMPLE`] followed by a valid value.
pub(super) fn parsed<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    example: &'static str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Text;
    impl<'de> de::Visitor<'de> for Text {
        type Value = String;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("text")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<String, D::Error> {
            String::deserialize(inner)
        }
    }
    parse(deserializer.deserialize_newtype_struct(example, Text)?.trim()).map_err(de::Error::custom)
}

/// A duration, as the config writes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Length(pub Duration);

impl Length {
    pub(crate) fn or(setting: Option<Self>, default: Duration) -> Duration {
        setting.map_or(default, |length| length.0)
    }
}

impl<'de> Deserialize<'de> for Length {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:1h", parse_duration).map(Self)
    }
}

/// A number of bytes, such as `20GB`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:1GB", |text| match text.parse::<bytesize::ByteSize>() {
            Ok(size) => Ok(Self(size.as_u64())),
            Err(_) => {
                Err("this is not a size; write bytes, or a number with a unit, such as 20GB or 512MiB".to_owned())
            }
        })
    }
}

pub(super) fn check_headers(headers: &BTreeMap<String, Secret>) -> Result<(), Problem> {
    headers.iter().try_for_each(|(name, value)| {
        let is_bad = http::HeaderName::try_from(name).is_err() || http::HeaderValue::try_from(value.expose()).is_err();
        refuse(is_bad, name, "this is not a valid header").map_err(|problem| problem.within("headers"))
    })
}

/// An `http` or `https` URL without credentials in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint(pub Url);

impl<'de> Deserialize<'de> for Endpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:https://unresolved.invalid", |text| match Url::parse(text) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("the URL holds credentials; move them to their own keys, where they are kept out of logs".into())
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            _ => Err("this is not a URL; write it as https://host/path".to_owned()),
        })
    }
}

/// Where checkpoints live.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StateLocation {
    Table(String),
    Folder(PathBuf),
}

impl<'de> Deserialize<'de> for StateLocation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:dynamodb://unresolved", |text| match text.strip_prefix("dynamodb://") {
            Some(table) if !table.is_empty() => Ok(Self::Table(table.trim_end_matches('/').to_owned())),
            _ => folder(text, "dynamodb://TABLE").map(Self::Folder),
        })
    }
}

/// Where the quarantine or the archive lives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BlobLocation {
    Bucket { bucket: String, prefix: String },
    Folder(PathBuf),
}

impl<'de> Deserialize<'de> for BlobLocation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:s3://unresolved", |text| match bucket_and_key(text) {
            Some((bucket, prefix)) => Ok(Self::Bucket { bucket: bucket.to_owned(), prefix: prefix.to_owned() }),
            None => folder(text, "s3://BUCKET/PREFIX").map(Self::Folder),
        })
    }
}

pub(crate) fn bucket_and_key(text: &str) -> Option<(&str, &str)> {
    let rest = text.strip_prefix("s3://")?;
    Some(rest.split_once('/').unwrap_or((rest, ""))).filter(|(bucket, _)| !bucket.is_empty())
}

fn folder(text: &str, remote_form: &str) -> Result<PathBuf, String> {
    if text.is_empty() || text.contains(":/") && !std::path::Path::new(text).is_absolute() {
        return Err(format!("`{text}` is not a place that can be used; write {remote_form} or a folder"));
    }
    Ok(text.into())
}

/// The name of a Salesforce object, field or event type. It is safe inside SOQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ApiName(pub String);

impl ApiName {
    /// Salesforce ignores case.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0) && self.0 != super::de::UNRESOLVED
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.starts_with(|first: char| first.is_ascii_alphabetic()) && is_word(text, "_") {
            return Ok(Self(text.to_owned()));
        }
        Err(format!("`{text}` is not a Salesforce name; use letters, digits and `_`, one name for each list entry"))
    }
}

impl<'de> Deserialize<'de> for ApiName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "example:unresolved", Self::parse)
    }
}

/// A list entry that is a mapping, or just the value of its `name`.
#[derive(Clone, Debug)]
pub(crate) struct NameOr<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NameOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Inner<T>(std::marker::PhantomData<T>);
        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Inner<T> {
            type Value = T;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("a name or a mapping")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<T, D::Error> {
                T::deserialize(inner)
            }
        }
        deserializer.deserialize_newtype_struct(super::de::NAME_OR, Inner(std::marker::PhantomData)).map(Self)
    }
}

/// A list of mappings, or a single one.
pub(super) fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Inner<T>(std::marker::PhantomData<T>);
    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Inner<T> {
        type Value = Vec<T>;

        fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str("a mapping, or a list of them")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Vec<T>, A::Error> {
            T::deserialize(de::value::MapAccessDeserializer::new(entries)).map(|one| vec![one])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
        }
    }
    deserializer.deserialize_any(Inner(std::marker::PhantomData))
}

/// Whether `text` is made of ASCII letters, digits and the characters of `also`.
pub(crate) fn is_word(text: &str, also: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}
