//! Hidden values in the quarantine and in errors.

mod documents;
mod encryption;
mod errors;
mod replay;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tidemark_standins::api::{EVENTS_PATH, Paging, Settings};
use tidemark_standins::{Api, Server};
use tidemark_tests::world::World;

const ANN: &str = "ann.private@example.com";
const KEY: &str = "a long and random secret";

fn hashing(field: &str) -> Value {
    json!([{"action": "hash", "fields": [field], "salt": "pepper"}])
}

/// A JSON API with integer ids.
struct Crm {
    api: Api,
    server: Server,
}

impl Crm {
    fn new(world: &World) -> Self {
        let api = Api::new(world.standin_clock(), Settings { paging: Paging::LinkHeader, ..Settings::default() });
        Self { server: api.serve(), api }
    }

    fn source(&self, transforms: &Value) -> String {
        let source = json!({
            "type": "http", "url": self.server.url() + EVENTS_PATH, "paging": {"type": "link_header"},
            "items_field": "data.items", "id_field": "id", "timestamp_field": "created_at",
            "watermark": {"type": "integer", "from": "id", "param": "since", "max_jump": 1000},
            "transforms": transforms,
        });
        format!("crm: {source}")
    }
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.exists().then(|| path.to_owned())),
    }
}

/// Asserts that `value` is in no entry, checkpoint or stored object.
#[track_caller]
fn assert_nowhere(world: &World, value: &str) {
    for file in ["aside", "state"].iter().flat_map(|folder| files_below(&world.folder().join(folder))) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains(value), "{} holds {value}: {text:.2000}", file.display());
    }
    let entries = format!("{:?}", world.loki.entries());
    assert!(!entries.contains(value), "Loki holds {value}: {entries:.2000}");
}

/// Oldest first.
fn ids(world: &World) -> Vec<String> {
    let listed = world.cli(&["quarantine", "list", "--json"]).assert_status(0).json_lines().remove(0);
    listed.as_array().unwrap().iter().map(|object| object["id"].as_str().unwrap().to_owned()).collect()
}
