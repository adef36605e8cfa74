//! The same people's logins, as a file's rows or as an object's.

use serde_json::Value;
use tidemark_standins::salesforce::{Record, csv_file};
use tidemark_tests::world::{World, mins};

use crate::elf::{Files, logins};

/// The two ways that a record takes through the transforms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Csv,
    Json,
}

impl Form {
    pub(super) const BOTH: [Self; 2] = [Self::Csv, Self::Json];

    /// A world with one feed, whose source has `settings` in YAML's flow style.
    pub(super) fn world(self, settings: &str) -> World {
        println!("{self:?} with {{{settings}}}");
        World::new(&match self {
            Self::Csv => logins(settings),
            Self::Json => format!("audit: {{type: eventlog_objects, objects: [LoginEvent], {settings}}}"),
        })
    }

    pub(super) fn key(self) -> &'static str {
        if self == Self::Csv { "elf:Login" } else { "audit:LoginEvent" }
    }

    /// Adds (Username, SourceIp) records that all have one time.
    pub(super) fn add(self, world: &World, people: &[(&str, &str)]) {
        if self == Self::Json {
            let at = Record::at(world.now() - mins(30));
            let rows = people.iter().map(|(name, address)| at.clone().set("Username", *name).set("SourceIp", *address));
            return world.salesforce.insert_all("LoginEvent", rows);
        }
        let time = format!("{:.3}", world.hour(2));
        let rows = people.iter().map(|(name, address)| [time.clone(), (*name).to_owned(), (*address).to_owned()]);
        world.add_text(2, csv_file(&["TIMESTAMP_DERIVED", "Username", "SourceIp"], rows));
    }
}

pub(super) fn lines(world: &World) -> Vec<Value> {
    world.loki.entries().iter().map(|entry| entry.json()).collect()
}
