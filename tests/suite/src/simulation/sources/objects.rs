//! What is read by windows of time: the three kinds of object, and Apex logs.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::Service;
use tidemark_standins::salesforce::{ApexLog, Record};

use super::draft::Draft;
use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::records::Nature;
use crate::simulation::stage::MINUTE;

/// In milliseconds, for [`Kind::AnomalyStore`].
const LONGEST_UNSTORED: u64 = 180 * MINUTE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    OrdinaryInSeconds,
    /// Ordinary, in milliseconds, with rows that are stored long after their EventDate.
    AnomalyStore,
    /// Ordinary, with rows that are known by their content.
    IdpEventLog,
    Big,
    EventLog,
    ApexLog,
}

impl Kind {
    pub(super) const OBJECTS: [Self; 7] = [
        Self::OrdinaryInSeconds,
        Self::AnomalyStore,
        Self::IdpEventLog,
        Self::Big,
        Self::Big,
        Self::EventLog,
        Self::EventLog,
    ];

    /// The object, and the field that takes a record's name.
    fn object(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::OrdinaryInSeconds => Some(("SetupAuditTrail", "Display")),
            Self::AnomalyStore => Some(("LoginAnomalyEventStore", "Username")),
            Self::IdpEventLog => Some(("IdpEventLog", "IdentityUsed")),
            Self::Big => Some(("LoginEvent", "Username")),
            Self::EventLog => Some(("AuraRequestEventLog", "UserName")),
            Self::ApexLog => None,
        }
    }

    /// The field that transforms name.
    fn hidden_field(self) -> &'static str {
        match self {
            Self::OrdinaryInSeconds => "Action",
            Self::AnomalyStore => "Summary",
            Self::IdpEventLog => "InitiatedBy",
            Self::Big => "SourceIp",
            Self::EventLog => "RequestIdentifier",
            Self::ApexLog => "Operation",
        }
    }

    /// The field without which a row cannot become an entry.
    fn time_field(self) -> &'static str {
        match self {
            Self::OrdinaryInSeconds => "CreatedDate",
            Self::AnomalyStore | Self::Big => "EventDate",
            Self::IdpEventLog | Self::EventLog => "Timestamp",
            Self::ApexLog => "SystemModstamp",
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
        if supply.stage.chance(15) {
            supply.org.configure(|settings| settings.newest_api_version = 64);
        }
        let objects = Self { supply, kind };
        objects.supply.backlog().into_iter().for_each(|time| objects.add_tie((time, time)));
        objects
    }

    /// Rows of one instant, some of which may surface before the others.
    fn add_tie(&self, (time, latest): (Timestamp, Timestamp)) {
        let Supply { stage, org, .. } = &*self.supply;
        let reach = self.supply.ages.last_below(self.retention().unwrap_or(Duration::MAX));
        let is_stored_late = self.kind == Kind::AnomalyStore;
        // An audit asks for those by EventDate, and this org times out a query that does not bound CreatedDate.
        let reach = if is_stored_late && org.settings().widest_query.is_some() { Duration::ZERO } else { reach };
        let offer = Offer { reach, ..Offer::new(self.name(), (time, time)) };
        let earliest = time - Duration::from_millis(if is_stored_late { LONGEST_UNSTORED } else { 0 });
        let overdue = self.supply.overdue(&Offer { time: Some(earliest), ..offer.clone() });
        let latest = overdue.unwrap_or(latest);
        for _ in 0..stage.pick(&[1, 1, 1, 2, 3, 7]) {
            let surfaces = stage.pick(&[time, latest, latest]);
            let has_twin = self.kind == Kind::EventLog && stage.chance(15);
            let lacks_time = !has_twin && overdue.is_none() && stage.chance(3);
            let nature = if has_twin { Nature::Twins } else { Nature::Sound };
            let draft = self.supply.draft(if lacks_time { Nature::Unfit } else { nature });
            let (copies, given) = (1 + usize::from(has_twin), surfaces..Timestamp::MAX);
            let happened = if is_stored_late { time - stage.length(0..=LONGEST_UNSTORED) } else { time };
            // To an audit, an event from before the feed's start is left out, whenever it was stored.
            let audited = Some(happened).filter(|it| !lacks_time && *it >= self.supply.lateness.latest_start());
            self.supply.offer(&draft.name, Offer { time: audited, copies, given, ..offer.clone() });
            let (object, id) = match self.kind.object() {
                Some((object, field)) => {
                    let mut row = Record::at(time).visible_from(surfaces);
                    if is_stored_late {
                        row = row.set("EventDate", happened.to_string());
                    }
                    let filled = |draft: &Draft| {
                        row.clone().set(field, draft.text()).set(self.kind.hidden_field(), draft.hidden.clone())
                    };
                    org.insert_all(object, has_twin.then(|| filled(&self.supply.twin_of(&draft))));
                    (object, org.insert(object, filled(&draft)))
                }
                None => {
                    let body = format!("66.0 APEX_CODE,DEBUG\nUSER_DEBUG|{}", draft.text());
                    let id = org.add_apex_log(ApexLog::new(time, body).visible_from(surfaces));
                    if let Some(hidden) = draft.hidden {
                        org.update("ApexLog", &id, self.kind.hidden_field(), hidden.clone());
                        org.update("ApexLog", &id, "Request", hidden);
                    }
                    ("ApexLog", id)
                }
            };
            if lacks_time {
                org.blank(object, &id, self.kind.time_field());
            }
            if matches!(self.kind, Kind::OrdinaryInSeconds | Kind::AnomalyStore) && stage.chance(20) {
                org.recycle(object, &id);
            }
        }
    }
}

impl Source for Objects {
    fn name(&self) -> &'static str {
        if self.kind == Kind::ApexLog { "debug" } else { "audit" }
    }

    fn config(&self) -> Value {
        let (config, echo) = match self.kind.object() {
            Some((object, field)) => (json!({"type": "eventlog_objects", "objects": [object]}), field),
            None => (json!({"type": "apexlog"}), "Request"),
        };
        self.supply.hiding(self.supply.lateness.configure(config), &[self.kind.hidden_field()], echo)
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

    fn retention(&self) -> Option<Duration> {
        (self.kind == Kind::ApexLog).then_some(Duration::from_hours(24))
    }
}
