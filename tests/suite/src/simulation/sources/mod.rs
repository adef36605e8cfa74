//! Every type of source, each with its stand-in, its config and its way of making records.

mod api;
mod cosmos;
mod files;
mod objects;
mod pubsub;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::{App, Runtime};
use tidemark_standins::api::Position;
use tidemark_standins::{Clock, Salesforce, Service};

use self::objects::Kind;
use super::records::Records;
use super::stage::{MINUTE, START, Stage};

pub(super) const SALESFORCE: &str = "http://127.0.0.1:4001";
/// Every record has surfaced and settled this long after it was made. It is also more than `sweep_after`.
pub(super) const LATEST_ROW: Duration = Duration::from_mins(25);
const SWEEP_AFTER: u64 = 20 * MINUTE;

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

    /// Calls off disturbances that are still to come.
    fn calm_down(&self) {}

    /// A bare position before every record, if there is one.
    fn beginning(&self) -> Option<String> {
        Some((START - Duration::from_hours(6)).to_string())
    }

    /// False where confirming a jump would tell the feed to pass records that are still to come.
    fn may_confirm(&self) -> bool {
        true
    }
}

/// One source or two, each with a backlog.
pub(super) fn choose(supply: &Rc<Supply>) -> Vec<Box<dyn Source>> {
    let stage = &supply.stage;
    let mut families = vec![stage.pick(&[0, 0, 1, 1, 1, 2, 3, 3, 4, 4, 4, 4, 5])];
    families.extend(Some(stage.number(0..=5)).filter(|other| *other != families[0] && stage.chance(15)));
    let build = |family| -> Box<dyn Source> {
        let supply = supply.clone();
        match family {
            0 => Box::new(files::Files::new(supply)),
            1 => Box::new(objects::Objects::new(supply, stage.pick(&Kind::OBJECTS))),
            2 => Box::new(objects::Objects::new(supply, Kind::ApexLog)),
            3 => Box::new(cosmos::Container::new(supply)),
            4 => {
                let position = stage.pick(&[Position::Integer, Position::Time, Position::Time, Position::Opaque]);
                Box::new(api::JsonApi::new(supply, position))
            }
            _ => Box::new(pubsub::Topic::new(supply)),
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
    /// In milliseconds.
    settle_window: u64,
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
        let (has_poison, settle_window) = (stage.chance(35), stage.pick(&[0, 2 * MINUTE]));
        Self { stage: stage.clone(), records: Records::default(), has_poison, clock, org, settle_window }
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

    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Adds the settings of a source with a time cursor.
    fn timed(&self, mut config: Value) -> Value {
        config["lookback"] = "12h".into();
        config["settle_window"] = (self.settle_window / 1000).into();
        config["sweep_after"] = (SWEEP_AFTER / 1000).into();
        config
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

    /// A new record's time, and when it surfaces: at once, within the settle window, or as late as the sweep allows.
    fn arrival(&self) -> (Timestamp, Timestamp) {
        let stage = &self.stage;
        let latest = self.settle_window + SWEEP_AFTER - 5000;
        let lateness = stage.number(0..=stage.pick(&[0, 0, 2000, self.settle_window, latest, latest]));
        let time = self.now() + stage.length(0..=stage.pick(&[0, 2000, MINUTE])) - stage.length(0..=lateness);
        (time, time + Duration::from_millis(lateness))
    }

    /// The times of the records that are there before the first run.
    fn backlog(&self) -> Vec<Timestamp> {
        (0..self.stage.number(0..=3)).map(|_| self.now() - self.stage.length(0..=180 * MINUTE)).collect()
    }
}
