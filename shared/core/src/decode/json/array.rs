//! The items of an array that lies inside a page, found in one pass over the page.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// So many elements are listed. A longer array takes no more memory.
pub const LISTED: usize = 16_384;

/// The elements of an array in a page.
#[derive(Default)]
pub struct Elements<'a> {
    pub first: Vec<&'a RawValue>,
    /// The first and the last of the others.
    others: Option<[&'a RawValue; 2]>,
}

impl<'a> Elements<'a> {
    /// The text of those that are not listed, for [`next_element`].
    pub fn others_in(&self, page: &'a str) -> &'a str {
        self.others.and_then(|ends| page.get(span(ends, page)?)).unwrap_or_default()
    }

    /// The page that has this array, with the array emptied.
    pub fn cut_from(&self, page: &str) -> String {
        let last = self.others.map(|[_, last]| last).or(self.first.last().copied());
        match self.first.first().zip(last).and_then(|(first, last)| span([first, last], page)) {
            Some(span) => [&page[..span.start], &page[span.end..]].concat(),
            None => page.to_owned(),
        }
    }
}

/// Takes one element off a list of them with commas between.
pub fn next_element<'a>(list: &mut &'a str) -> Option<&'a RawValue> {
    let mut values = serde_json::Deserializer::from_str(list).into_iter();
    let element = values.next()?.ok()?;
    *list = list[values.byte_offset()..].trim_start().trim_start_matches(',');
    Some(element)
}

fn span(ends: [&RawValue; 2], page: &str) -> Option<std::ops::Range<usize>> {
    let [first, last] = ends.map(|end| end.get().as_ptr().addr().checked_sub(page.as_ptr().addr()));
    Some(first?..last? + ends[1].get().len()).filter(|span| span.end <= page.len())
}

impl<'de: 'a, 'a> Deserialize<'de> for Elements<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Elements<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element()? {
            match self.first.len() < LISTED {
                true => self.first.push(element),
                false => self.others.get_or_insert([element; 2])[1] = element,
            }
        }
        Ok(self)
    }
}

/// The array at a dotted `path`. `None` unless the path leads to one array and to nothing else;
/// [`Record::raw`](super::Record::raw) tells the other cases apart.
pub fn find_array<'a>(page: &'a str, path: &str) -> Option<Elements<'a>> {
    let (mut reader, mut found) = (serde_json::Deserializer::from_str(page), Vec::new());
    Search { path, found: &mut found }.deserialize(&mut reader).and_then(|()| reader.end()).ok()?;
    found.pop().filter(|_| found.is_empty())
}

struct Search<'s, 'a> {
    path: &'s str,
    found: &'s mut Vec<Elements<'a>>,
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
        let page = r#"{"a":{"next":1,"b":[ {"b":[]} , 2 ]},"ab":3}"#;
        let items = find_array(page, "a.b").unwrap();
        assert_eq!(items.first.iter().map(|item| item.get()).collect::<Vec<_>>(), [r#"{"b":[]}"#, "2"]);
        assert_eq!(items.cut_from(page), r#"{"a":{"next":1,"b":[  ]},"ab":3}"#);
        for page in [r#"{"a":{"b":null}}"#, r#"{"a":{"b":[]},"a.b":[]}"#, r#"{"a":1}"#, "{}", r#"{"a":{"b":[]}}x"#] {
            assert!(find_array(page, "a.b").is_none(), "{page}");
        }
    }

    #[test]
    fn the_elements_that_are_not_listed_are_found_again() {
        let page =
            format!(r#"{{"a":[{}7 , "x,y",{{"b":[1,2]}}\n,null ],"z":1}}"#, "0,".repeat(LISTED)).replace("\\n", "\n");
        let items = find_array(&page, "a").unwrap();
        let mut others = items.others_in(&page);
        let others = Vec::from_iter(std::iter::from_fn(|| next_element(&mut others).map(RawValue::get)));
        assert_eq!(others, ["7", r#""x,y""#, r#"{"b":[1,2]}"#, "null"]);
        assert_eq!(items.cut_from(&page), r#"{"a":[ ],"z":1}"#);
    }
}
