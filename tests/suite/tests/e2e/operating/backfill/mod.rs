//! `tidemark backfill`.

mod apis;
mod archive;
mod cosmos;
mod first_run;
mod lost_state;
mod resuming;
mod salesforce;
mod topics;

use std::fs::{self, File};
use std::io::read_to_string;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::engine::{Event, Reply};
use tidemark_core::source::History;
use tidemark_tests::world::World;

use super::operator::{Operator, Says};

const COMPLETE: &str = "The backfill is complete.";

/// Of the first source, in this process.
fn backfill(world: &World, (from, to): (Timestamp, Timestamp), budget: SignedDuration) -> Reply {
    let (mut history, deadline) = (History::new(from, Some(to)).unwrap(), world.now() + budget);
    history.may_scan = true;
    let reply = world.call(async |app, config| {
        app.backfill(config, &Event::new(config.source_names()[0], None), history, deadline).await
    });
    reply.unwrap()
}

fn add_archive(world: &mut World) {
    world.config["archive"] = json!({"url": world.folder().join("archive")});
}

/// The lines of the archive's records, sorted.
fn archived(world: &World) -> Vec<String> {
    fn under(path: &Path) -> Vec<String> {
        if let Ok(entries) = fs::read_dir(path) {
            return entries.flat_map(|entry| under(&entry.unwrap().path())).collect();
        }
        let text = File::open(path).map(|file| read_to_string(MultiGzDecoder::new(file)).unwrap()).unwrap_or_default();
        text.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()["line"].as_str().unwrap().to_owned()).collect()
    }
    let mut lines = under(&world.folder().join("archive/data"));
    lines.sort();
    lines
}

#[track_caller]
fn assert_no_backfill_is_flagged(world: &World) {
    let health = world.health();
    assert!(!health.feeds.iter().any(|feed| feed.key.starts_with("backfill/")), "{health:?}");
    assert_eq!(world.quarantine.objects(), [Value::Null; 0]);
}

#[track_caller]
fn assert_nothing_sent_or_stored(world: &World) {
    assert!(world.loki.pushes().is_empty());
    assert!(["archive", "aside"].iter().all(|folder| !world.folder().join(folder).exists()));
    world.cli(&["state", "show"]).says(&["There are no checkpoints."]);
}
