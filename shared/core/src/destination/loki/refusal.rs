//! Reads Loki's refusals: why, and of which entries, if it says so at all.

use jiff::Timestamp;

use crate::model::Entry;
use crate::model::time::TimeExt;

/// Texts after which the rest of the push was stored.
const ENTRY_LEVEL: [&str; 8] = [
    TOO_LONG,
    TOO_OLD,
    TOO_NEW,
    METADATA_TOO_LARGE,
    "too many structured metadata labels",
    TOO_FAR_BEHIND,
    OUT_OF_ORDER,
    TOTAL,
];
const TOO_LONG: &str = "max entry size '";
const TOO_OLD: &str = "has timestamp too old: ";
const TOO_NEW: &str = "has timestamp too new: ";
const METADATA_TOO_LARGE: &str = "has structured metadata too large: '";
const TOO_FAR_BEHIND: &str = "entry too far behind";
const OUT_OF_ORDER: &str = "entry out of order";
const GROUP: &str = " errors like: ";
const TOTAL: &str = "total ignored: ";
const IGNORED: &str = "entry with timestamp ";

/// Marks the entries that were refused, or every entry if the text leaves that unclear.
/// `None` if the refusal is not about entries, so that nothing can be taken as stored.
pub(super) fn refused(reply: &str, entries: &[Entry]) -> Option<Vec<bool>> {
    // Some of these began with a capital in older releases.
    let reply = reply.to_ascii_lowercase();
    if !ENTRY_LEVEL.iter().any(|text| reply.contains(text)) || reply.contains(super::client::METADATA_DISABLED) {
        return None;
    }
    let exact = if reply.contains(TOTAL) { by_ingester(&reply, entries) } else { by_validation(&reply, entries) };
    Some(exact.unwrap_or_else(|| vec![true; entries.len()]))
}

/// An ingester names its first ten refusals and counts the rest.
fn by_ingester(reply: &str, entries: &[Entry]) -> Option<Vec<bool>> {
    let (ignored, seen) = after(reply, TOTAL)?.split_once(" out of ")?;
    // Fewer than we sent: validation took some, or another shard did, and this error hides their fate.
    if number(seen)? != entries.len() {
        return None;
    }
    let named = reply.split(IGNORED).skip(1).map(|rest| {
        let (time, _) = rest.split_once(" +0000 utc ignored")?;
        format!("{time}Z").parse::<Timestamp>().ok()
    });
    let named: Vec<Timestamp> = named.collect::<Option<_>>()?;
    let marks: Vec<bool> = entries.iter().map(|entry| named.contains(&entry.timestamp)).collect();
    (named.len() == number(ignored)? && count(&marks) >= named.len().max(1)).then_some(marks)
}

/// Validation lists every refusal, grouped by text, but gives only sizes and whole seconds.
fn by_validation(reply: &str, entries: &[Entry]) -> Option<Vec<bool>> {
    // A list has no total, so only the line break with which Loki ends it shows that a gateway has not shortened it.
    if reply.contains(GROUP) && (!reply.ends_with('\n') || reply.contains("...") || reply.contains('…')) {
        return None;
    }
    let mut marks = vec![false; entries.len()];
    for error in reply.trim().split("; ") {
        let is_meant: Box<dyn Fn(&Entry) -> bool> = if let Some(rest) = after(error, TOO_OLD).or(after(error, TOO_NEW))
        {
            let second: Timestamp = rest.split(',').next()?.trim().parse().ok()?;
            Box::new(move |entry| entry.timestamp.whole_second() == second)
        } else if let Some(rest) = after(error, TOO_LONG) {
            let limit = number(rest)?;
            Box::new(move |entry| entry.line.len() > limit)
        } else {
            let limit = number(after(after(error, METADATA_TOO_LARGE)?, "limit: '")?)?;
            Box::new(move |entry| entry.metadata.iter().map(|(n, v)| n.len() + v.len()).sum::<usize>() > limit)
        };
        let meant: Vec<bool> = entries.iter().map(is_meant).collect();
        let listed = error.split_once(GROUP).map_or(Some(1), |(count, _)| number(count))?;
        if count(&meant) < listed.max(1) {
            return None;
        }
        marks.iter_mut().zip(meant).for_each(|(mark, meant)| *mark |= meant);
    }
    Some(marks)
}

fn after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    text.split_once(marker).map(|(_, rest)| rest)
}

fn number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn count(marks: &[bool]) -> usize {
    marks.iter().filter(|mark| **mark).count()
}

/// Whether a 400 is for entries that are older than their stream allows.
pub(super) fn is_for_order(reply: &str) -> bool {
    let reply = reply.to_ascii_lowercase();
    reply.contains(TOO_FAR_BEHIND) || reply.contains(OUT_OF_ORDER)
}

/// Whether a 429 is for the tenant's number of streams, and not for a rate.
pub(super) fn is_for_too_many_streams(reply: &str) -> bool {
    reply.to_ascii_lowercase().contains("active stream limit")
}

/// Whether a 429 is for a push that is larger than a second of the tenant's rate, and so may be over its burst.
pub(super) fn outweighs_rate(reply: &str) -> bool {
    let sizes = || Some((number(after(reply, "(limit: ")?)?, number(after(reply, "totaling '")?)?));
    reply.contains("bytes/sec") && sizes().is_some_and(|(limit, size)| size > limit)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entries() -> Vec<Entry> {
        let entry = |time: &str, line: &str| Entry {
            timestamp: time.parse().unwrap(),
            labels: Default::default(),
            metadata: Default::default(),
            line: line.to_owned(),
        };
        vec![
            entry("2026-07-01T10:00:00.5Z", "short"),
            entry("2026-07-01T10:00:01.000000120Z", "rather longer"),
            entry("2026-07-01T10:00:02Z", "short"),
        ]
    }

    const BEHIND: &str = "entry with timestamp 2026-07-01 10:00:01.00000012 +0000 UTC ignored, reason: 'entry too \
        far behind, oldest acceptable timestamp is: 2026-07-01T11:00:00Z',\nuser 'a', total ignored: ";
    const LONG: &str = "Max entry size '8' bytes exceeded for stream '{}' while adding an entry with length '13' bytes";
    const OLD: &str = "entry for stream '{}' has timestamp too old: 2026-07-01T10:00:00Z, oldest acceptable \
        timestamp is: 2026-07-01T10:00:01Z";

    #[test]
    fn named_entries_are_picked_out() {
        assert_eq!(refused(LONG, &entries()).unwrap(), [false, true, false]);
        assert_eq!(refused(&format!("{OLD}; {LONG}\n"), &entries()).unwrap(), [true, true, false]);
        assert_eq!(refused(&format!("{BEHIND}1 out of 3 for stream: {{}}"), &entries()).unwrap(), [false, true, false]);
    }

    #[test]
    fn any_doubt_marks_the_whole_batch() {
        for reply in [
            format!("{BEHIND}2 out of 3 for stream: {{}}"),
            format!("{BEHIND}1 out of 2 for stream: {{}}"),
            format!("2 errors like: {OLD}\n"),
            format!("1 errors like: {OLD}"),
            format!("1 errors like: {}...\n", &OLD[..OLD.len() - 9]),
            format!("{OLD}; a rule that is new to us"),
            OLD[..60].to_owned(),
        ] {
            assert_eq!(refused(&reply, &entries()).unwrap(), [true; 3], "{reply}");
        }
    }

    #[test]
    fn refusals_of_the_stream_or_the_request_are_not_about_entries() {
        for reply in ["couldn't parse labels: x", "entry for stream '{}' has 17 label names; limit 15", ""] {
            assert_eq!(refused(reply, &entries()), None, "{reply}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn a_mangled_refusal_never_passes_for_success(
            pieces in prop::collection::vec(prop_oneof![
                prop::sample::select(vec![BEHIND, LONG, OLD, "; ", " out of ", " errors like: "]).prop_map(String::from),
                "[0-9]{1,25}",
                ".{0,6}",
            ], 0..8),
        ) {
            prop_assert!(refused(&pieces.concat(), &entries()).is_none_or(|marks| count(&marks) > 0));
        }
    }
}
