//! Each check on its seed files, and on seeded mutations of them.

use std::fs;

use serde_json::{Map, Value};

use crate::rig::{KEYS, Rig};

fn mutated(seeds: &[Vec<u8>], random: &mut fastrand::Rng) -> Vec<u8> {
    const SPICE: [&[u8]; 12] =
        [b"\"", b"{", b"[", b",", b"\n", b"-", b"\0", b"\xff", b"99999999999999999999", b"null", b"${", b": "];
    let mut input = seeds[random.usize(..seeds.len())].clone();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=input.len());
        let end = (start + random.usize(..12)).min(input.len());
        let other = &seeds[random.usize(..seeds.len())];
        let from = random.usize(..other.len());
        let piece =
            if random.bool() { SPICE[random.usize(..SPICE.len())] } else { &other[from..other.len().min(from + 30)] };
        input.splice(start..end, piece.iter().copied());
    }
    input
}

fn holds(name: &str, check: fn(&[u8]), cases: u64) {
    let files = fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut seeds: Vec<Vec<u8>> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let mutations = (0..cases).map(|seed| mutated(&seeds, &mut fastrand::Rng::with_seed(seed)));
    for input in seeds.iter().cloned().chain(mutations) {
        let result = std::panic::catch_unwind(|| check(&input));
        assert!(result.is_ok(), "for the input: {}", input.escape_ascii());
    }
}

#[test]
fn any_config_is_accepted_or_refused_with_its_place() {
    holds("config", super::config, 2000);
}

#[test]
fn any_cursor_is_refused_or_reads_back_the_same() {
    holds("cursor", super::cursor, 150);
}

#[test]
fn any_file_is_shipped_or_refused_with_a_reason() {
    holds("csv", super::csv, 500);
}

#[test]
fn no_refusal_from_loki_loses_a_row() {
    holds("loki", super::loki, 500);
}

#[test]
fn any_keys_of_a_preset_are_accepted_or_refused_with_their_place() {
    holds("preset", super::preset, 1000);
}

#[test]
fn any_text_is_json_to_the_scanner_only_if_it_is_to_serde() {
    holds("json", super::json, 20_000);
}

#[test]
fn any_time_is_refused_or_reads_back_the_same() {
    holds("time", super::time, 20_000);
}

#[test]
fn any_manifest_is_a_fault_or_accounts_for_its_object() {
    holds("manifest", super::manifest, 500);
}

#[test]
fn any_line_of_the_archive_is_a_fault_or_a_record() {
    holds("lines", super::lines, 500);
}

#[test]
fn no_answer_to_a_query_passes_for_whole_unless_it_is() {
    holds("query", super::query, 500);
}

/// The `v1-` seeds are frozen: one cursor for each of [`KEYS`], as the first release stores them.
#[test]
fn the_cursors_of_version_1_lose_nothing_when_read() {
    let files = fs::read_dir(format!("{}/seeds/cursor", env!("CARGO_MANIFEST_DIR"))).unwrap().map(Result::unwrap);
    let mut frozen: Vec<_> =
        files.filter(|file| file.file_name().to_string_lossy().starts_with("v1-")).map(|file| file.path()).collect();
    frozen.sort();
    assert_eq!(frozen.len(), KEYS.len());
    for (key, path) in KEYS.into_iter().zip(frozen) {
        let text = fs::read_to_string(path).unwrap();
        let read: Value = serde_json::from_str(&Rig::with(|rig| rig.set_cursor(key, &text)).expect(key)).unwrap();
        for (name, value) in serde_json::from_str::<Map<String, Value>>(&text).unwrap() {
            assert_eq!(read[&name], value, "{key}: {name}");
        }
    }
}
