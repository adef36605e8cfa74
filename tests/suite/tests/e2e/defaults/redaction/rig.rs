//! Sources with transforms, and what they leave behind.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::api::{Edge, Item, Paging, Position, Settings};
use tidemark_standins::salesforce::csv_file;
use tidemark_standins::{Api, Server};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use crate::elf::{Files, logins};

/// The transforms of docs/shaping.md.
pub(super) const MANUAL: &str = "transforms: [{action: drop_row, match: {URI: '/health*'}}, \
    {action: hash, fields: [USER_NAME], salt: pepper}, {action: mask, fields: [CLIENT_IP, SOURCE_IP]}]";

/// A world with one Login file, whose rows also get a time.
pub(super) fn with_file(settings: &str, columns: &[&str], rows: &[&[&str]]) -> World {
    let world = World::new(&logins(settings));
    let time = format!("{:.3}", world.hour(2));
    let rows = rows.iter().map(|row| row.iter().copied().chain([&*time]).map(str::to_owned).collect::<Vec<_>>());
    world.add_text(2, csv_file(&[columns, &["TIMESTAMP_DERIVED"]].concat(), rows));
    world
}

/// A world with the API `crm`.
pub(super) struct Crm {
    world: World,
    pub api: Api,
    source: Value,
    _server: Server,
}

impl Crm {
    /// `id_field` may be empty.
    pub(super) fn new(position: Position, id_field: &str, transforms: Value) -> Self {
        let (world, mut settings) = (World::new(""), Settings { position, page_size: 100, ..Settings::default() });
        let mut source = match position {
            Position::Time => {
                (settings.since, settings.paging) = (Some(Edge::Inclusive), Paging::LinkHeader);
                json!({"watermark": {"type": "timestamp", "param": "since"}, "paging": {"type": "link_header"}})
            }
            Position::Integer => {
                json!({"watermark": {"type": "integer", "from": "id", "param": "since", "max_jump": 9999}})
            }
            Position::Opaque => json!({"watermark": {"type": "opaque", "from": "meta.cursor", "param": "since"}}),
        };
        let api = Api::new(world.standin_clock(), settings);
        let server = api.serve();
        (source["type"], source["url"]) = (json!("http"), json!(format!("{}{}", server.url(), api.settings().path())));
        (source["items_field"], source["timestamp_field"]) = (json!("data.items"), json!("created_at"));
        if !id_field.is_empty() {
            source["id_field"] = json!(id_field);
        }
        let mut crm = Self { world, api, source, _server: server };
        crm.transform(transforms);
        crm
    }

    pub(super) fn transform(&mut self, transforms: Value) {
        self.source["transforms"] = transforms;
        self.world.sources = format!("crm: {}", self.source);
    }

    /// Every item has the same time.
    pub(super) fn add(&self, id: i32, item: Value) {
        self.add_at(id, "2026-07-01T11:30:00Z".parse().unwrap(), item);
    }

    pub(super) fn add_at(&self, id: i32, time: Timestamp, mut item: Value) {
        item["created_at"] = json!(time);
        self.api.add(Item::new(id, time).text(item.to_string()));
    }
}

impl Deref for Crm {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Crm {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}

pub(super) fn edit(action: &str, fields: &[&str]) -> Value {
    match action {
        "hash" => json!([{"action": action, "fields": fields, "salt": "pepper"}]),
        _ => json!([{"action": action, "fields": fields}]),
    }
}

pub(super) fn lines(world: &World) -> Vec<Value> {
    world.loki.entries().iter().map(|entry| entry.json()).collect()
}

/// The line that `transforms` make of one item, without its time.
pub(super) fn redacted(transforms: Value, item: Value) -> Value {
    let crm = Crm::new(Position::Time, "", transforms);
    crm.add(1, item);
    crm.run().assert_caught_up();
    let mut line = lines(&crm).remove(0);
    line.as_object_mut().unwrap().shift_remove("created_at");
    line
}

/// Runs until every sweep is done, and gives how many records that delivered.
pub(super) fn sweep(world: &World) -> u64 {
    let run = |pause| {
        world.advance(pause);
        world.run().assert_caught_up().delivered()
    };
    [mins(5), hours(2), hours(7), days(2)].map(run).iter().sum()
}

/// The bytes of each file below `path`.
pub(super) fn stored(path: &Path) -> Vec<Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| stored(&entry.unwrap().path())).collect(),
        Err(_) => fs::read(path).into_iter().collect(),
    }
}

#[track_caller]
pub(super) fn assert_nowhere(world: &World, secret: &str) {
    let files = stored(world.folder()).into_iter().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for place in files.chain([format!("{:?}", world.loki.entries())]) {
        assert!(!place.contains(secret), "{secret} is in {place:.2000}");
    }
}
