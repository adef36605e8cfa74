//! EventLogFile: Hourly files that come late and out of order, and Daily files that complete them and are replaced.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::Service;
use tidemark_standins::salesforce::{LogFile, Replacement, csv_file};

use super::draft::Draft;
use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::lateness::Lateness;
use crate::simulation::records::Nature;
use crate::simulation::stage::{MINUTE, START};

const EVENT_TYPES: [&str; 2] = ["ApexCallout", "Dashboard"];
const HIDDEN: &str = "CLIENT_IP";
const ECHO: &str = "FORWARDED_FOR_IP";
const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

/// The columns between a row's name and its hidden value.
type Middle = &'static [&'static str];
const HOURLY_MIDDLE: Middle = &["URI"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Interval {
    Hourly,
    Daily,
    /// The config has no `interval`, and the org has both kinds of file.
    Both,
    /// The config has no `interval`, and the org has no Hourly files.
    DailyOrg,
}

#[derive(Clone)]
struct Row {
    time: Timestamp,
    draft: Draft,
    /// How many cells it has beyond the header's. Any but 0 puts its hidden value under another name.
    surplus: isize,
}

/// One event type's day.
#[derive(Default)]
struct Day {
    /// All that its next Daily file will hold.
    rows: Vec<Row>,
    /// The Id and the CreatedDate of its Daily file.
    daily: Option<(String, Timestamp)>,
    /// Whether no Daily file has all of `rows`.
    is_due: bool,
    last_hourly_surfaces: Option<Timestamp>,
}

pub(super) struct Files {
    supply: Rc<Supply>,
    interval: Interval,
    event_types: &'static [&'static str],
    /// Where it differs from the Hourly files', Loki does not hide a row that is sent from both.
    daily_middle: Middle,
    /// By event type and midnight.
    days: RefCell<BTreeMap<(&'static str, Timestamp), Day>>,
    /// The event types that have had a file in time for a poll.
    known: RefCell<BTreeSet<&'static str>>,
}

impl Files {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        use Interval::{Both, Daily, DailyOrg, Hourly};
        let stage = &supply.stage;
        let interval = if supply.lateness == Lateness::Default {
            stage.pick(&[Both, Both, Both, Both, Both, DailyOrg, Hourly, Daily])
        } else {
            stage.pick(&[Both, Both, Both, DailyOrg, Hourly, Hourly, Hourly, Hourly, Daily, Daily])
        };
        supply.org.configure(|settings| settings.hourly_files = interval != DailyOrg);
        let event_types = &EVENT_TYPES[..stage.pick(&[1, 1, 2])];
        let daily_middle = stage.pick(&[HOURLY_MIDDLE, HOURLY_MIDDLE, &["RUN_TIME", "URI"], &["RUN_TIME"]]);
        stage.note(|| format!("the files are {interval:?}, and Daily ones have {daily_middle:?}"));
        let files =
            Self { supply, interval, event_types, daily_middle, days: RefCell::default(), known: RefCell::default() };
        files.supply.backlog().into_iter().for_each(|time| files.add((time, time)));
        files
    }

    fn add(&self, arrival: (Timestamp, Timestamp)) {
        let (stage, mut days) = (&self.supply.stage, self.days.borrow_mut());
        let event_type = stage.pick(self.event_types);
        if self.interval == Interval::Hourly {
            let hour = START - HOUR * stage.number(4..=9) as u32;
            return self.publish_hourly(event_type, hour, &self.rows(hour, 60 * MINUTE), arrival);
        }
        let today = arrival.0 - Duration::from_nanos(arrival.0.as_nanosecond() as u64 % DAY.as_nanos() as u64);
        let midnight = today - DAY * stage.pick(&[1, 1, 2]);
        let day = days.entry((event_type, midnight)).or_default();
        let takes_hourly = self.interval == Interval::Both && (day.daily.is_none() || self.spells_alike());
        if takes_hourly && stage.chance(70) {
            let hour = midnight + HOUR * stage.number(21..=23) as u32;
            self.publish_hourly(event_type, hour, &self.some_rows_of(day, hour), arrival);
            (day.is_due, day.last_hourly_surfaces) = (true, day.last_hourly_surfaces.max(Some(arrival.1)));
            if stage.chance(70) {
                return;
            }
        } else {
            day.rows.extend(self.rows(midnight + HOUR * 22, 120 * MINUTE));
        }
        self.publish_daily((event_type, midnight), day, self.supply.arrival());
    }

    fn spells_alike(&self) -> bool {
        self.daily_middle == HOURLY_MIDDLE
    }

    /// Adds rows to a day, and gives those for an Hourly file: not all, and perhaps one that another file has too.
    fn some_rows_of(&self, day: &mut Day, hour: Timestamp) -> Vec<Row> {
        let stage = &self.supply.stage;
        let earlier: Vec<&Row> = day.rows.iter().filter(|row| (hour..hour + HOUR).contains(&row.time)).collect();
        let repeated = (!earlier.is_empty() && stage.chance(40)).then(|| stage.pick(&earlier).clone());
        let new = self.rows(hour, 60 * MINUTE);
        day.rows.extend_from_slice(&new);
        new.into_iter().filter(|_| stage.chance(75)).chain(repeated).collect()
    }

    /// Of a file whose rows start at `first`.
    fn offer(&self, event_type: &'static str, first: Timestamp, (created, surfaces): (Timestamp, Timestamp)) -> Offer {
        let (event_type, reach) = (Some(event_type), self.supply.reach(self.supply.has_poison));
        Offer { event_type, passed: created, reach, ..Offer::new(self.name(), (first, surfaces)) }
    }

    /// No audit can mend a row that does not parse, nor knows of an event type that a wildcard has never seen.
    fn overdue(&self, file: &Offer, rows: &[Row]) -> Option<Timestamp> {
        let is_known = !self.known.borrow_mut().insert(file.event_type?);
        (is_known && rows.iter().all(|row| row.surplus == 0)).then(|| self.supply.overdue(file)).flatten()
    }

    fn offer_rows(&self, file: &Offer, (id, surfaces): (&str, Timestamp), rows: &[Row]) {
        for row in rows {
            let time = Some(row.time).filter(|time| Some(*time) >= file.time && row.surplus == 0);
            let copies = rows.iter().filter(|other| other.draft.name == row.draft.name).count();
            let given = surfaces..Timestamp::MAX;
            self.supply
                .offer(&row.draft.name, Offer { file: Some(id.to_owned()), time, copies, given, ..file.clone() });
        }
    }

    fn publish_hourly(&self, event_type: &'static str, hour: Timestamp, rows: &[Row], arrival: (Timestamp, Timestamp)) {
        let (supply, offer) = (&self.supply, self.offer(event_type, hour, arrival));
        let mut offer = Offer { whole: Some(hour..hour + HOUR), ..offer };
        let overdue = (self.interval == Interval::Hourly).then(|| self.overdue(&offer, rows)).flatten();
        let arrival @ (created, surfaces) = (arrival.0, overdue.unwrap_or(arrival.1));
        let mut text = self.csv(HOURLY_MIDDLE, rows);
        if supply.plants_poison() {
            // A poll may skip its rows with it, so an audit may miss them before that has happened.
            offer.passed = created - Duration::from_secs(1);
            text += &format!("\"{hour:.3}\",\"{} has no closing quote", supply.draft(Nature::Poison).text());
        }
        let file = LogFile::hourly(event_type, hour, text.clone()).created(created).visible_from(surfaces);
        let id = supply.org.add_file(file);
        supply.stage.note(|| format!("{id} is Hourly {event_type} for {hour}, {arrival:?}:\n{text}"));
        if overdue.is_none() && supply.stage.chance(8) {
            // A file without its dates cannot be found again among its day's, so only Loki can hide a repeat.
            let is_compared = self.interval == Interval::Both && !self.spells_alike();
            let fields = &["LogFileLength", "CreatedDate", "LogDate"][..if is_compared { 1 } else { 3 }];
            let field = supply.stage.pick(fields);
            supply.org.blank("EventLogFile", &id, field);
            // A look at any span then reads it.
            if field != "LogFileLength" {
                offer.whole = Some(Timestamp::MIN..Timestamp::MAX);
            }
        }
        self.offer_rows(&offer, (&id, surfaces), rows);
    }

    fn publish_daily(
        &self,
        (event_type, midnight): (&'static str, Timestamp),
        day: &mut Day,
        arrival: (Timestamp, Timestamp),
    ) {
        let Supply { stage, org, .. } = &*self.supply;
        let second = Duration::from_secs(1);
        // A run that dies before it has noted a row must send it again, and Loki hides that only if it is spelt alike.
        let after_hourly = day.last_hourly_surfaces.filter(|_| !self.spells_alike()).map(|time| time + second);
        let after_old = day.daily.as_ref().map(|(_, created)| self.supply.now().max(*created + second));
        let created = [after_hourly, after_old].into_iter().flatten().fold(arrival.0.max(midnight + DAY), Ord::max);
        let offer = self.offer(event_type, midnight + HOUR * 21, (created, created));
        let offer = Offer { whole: Some(midnight..midnight + DAY), ..offer };
        let surfaces = match &day.daily {
            // The last look at a lost row must not fall between a file and its replacement.
            Some(_) if stage.is_audited => self.supply.now(),
            Some(_) => created,
            None => self.overdue(&offer, &day.rows).unwrap_or(created.max(arrival.1)),
        };
        let mut withdrawn_until = stage.file_withdrawn_until.lock();
        *withdrawn_until = withdrawn_until.max(day.daily.as_ref().map(|_| surfaces));
        drop(withdrawn_until);
        stage.shuffle(&mut day.rows);
        let text = self.csv(self.daily_middle, &day.rows);
        let file = LogFile::daily(event_type, midnight, text.clone()).created(created).visible_from(surfaces);
        let id = match &day.daily {
            Some((old, _)) => org.replace_file(old, stage.pick(&[Replacement::SameId, Replacement::NewId]), file),
            None => org.add_file(file),
        };
        day.daily.iter().for_each(|(old, _)| self.supply.offers.withdraw(old, self.supply.now()));
        self.offer_rows(&offer, (&id, surfaces), &day.rows);
        stage.note(|| format!("{id} is Daily {event_type} for {midnight}, {:?}:\n{text}", (created, surfaces)));
        (day.daily, day.is_due) = (Some((id, created)), false);
    }

    fn rows(&self, start: Timestamp, span: u64) -> Vec<Row> {
        let (stage, mut rows, mut time) = (&self.supply.stage, Vec::new(), start);
        for _ in 0..stage.number(1..=6) {
            if stage.chance(60) {
                time = start + stage.length(0..=span - 1);
            }
            let (nature, time, surplus) = match stage.number(1..=20) {
                1 => (Nature::Unfit, time - DAY * 8, 0),
                2..=4 => (Nature::Twins, time, 0),
                5 if stage.hides_values => (Nature::Unfit, time, stage.pick(&[1, -1])),
                _ => (Nature::Sound, time, 0),
            };
            let draft = self.supply.draft(nature);
            let twin = (nature == Nature::Twins).then(|| self.supply.twin_of(&draft));
            rows.extend([draft].into_iter().chain(twin).map(|draft| Row { time, draft, surplus }));
        }
        rows
    }

    fn csv(&self, middle: Middle, rows: &[Row]) -> String {
        let end: &[&str] = if self.supply.stage.hides_values { &[HIDDEN, ECHO] } else { &[] };
        let cells = |Row { time, draft, surplus }: &Row| {
            let mut cells = vec![format!("{time:.3}"), draft.name.clone()];
            cells.resize((2 + middle.len()).strict_add_signed(*surplus), "200".to_owned());
            cells.extend(draft.hidden.iter().flat_map(|hidden| [hidden.clone(), draft.echo()]));
            cells
        };
        csv_file(&[&["TIMESTAMP_DERIVED", "REQUEST_ID"], middle, end].concat(), rows.iter().map(cells))
    }
}

impl Source for Files {
    fn name(&self) -> &'static str {
        "elf"
    }

    fn config(&self) -> Value {
        let supply = &self.supply;
        let event_types = if supply.stage.chance(30) { &["*"][..] } else { self.event_types };
        let mut config = json!({"type": "eventlogfile", "event_types": event_types});
        if matches!(self.interval, Interval::Hourly | Interval::Daily) {
            config["interval"] = format!("{:?}", self.interval).into();
        }
        supply.hiding(supply.skipping(supply.lateness.configure(config)), &[HIDDEN], ECHO)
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

    fn calm_down(&self) {
        for (key, day) in self.days.borrow_mut().iter_mut().filter(|(_, day)| day.is_due) {
            self.publish_daily(*key, day, self.supply.arrival());
        }
    }
}
