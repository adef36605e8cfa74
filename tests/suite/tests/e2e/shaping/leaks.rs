//! A redacted value is nowhere to be found.

use std::fs;
use std::path::Path;

use tidemark_tests::world::{Finished, World, hours};

use super::rows::Form;

const SECRETS: [&str; 3] = ["ann.private", "198.51.100.77", "pepper-salt"];

/// The name and the bytes of each file below `path`.
fn files(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![format!("{} {}", path.display(), String::from_utf8_lossy(&fs::read(path).unwrap()))],
    }
}

#[test]
fn a_redacted_value_is_in_no_line_metadata_label_log_checkpoint_quarantined_entry_or_ledger() {
    let settings = "metadata_fields: [Username, SourceIp], labels: {SourceIp: [198.51.100.77]}, transforms: [\
        {action: hash, fields: [Username], salt: pepper-salt}, {action: mask, fields: [SourceIp]}]";
    for (form, is_refused) in Form::BOTH.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let mut world = World::in_real_time("");
        world.sources = form.world(settings).sources;
        if is_refused {
            world.loki.configure(|loki| loki.max_age = hours(0));
        }
        form.add(&world, &[("ann.private@example.com", "198.51.100.77")]);

        let run = Finished::of(world.command(&["run"]).env("TIDEMARK_LOG", "trace"));

        let (entries, refused) = (world.loki.entries(), world.quarantine.values("SourceIp"));
        if is_refused {
            assert_eq!(refused, ["198.51.100.x"], "{run:?}");
        } else {
            assert_eq!(
                (&*entries[0].metadata["SourceIp"], entries[0].label("SourceIp")),
                ("198.51.100.x", Some("other"))
            );
        }
        fs::remove_file(world.folder().join("tidemark.yaml")).unwrap();
        let stored = files(world.folder());
        assert!(form == Form::Csv || stored.iter().any(|file| file.contains("tidemark ledger")), "{stored:?}");
        for place in stored.into_iter().chain([format!("{entries:?}"), run.stdout, run.stderr]) {
            assert!(!SECRETS.iter().any(|secret| place.contains(secret)), "{place}");
        }
    }
}
