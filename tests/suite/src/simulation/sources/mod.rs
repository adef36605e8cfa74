//! Every type of source, each with its stand-in, its config and its way of making records.

mod api;
mod cosmos;
mod draft;
mod files;
mod listed;
mod objects;
mod pubsub;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::engine::App;
use tidemark_core::net::Runtime;
use tidemark_standins::api::Position;
use tidemark_standins::{Clock, Salesforce, Service};

pub(super) use self::draft::LONGEST_LINE;
use self::objects::Kind;
use super::audit::{Ages, Offer, Offers};
use super::lateness::Lateness;
use super::records::Records;
use super::stage::{MINUTE, START, Stage};

pub(super) const SALESFORCE: &str = "http://127.0.0.1:4001";

pub(super) trait Source {
    fn name(&self) -> &'static str;

    /// Its entry under `sources:`.
    fn config(&self) -> Value;

    /// Its stand-in, with the origin that the config names.
    fn service(&self) -> (&'static str, Arc<dyn Service>);

    fn app(&self, runtime: Runtime) -> App {
        tidemark::app(runtime)
    }

    /// Adds some records.
    fn produce(&self);

    /// Does something that only this kind of service does, such as ending sessions or splitting a range.
    fn disturb(&self);

    /// Calls off disturbances that are still to come, and adds what the service still owes.
    fn calm_down(&self) {}

    /// A bare position before every record, if there is one.
    fn beginning(&self) -> Option<String> {
        Some((START - Duration::from_hours(6)).to_string())
    }

    /// How long the service keeps its records, if a seed can outlast that.
    fn retention(&self) -> Option<Duration> {
        None
    }

    /// The highest integer mark that is not wild.
    fn highest_mark(&self) -> Option<u64> {
        None
    }

    /// False where confirming a jump would tell the feed to pass records that are still to come.
    fn may_confirm(&self) -> bool {
        true
    }
}

/// One source or two, each with a backlog.
pub(super) fn choose(supply: &Rc<Supply>) -> Vec<Box<dyn Source>> {
    let stage = &supply.stage;
    // Only a source with a sweep has any use for more than one.
    let needs_sweep = !matches!(supply.lateness, Lateness::Single { .. });
    let shares: &[u8] =
        if needs_sweep { &[0, 0, 0, 1, 1, 1, 2, 4, 4, 4, 6] } else { &[0, 0, 1, 1, 1, 2, 3, 3, 4, 4, 4, 4, 5, 6] };
    let mut families = vec![stage.pick(shares)];
    families.extend(Some(stage.pick(shares)).filter(|other| *other != families[0] && stage.chance(15)));
    let build = |family| -> Box<dyn Source> {
        let supply = supply.clone();
        match family {
            0 => Box::new(files::Files::new(supply)),
            1 => Box::new(objects::Objects::new(supply, stage.pick(&Kind::OBJECTS))),
            2 => Box::new(objects::Objects::new(supply, Kind::ApexLog)),
            3 => Box::new(cosmos::Container::new(supply)),
            4 if needs_sweep => Box::new(api::JsonApi::new(supply, Position::Time)),
            4 => {
                let position = stage.pick(&[Position::Integer, Position::Time, Position::Time, Position::Opaque]);
                Box::new(api::JsonApi::new(supply, position))
            }
            5 => Box::new(pubsub::Topic::new(supply)),
            _ => Box::new(listed::Listed::new(supply)),
        }
    };
    families.into_iter().map(build).collect()
}

/// What the sources of one seed share.
pub(super) struct Supply {
    stage: Arc<Stage>,
    pub records: Records,
    /// Whether there may be pages and files that cannot be read.
    pub has_poison: bool,
    /// The sources' own, which may be off.
    clock: Clock,
    org: Salesforce,
    pub lateness: Lateness,
    pub ages: Ages,
    pub offers: Arc<Offers>,
}

impl Supply {
    pub(super) fn new(stage: &Arc<Stage>) -> Self {
        let (true_time, skew) = (stage.clone(), stage.skew(2 * MINUTE));
        let clock: Clock = Arc::new(move || true_time.now() + skew);
        let org = Salesforce::new(clock.clone());
        org.configure(|settings| {
            settings.page_size = stage.pick(&[2, 5, 2000]);
            settings.short_pages = stage.chance(20);
            settings.gzip = stage.chance(30);
            settings.widest_query = stage.chance(15).then(|| SignedDuration::from_hours(4));
        });
        let (has_poison, lateness) = (stage.chance(35), Lateness::choose(stage));
        let (ages, offers) = (Ages::choose(stage, lateness), Arc::new(Offers::new(lateness)));
        Self { stage: stage.clone(), records: Records::default(), has_poison, clock, org, lateness, ages, offers }
    }

    pub(super) fn org_config(&self) -> Value {
        let settings = self.org.settings();
        json!({"login_url": SALESFORCE, "client_id": settings.client_id, "client_secret": settings.client_secret})
    }

    fn org_service(&self) -> (&'static str, Arc<dyn Service>) {
        (SALESFORCE, Arc::new(self.org.clone()))
    }

    fn disturb_org(&self) {
        if self.stage.chance(50) { self.org.expire_tokens() } else { self.org.expire_locators() }
    }

    pub(super) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Lets a source skip its poison within a few runs.
    fn skipping(&self, mut config: Value) -> Value {
        if self.has_poison {
            (config["skip_after_failures"], config["skip_after"]) = (self.stage.number(2..=4).into(), "1m".into());
        }
        config
    }

    fn plants_poison(&self) -> bool {
        self.has_poison && self.stage.chance(15)
    }

    /// A new record's time, and when it surfaces.
    fn arrival(&self) -> (Timestamp, Timestamp) {
        self.lateness.arrival(&self.stage, self.now())
    }

    /// Now and then, a time after every sweep at which a record may surface, and the audit still find it.
    fn overdue(&self, offer: &Offer) -> Option<Timestamp> {
        let last = Offer::last_chance(offer.time?, offer.reach).filter(|last| *last > self.now())?;
        let first = offer.passed + self.lateness.beyond_sweeps();
        let room = u64::try_from(last.duration_since(first).as_millis()).ok().filter(|_| self.stage.chance(30))?;
        Some(first + self.stage.length(0..=self.stage.pick(&[room.min(60 * MINUTE), room])))
    }

    /// Notes that the source has a record from now on, or from when it surfaces.
    fn offer(&self, name: &str, mut offer: Offer) {
        if self.stage.now() > START {
            offer.given.start = offer.given.start.max(self.now());
        }
        self.offers.add(name, offer);
    }

    /// The age of the schedule's last look, unless a look `is_blind` to the source's records.
    fn reach(&self, is_blind: bool) -> Duration {
        if is_blind { Duration::ZERO } else { self.ages.last() }
    }

    /// The times of the records that are there before the first run.
    fn backlog(&self) -> Vec<Timestamp> {
        (0..self.stage.number(0..=3)).map(|_| self.now() - self.stage.length(0..=self.lateness.history())).collect()
    }
}
