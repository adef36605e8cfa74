//! Shortens what Loki would refuse as too long.

use jiff::Timestamp;

use crate::decode::json::{Record, write_json_string};
use crate::model::{Identity, Metadata};

/// Loki's default `max_structured_metadata_size`.
pub(super) const METADATA_LIMIT: usize = 65_536;
/// Room for a value's mark and quotes.
const SHORTEST_VALUE: usize = 48;
const MARK: &str = "…[truncated from ";

/// The times and lines that stand in Loki for a line of over `limit` bytes. See [`crate::model::Draft::text_of`].
pub(crate) fn shown_as(
    (time, whole): (Timestamp, &[u8]),
    text_of: Option<(Identity, Timestamp)>,
    limit: usize,
) -> Vec<(Timestamp, Vec<u8>)> {
    let Some((identity, time)) = text_of else { return vec![(time, line(whole, limit))] };
    let text = String::from_utf8_lossy(whole);
    let parts = parts(&text, limit);
    parts
        .iter()
        .enumerate()
        .map(|(index, part)| (identity.stamp_part(time, index, parts.len()), (*part).into()))
        .collect()
}

/// A JSON object of at most `limit` bytes, in which the longest values of `line` are cut and marked.
pub(super) fn line(line: &[u8], limit: usize) -> Vec<u8> {
    let line = String::from_utf8_lossy(line);
    longest_values_cut(&line, limit).unwrap_or_else(|| {
        let mut wrapped = br#"{"line":"#.to_vec();
        let room = limit - wrapped.len() - 1;
        write_cut(&mut wrapped, &line, room);
        wrapped.push(b'}');
        wrapped
    })
}

fn longest_values_cut(line: &str, limit: usize) -> Option<Vec<u8>> {
    let record = Record::parse(line).ok()?;
    let lengths: Vec<usize> = record.members().map(|(_, value)| value.len()).collect();
    let frame = line.len() - lengths.iter().sum::<usize>();
    let longest = fair_share(lengths, limit.checked_sub(frame)?);
    if longest < SHORTEST_VALUE {
        return None;
    }
    let mut cut = Vec::with_capacity(limit);
    for (name, value) in record.members() {
        cut.push(if cut.is_empty() { b'{' } else { b',' });
        write_json_string(&mut cut, name);
        cut.push(b':');
        if value.len() <= longest {
            cut.extend_from_slice(value.as_bytes());
        } else {
            write_cut(&mut cut, &crate::decode::json::text_of(value), longest);
        }
    }
    cut.push(b'}');
    Some(cut).filter(|cut| cut.len() <= limit && cut.starts_with(b"{"))
}

/// The greatest length to which the longer of `lengths` can be cut, so that all fit in `room`.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> usize {
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

fn mark(text: &str) -> String {
    format!("{MARK}{} bytes]", text.len())
}

/// The mark at the end of a value that was cut.
pub(crate) fn mark_of_cut(text: &str) -> Option<&str> {
    let mark = &text[text.rfind(MARK)?..];
    mark[MARK.len()..].strip_suffix(" bytes]")?.parse::<usize>().ok().map(|_| mark)
}

/// Pieces of at most `longest` bytes that join up to `text`, ending at line breaks where they can.
pub(crate) fn parts(mut text: &str, longest: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while text.len() > longest {
        let room = &text[..text.floor_char_boundary(longest)];
        let (part, rest) =
            text.split_at(room.rfind('\n').filter(|at| *at > longest / 2).map_or(room.len(), |at| at + 1));
        parts.push(part);
        text = rest;
    }
    parts.push(text);
    parts
}

/// Appends the start of `text` and a mark, as a JSON string of at most `room` bytes.
fn write_cut(line: &mut Vec<u8>, text: &str, room: usize) {
    let mark = mark(text);
    let mut room = room.saturating_sub(mark.len() + 2);
    let escaped = |c: char| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => 6,
        _ => c.len_utf8(),
    };
    let fits = |c: &char| room.checked_sub(escaped(*c)).map(|left| room = left).is_some();
    write_json_string(line, &(text.chars().take_while(fits).collect::<String>() + &mark));
}

/// Metadata that fits. Nothing is lost, since it only repeats values of the line.
pub(super) fn metadata(metadata: &Metadata) -> Metadata {
    let names: usize = metadata.pairs().map(|(name, _)| name.len()).sum();
    let longest = fair_share(metadata.pairs().map(|(_, v)| v.len()).collect(), METADATA_LIMIT.saturating_sub(names));
    let mut cut = Metadata::default();
    for (name, value) in metadata.pairs() {
        if value.len() <= longest {
            cut.add(name, value);
        } else {
            let mark = mark(value);
            cut.add(
                name,
                &format!("{}{mark}", &value[..value.floor_char_boundary(longest.saturating_sub(mark.len()))]),
            );
        }
    }
    cut
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    #[test]
    fn only_the_longest_values_are_cut_and_numbers_keep_their_digits() {
        let line = format!(r#"{{"n":1698100138468892700.10,"big":"{}","small":"kept"}}"#, "é".repeat(500));
        let cut = String::from_utf8(super::line(line.as_bytes(), 200)).unwrap();
        assert!(cut.starts_with(r#"{"n":1698100138468892700.10,"big":"éé"#), "{cut}");
        assert!(cut.ends_with(r#"…[truncated from 1000 bytes]","small":"kept"}"#), "{cut}");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_cut_line_is_json_and_fits(
            values in prop::collection::btree_map("[a-z\"]{1,9}", "[a\"\\\\\0\n😀]{0,200}", 0..12),
            limit in 128usize..900,
            is_json: bool,
        ) {
            let line = if is_json { json!({"top": values, "flat": values.values().next()}).to_string() } else { format!("{values:?}!") };
            let cut = super::line(line.as_bytes(), limit);
            prop_assert!(cut.len() <= limit);
            prop_assert!(serde_json::from_slice::<Value>(&cut).unwrap().is_object());
        }
    }
}
