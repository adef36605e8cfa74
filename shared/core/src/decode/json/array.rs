//! The items of an array that lies inside a page, found in one pass over the page.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The items at a dotted `path`, and the page with that array emptied. `None` unless the path leads to one array
/// and to nothing else; [`Record::raw`](super::Record::raw) tells the other cases apart.
pub fn take_array<'a>(page: &'a str, path: &str) -> Option<(Vec<&'a RawValue>, String)> {
    let (mut reader, mut found) = (serde_json::Deserializer::from_str(page), Vec::new());
    Search { path, found: &mut found }.deserialize(&mut reader).and_then(|()| reader.end()).ok()?;
    let [items] = <[Vec<&RawValue>; 1]>::try_from(found).ok()?;
    let start_of = |item: &RawValue| item.get().as_ptr().addr() - page.as_ptr().addr();
    let rest = match (items.first(), items.last()) {
        (Some(first), Some(last)) => [&page[..start_of(first)], &page[start_of(last) + last.get().len()..]].concat(),
        _ => page.to_owned(),
    };
    Some((items, rest))
}

struct Search<'s, 'a> {
    path: &'s str,
    found: &'s mut Vec<Vec<&'a RawValue>>,
}

impl<'a> DeserializeSeed<'a> for Search<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            match self.path.strip_prefix(&name).map(|rest| (rest, rest.strip_prefix('.'))) {
                Some(("", _)) => self.found.push(map.next_value()?),
                Some((_, Some(path))) => map.next_value_seed(Search { path, found: self.found })?,
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_array_is_taken_only_where_the_path_is_plain() {
        let (items, rest) = take_array(r#"{"a":{"next":1,"b":[ {"b":[]} , 2 ]},"ab":3}"#, "a.b").unwrap();
        assert_eq!(items.iter().map(|item| item.get()).collect::<Vec<_>>(), [r#"{"b":[]}"#, "2"]);
        assert_eq!(rest, r#"{"a":{"next":1,"b":[  ]},"ab":3}"#);
        for page in [r#"{"a":{"b":null}}"#, r#"{"a":{"b":[]},"a.b":[]}"#, r#"{"a":1}"#, "{}", r#"{"a":{"b":[]}}x"#] {
            assert!(take_array(page, "a.b").is_none(), "{page}");
        }
    }
}
