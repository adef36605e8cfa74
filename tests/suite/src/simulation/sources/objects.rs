//! What is read by windows of time: the three kinds of object, and Apex logs.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::Service;
use tidemark_standins::salesforce::{ApexLog, Record};

use super::{Source, Supply};
use crate::simulation::records::Nature;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    OrdinaryInSeconds,
    OrdinaryInMilliseconds,
    Big,
    EventLog,
    ApexLog,
}

impl Kind {
    pub(super) const OBJECTS: [Self; 6] =
        [Self::OrdinaryInSeconds, Self::OrdinaryInMilliseconds, Self::Big, Self::Big, Self::EventLog, Self::EventLog];

    /// The object, and the field that takes a record's name.
    fn object(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::OrdinaryInSeconds => Some(("SetupAuditTrail", "Display")),
            Self::OrdinaryInMilliseconds => Some(("ApiAnomalyEventStore", "Username")),
            Self::Big => Some(("LoginEvent", "Username")),
            Self::EventLog => Some(("AuraRequestEventLog", "UserName")),
            Self::ApexLog => None,
        }
    }
}

pub(super) struct Objects {
    supply: Rc<Supply>,
    kind: Kind,
}

impl Objects {
    pub(super) fn new(supply: Rc<Supply>, kind: Kind) -> Self {
        if kind == Kind::Big && supply.stage.chance(40) {
            supply.org.configure(|settings| settings.big_object_row_cap = Some(6));
        }
        let objects = Self { supply, kind };
        objects.supply.backlog().into_iter().for_each(|time| objects.add_tie((time, time)));
        objects
    }

    /// Rows of one instant, some of which may surface before the others.
    fn add_tie(&self, (time, latest): (Timestamp, Timestamp)) {
        let Supply { stage, records, org, .. } = &*self.supply;
        for _ in 0..stage.pick(&[1, 1, 1, 2, 3, 7]) {
            let surfaces = stage.pick(&[time, latest, latest]);
            let Some((object, field)) = self.kind.object() else {
                let body = format!("66.0 APEX_CODE,DEBUG\nUSER_DEBUG|{}", records.issue(Nature::Sound));
                org.add_apex_log(ApexLog::new(time, body).visible_from(surfaces));
                continue;
            };
            let has_twin = self.kind == Kind::EventLog && stage.chance(15);
            let name = records.issue(if has_twin { Nature::Twins } else { Nature::Sound });
            let row = Record::at(time).visible_from(surfaces).set(field, name);
            org.insert_all(object, std::iter::repeat_n(row, 1 + usize::from(has_twin)));
        }
    }
}

impl Source for Objects {
    fn name(&self) -> &'static str {
        if self.kind == Kind::ApexLog { "debug" } else { "audit" }
    }

    fn config(&self) -> Value {
        self.supply.timed(match self.kind.object() {
            Some((object, _)) => json!({"type": "eventlog_objects", "objects": [object]}),
            None => json!({"type": "apexlog"}),
        })
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        self.supply.org_service()
    }

    fn produce(&self) {
        (0..self.supply.stage.number(0..=2)).for_each(|_| self.add_tie(self.supply.arrival()));
    }

    fn disturb(&self) {
        self.supply.disturb_org();
    }
}
