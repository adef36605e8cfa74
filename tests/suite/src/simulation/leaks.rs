//! Values that the config hides, and the check that none gets out.
//!
//! Each holds a marker that nothing else does and that no transform keeps, so one search finds them all.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::bytes::Regex;
use serde_json::Value;
use tidemark_core::storage::store::Item;

use super::stage::Stage;

/// Starts every hidden name and email address, the salt and the quarantine's key.
pub(super) const WORD: &str = "hushhush";
/// Starts every hidden IP address. A mask keeps all but the last digit of this.
pub(super) const ADDRESS: &str = "203.0.113.1";
/// Hidden integer marks lie less than a million above this.
pub(super) const FIRST_MARK: u64 = 7_331_733_173_317_000_000;

/// What a feed must store in order to go on, if its mark is the hidden value.
const POSITIONS: [&str; 5] = ["cursor", "last_good", "replaced", "confirmed", "dismissed"];
/// Where its cursor has been, which an audit asks and judges by.
const EARLIER_POSITIONS: [&str; 4] = ["landmarks", "start", "passed_over", "rewound_from"];

static TEXTS: LazyLock<Regex> = LazyLock::new(|| any_spelling_of(&[WORD, ADDRESS]));
static MARKS: LazyLock<Regex> = LazyLock::new(|| any_spelling_of(&[&(FIRST_MARK / 1_000_000).to_string()]));

/// Requires that `bytes` hold no hidden value.
pub(super) fn check(stage: &Stage, place: &str, bytes: impl FnOnce() -> Vec<u8>) {
    search(stage, &[&TEXTS, &MARKS], place, bytes);
}

/// The same for a position, which may hold a mark but no other hidden value.
pub(super) fn check_position(stage: &Stage, place: &str, bytes: impl FnOnce() -> Vec<u8>) {
    search(stage, &[&TEXTS], place, bytes);
}

pub(super) fn check_checkpoint(stage: &Stage, item: &Item) {
    check_position(stage, "a checkpoint", || Value::from(item.clone()).to_string().into());
    search(stage, &[&MARKS], "a checkpoint", || {
        let mut rest = item.clone();
        rest.retain(|name, _| !POSITIONS.contains(&name.as_str()));
        if let Some(Value::Object(held)) = rest.get_mut("held") {
            held.retain(|name, _| name != "refused" && name != "through");
        }
        for name in ["audited", "coverage"] {
            if let Some(Value::Object(block)) = rest.get_mut(name) {
                block.retain(|name, _| !EARLIER_POSITIONS.contains(&name.as_str()));
            }
        }
        Value::from(rest).to_string().into()
    });
}

fn search(stage: &Stage, patterns: &[&Regex], place: &str, bytes: impl FnOnce() -> Vec<u8>) {
    if !stage.hides_values {
        return;
    }
    let bytes = bytes();
    if let Some(found) = patterns.iter().find_map(|pattern| pattern.find(&bytes)) {
        let around = &bytes[found.start().saturating_sub(80)..bytes.len().min(found.end() + 40)];
        stage.require(false, || format!("leaked: {place} has {}", String::from_utf8_lossy(around).escape_debug()));
    }
}

/// As it is, in hex, in base64, and in base64 of that.
fn any_spelling_of(markers: &[&str]) -> Regex {
    let mut spellings = Vec::new();
    for marker in markers {
        spellings.extend([(*marker).to_owned(), marker.bytes().map(|byte| format!("{byte:02x}")).collect()]);
        for once in in_base64(marker) {
            spellings.extend(in_base64(&once));
            spellings.push(once);
        }
    }
    let patterns: Vec<String> = spellings.iter().map(|spelling| regex::escape(spelling)).collect();
    Regex::new(&patterns.join("|")).expect("a pattern")
}

/// For each place in a group of three bytes where `text` may start: the characters that depend on it alone.
fn in_base64(text: &str) -> [String; 3] {
    [0, 1, 2].map(|offset: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(offset) + text);
        encoded[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_owned()
    })
}
