//! EventLogFile: Hourly files that come late and out of order, and Daily files that are replaced.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::Service;
use tidemark_standins::salesforce::{LogFile, Replacement, csv_file};

use super::{Source, Supply};
use crate::simulation::records::Nature;
use crate::simulation::stage::{MINUTE, START};

const EVENT_TYPES: [&str; 2] = ["ApexCallout", "Dashboard"];
const COLUMNS: [&str; 2] = ["TIMESTAMP_DERIVED", "REQUEST_ID"];

type Row = [String; 2];
/// An event type, and the start of a day.
type Day = (&'static str, Timestamp);

pub(super) struct Files {
    supply: Rc<Supply>,
    is_hourly: bool,
    event_types: &'static [&'static str],
    /// The Id and the rows of each Daily file.
    days: RefCell<BTreeMap<Day, (String, Vec<Row>)>>,
}

impl Files {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        let (is_hourly, event_types) = (supply.stage.chance(60), &EVENT_TYPES[..supply.stage.pick(&[1, 1, 2])]);
        let files = Self { supply, is_hourly, event_types, days: RefCell::default() };
        files.supply.backlog().into_iter().for_each(|time| files.add((time, time)));
        files
    }

    fn add(&self, arrival: (Timestamp, Timestamp)) {
        let event_type = self.supply.stage.pick(self.event_types);
        if self.is_hourly { self.add_hourly(event_type, arrival) } else { self.add_daily(event_type, arrival) }
    }

    fn add_hourly(&self, event_type: &str, (created, surfaces): (Timestamp, Timestamp)) {
        let supply = &self.supply;
        let hour = START - Duration::from_hours(supply.stage.number(4..=9));
        let mut text = csv_file(&COLUMNS, self.rows(hour, 60 * MINUTE));
        if supply.plants_poison() {
            text += &format!("\"{hour:.3}\",\"{} has no closing quote", supply.records.issue(Nature::Poison));
        }
        let id = supply.org.add_file(LogFile::hourly(event_type, hour, text).created(created).visible_from(surfaces));
        if supply.stage.chance(8) {
            supply.org.blank("EventLogFile", &id, supply.stage.pick(&["CreatedDate", "LogDate", "LogFileLength"]));
        }
    }

    fn add_daily(&self, event_type: &'static str, (created, surfaces): (Timestamp, Timestamp)) {
        let (stage, org, mut days) = (&self.supply.stage, &self.supply.org, self.days.borrow_mut());
        let day = START - Duration::from_hours(12 + 24 * stage.number(1..=3));
        let (old_id, mut rows) = days.remove(&(event_type, day)).unwrap_or_default();
        rows.extend(self.rows(day, 120 * MINUTE));
        stage.shuffle(&mut rows);
        let file = LogFile::daily(event_type, day, csv_file(&COLUMNS, &rows));
        let id = if old_id.is_empty() {
            org.add_file(file.created(created).visible_from(surfaces))
        } else {
            org.replace_file(&old_id, stage.pick(&[Replacement::SameId, Replacement::NewId]), file)
        };
        days.insert((event_type, day), (id, rows));
    }

    fn rows(&self, start: Timestamp, span: u64) -> Vec<Row> {
        let (stage, mut rows, mut time) = (&self.supply.stage, Vec::new(), start);
        for _ in 0..stage.number(1..=6) {
            if stage.chance(60) {
                time = start + stage.length(0..=span - 1);
            }
            let (nature, copies, time) = match stage.number(1..=20) {
                1 => (Nature::Unfit, 1, time - Duration::from_hours(8 * 24)),
                2..=4 => (Nature::Twins, 2, time),
                _ => (Nature::Sound, 1, time),
            };
            rows.extend(std::iter::repeat_n([format!("{time:.3}"), self.supply.records.issue(nature)], copies));
        }
        rows
    }
}

impl Source for Files {
    fn name(&self) -> &'static str {
        "elf"
    }

    fn config(&self) -> Value {
        let event_types = if self.supply.stage.chance(30) { &["*"][..] } else { self.event_types };
        let interval = if self.is_hourly { "Hourly" } else { "Daily" };
        let config = json!({"type": "eventlogfile", "interval": interval, "event_types": event_types});
        self.supply.skipping(self.supply.timed(config))
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        self.supply.org_service()
    }

    fn produce(&self) {
        (0..self.supply.stage.number(0..=2)).for_each(|_| self.add(self.supply.arrival()));
    }

    fn disturb(&self) {
        self.supply.disturb_org();
    }
}
