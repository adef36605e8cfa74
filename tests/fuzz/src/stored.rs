//! The checks of what is read back from the archive and from Loki.

use std::fs;
use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;
use tidemark_core::operate::{Exported, Restored, Verification};

use crate::rig::Rig;

const MANIFEST: &[u8] = include_bytes!("../seeds/manifest/first.json");
const LINES: &[u8] = include_bytes!("../seeds/lines/two.jsonl");

/// An archive passes only if its manifest accounts for its object, and no reader finds more than that holds.
pub fn manifest(input: &[u8]) {
    let (verified, exported, restored) = read_archive(input, LINES);
    assert!(!verified.ok || verified.objects + verified.abandoned > 0, "{verified:?}");
    assert!(exported.records <= 2 && restored.records <= 2);
}

/// A line that is not JSON is a fault of the export, and a restore without a fault has delivered every record.
pub fn lines(input: &[u8]) {
    let (_, exported, restored) = read_archive(MANIFEST, input);
    let is_json = |line: &[u8]| serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
    assert!(lines_of(input).all(is_json) || !exported.faults.is_empty() && !restored.is_whole(), "{exported:?}");
    assert!(exported.records <= lines_of(input).count() as u64);
    assert!(!restored.is_whole() || restored.delivered.values().sum::<u64>() == restored.records, "{restored:?}");
}

/// An export from Loki has no fault only if Loki reported success with no warning, and then has its entries.
pub fn query(input: &[u8]) {
    let exported = Rig::with(|rig| rig.export_from_loki(input));
    let Some(reply) = serde_json::from_slice::<Value>(input).ok().filter(|reply| reply["data"].is_object()) else {
        return;
    };
    let count = |list: &Value| list.as_array().map_or(0, Vec::len) as u64;
    let entries: u64 = reply["data"]["result"].as_array().into_iter().flatten().map(|it| count(&it["values"])).sum();
    let is_whole = reply["status"] == "success" && count(&reply["warnings"]) == 0;
    assert!(!exported.faults.is_empty() || is_whole && (exported.records > 0 || entries == 0), "{exported:?}");
}

fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// Of one object and one manifest, in which the words in capitals stand for what is true of that object.
fn read_archive(manifest: &[u8], lines: &[u8]) -> (Verification, Exported, Restored) {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(lines).unwrap();
    let object = encoder.finish().unwrap();
    let sha256 = hex::encode(digest(&SHA256, &object));
    let name = format!("data/source=elf/feed=URI/dt=2026-07-01/20260701T120000Z-{}.json.gz", &sha256[..32]);
    let manifest = String::from_utf8_lossy(manifest)
        .replace("NAME", &name)
        .replace("SHA256", &sha256)
        .replace("BYTES", &object.len().to_string())
        .replace("RECORDS", &lines_of(lines).count().to_string());
    Rig::with(|rig| {
        _ = fs::remove_dir_all(rig.archive());
        for (name, content) in [(&*name, object), ("chains/elf%3AURI/000000000001.json", manifest.into_bytes())] {
            let path = rig.archive().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        }
        rig.read_archive()
    })
}

#[cfg(test)]
#[test]
fn the_plain_seeds_are_read_whole() {
    let (verified, exported, restored) = read_archive(MANIFEST, LINES);
    assert!(verified.ok && restored.is_whole(), "{verified:?} {restored:?}");
    assert_eq!([verified.records, exported.records, restored.records], [2; 3]);
    let exported = Rig::with(|rig| rig.export_from_loki(include_bytes!("../seeds/query/entries")));
    assert_eq!((exported.records, exported.faults.len()), (2, 0));
}
