//! A query's reply, in either shape.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::scan::Hit;
use crate::loki::{Refusal, labels};

type Pairs<'a> = Vec<(Cow<'a, str>, &'a str)>;

/// `seed` decides the order of the elements.
pub(super) fn render(hits: &[Hit], categorized: bool, seed: u64) -> Result<String, Refusal> {
    let mut elements = BTreeMap::<u128, String>::new();
    let (mut pairs, mut merged) = (Pairs::new(), String::new());
    for hit in hits {
        if let Some(pair) = hit.row.metadata.iter().find(|pair| !labels::is_identifier(&pair.name)) {
            return Err(Refusal::new(500, format!("could not write JSON response: parse error at {:?}", pair.name)));
        }
        let labels = || hit.stream.labels.iter().map(|(name, value)| (Cow::from(name), value.as_str()));
        let key = if categorized {
            xxh3_128_with_seed(&hit.stream.id.to_le_bytes(), seed)
        } else {
            merged.clear();
            write_object(&mut merged, labels().chain(hit.metadata()), &mut pairs);
            xxh3_128_with_seed(merged.as_bytes(), seed)
        };
        let element = elements.entry(key).and_modify(|element| element.push(',')).or_insert_with(|| {
            let mut head = String::from(r#"{"stream":"#);
            if categorized {
                write_object(&mut head, labels(), &mut pairs);
            }
            head + &merged + r#","values":["#
        });
        write!(element, r#"["{}","#, hit.at).expect("writing to memory");
        write_string(element, &hit.row.line);
        if categorized {
            element.push_str(r#",{"structuredMetadata":"#);
            write_object(element, hit.metadata(), &mut pairs);
            element.push('}');
        }
        element.push(']');
    }

    let mut body = String::with_capacity(elements.values().map(|element| element.len() + 3).sum::<usize>() + 200);
    body.push_str(r#"{"status":"success","data":{"resultType":"streams","#);
    if categorized {
        body.push_str(r#""encodingFlags":["categorize-labels"],"#);
    }
    body.push_str(r#""result":["#);
    for (index, element) in elements.values().enumerate() {
        body.extend([if index == 0 { "" } else { "," }, element, "]}"]);
    }
    Ok(body + r#"],"stats":{"summary":{"totalEntriesReturned":"# + &hits.len().to_string() + "}}}}\n")
}

/// `sorted` is only room to work in, which saves an allocation for each entry.
fn write_object<'a>(out: &mut String, pairs: impl Iterator<Item = (Cow<'a, str>, &'a str)>, sorted: &mut Pairs<'a>) {
    sorted.clear();
    sorted.extend(pairs);
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    sorted.dedup_by(|a, b| a.0 == b.0);
    out.push('{');
    for (index, (name, value)) in sorted.iter().enumerate() {
        out.extend([if index == 0 { "\"" } else { ",\"" }, name, "\":"]);
        write_string(out, value);
    }
    out.push('}');
}

/// As Go writes JSON, with what is special to HTML and JavaScript escaped too.
fn write_string(out: &mut String, text: &str) {
    out.reserve(text.len() + 2);
    out.push('"');
    let mut written = 0;
    for (index, character) in text.char_indices() {
        if !matches!(character, '\0'..='\x1f' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
            continue;
        }
        out.push_str(&text[written..index]);
        written = index + character.len_utf8();
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ => write!(out, "\\u{:04x}", character as u32).expect("writing to memory"),
        }
    }
    out.push_str(&text[written..]);
    out.push('"');
}
