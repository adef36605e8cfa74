//! One feed with a sweep, whether of Salesforce or of a JSON API, as a newcomer would write it.

use std::ops::{Deref, DerefMut, Range};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_standins::api::{Edge, Item, Order, Paging, Position, Settings, Vendor};
use tidemark_standins::salesforce::{ApexLog, Record, is_login};
use tidemark_standins::{Api, Fault, Hook, Server, Traffic};
use tidemark_tests::world::{Outcomes, Storage, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Its name, and the field that tells the tests' rows apart.
    Object(&'static str, &'static str),
    ApexLogs,
    Preset(Vendor),
    /// Paged by asking again from the new mark.
    ByMark,
    /// Newest first, by tokens.
    ByToken,
    /// By links, with no parameter for a window's end.
    OpenEnded,
}

pub(super) const ORDINARY: Kind = Kind::Object("LoginHistory", "Browser");
pub(super) const BIG: Kind = Kind::Object("LoginEvent", "Username");
pub(super) const EVENT_LOG: Kind = Kind::Object("LoginEventLog", "UserName");
pub(super) const GITHUB: Kind = Kind::Preset(Vendor::GitHub);
pub(super) const MAIN_KINDS: [Kind; 6] = [ORDINARY, BIG, EVENT_LOG, GITHUB, Kind::ByMark, Kind::ByToken];

pub(super) fn every_kind() -> impl Iterator<Item = Kind> {
    MAIN_KINDS.into_iter().chain([
        Kind::Object("ApiAnomalyEventStore", "Username"),
        Kind::Object("IdpEventLog", "IdentityUsed"),
        Kind::ApexLogs,
        Kind::Preset(Vendor::Slack),
        Kind::Preset(Vendor::Cloudflare),
        Kind::OpenEnded,
    ])
}

pub(super) struct Feed {
    world: World,
    kind: Kind,
    api: Option<(Api, Server)>,
}

impl Feed {
    pub(super) fn new(kind: Kind) -> Self {
        Self::with(kind, json!({}))
    }

    pub(super) fn with(kind: Kind, keys: Value) -> Self {
        Self::stored_in(Storage::Folders, kind, keys)
    }

    pub(super) fn stored_in(storage: Storage, kind: Kind, keys: Value) -> Self {
        // Most tests loop over kinds, and a failure must show which it was.
        println!("{kind:?} with {keys}");
        let mut world = World::new("").stored_in(storage);
        let timed = Settings { position: Position::Time, since: Some(Edge::Inclusive), ..Settings::default() };
        let bounded = Settings { until: Some(Edge::Exclusive), ..timed.clone() };
        let settings = match kind {
            Kind::Object(..) | Kind::ApexLogs => None,
            Kind::Preset(vendor) => Some(vendor.settings()),
            Kind::ByMark => Some(bounded),
            Kind::ByToken => Some(Settings { paging: Paging::Token, order: Order::NewestFirst, ..bounded }),
            Kind::OpenEnded => Some(Settings { paging: Paging::LinkHeader, ..timed }),
        };
        let api =
            settings.map(|settings| Api::new(world.standin_clock(), settings)).map(|api| (api.clone(), api.serve()));
        let url = api.as_ref().map(|(api, server)| format!("{}{}", server.url(), api.settings().path()));
        let generic = |until: Option<&str>, paging: Value| {
            let mut watermark = json!({"type": "timestamp", "param": "since"});
            until.inspect(|name| watermark["until_param"] = json!(name));
            json!({
                "type": "http", "url": url, "items_field": "data.items", "id_field": "id",
                "timestamp_field": "created_at", "watermark": watermark, "paging": paging,
            })
        };
        let preset = |name: &str| json!({"type": "http", "preset": name, "url": url, "token": Vendor::TOKEN});
        let mut source = match kind {
            Kind::Object(name, _) => json!({"type": "eventlog_objects", "objects": [name]}),
            Kind::ApexLogs => json!({"type": "apexlog"}),
            Kind::Preset(Vendor::GitHub) => preset("github_audit"),
            Kind::Preset(Vendor::Slack) => preset("slack_audit"),
            Kind::Preset(_) => preset("cloudflare"),
            Kind::ByMark => generic(Some("until"), json!({"type": "watermark"})),
            Kind::ByToken => {
                generic(Some("until"), json!({"type": "token", "from": "meta.next_token", "param": "page_token"}))
            }
            Kind::OpenEnded => generic(None, json!({"type": "link_header"})),
        };
        for (key, value) in keys.as_object().unwrap() {
            source[key] = value.clone();
        }
        world.sources = format!("audit: {source}");
        Self { world, kind, api }
    }

    pub(super) fn key(&self) -> String {
        if let Kind::Object(name, _) = self.kind { format!("audit:{name}") } else { "audit".to_owned() }
    }

    pub(super) fn api(&self) -> &Api {
        &self.api.as_ref().expect("a JSON API").0
    }

    pub(super) fn traffic(&self) -> &Traffic {
        self.api.as_ref().map_or(self.salesforce.traffic(), |(api, _)| api.traffic())
    }

    pub(super) fn set_page_size(&self, size: usize) {
        match &self.api {
            Some((api, _)) => api.configure(|settings| settings.page_size = size),
            None => self.salesforce.configure(|settings| settings.page_size = size),
        }
    }

    /// Adds a record that can be read `delay` after its time.
    pub(super) fn add(&self, number: i32, time: Timestamp, delay: SignedDuration) {
        match self.kind {
            Kind::Object(name, field) => {
                self.salesforce
                    .insert(name, Record::at(time).visible_from(time + delay).set(field, number.to_string()));
            }
            Kind::ApexLogs => {
                let log = ApexLog::new(time, json!({"number": number}).to_string());
                self.salesforce.add_apex_log(log.visible_from(time + delay));
            }
            _ => self.api().add(Item::new(number, time).visible_from(time + delay)),
        }
    }

    /// Adds prompt records that are `step` apart.
    pub(super) fn add_many(&self, numbers: Range<i32>, first: Timestamp, step: SignedDuration) {
        (0..).zip(numbers).for_each(|(index, number)| self.add(number, first + step * index, SignedDuration::ZERO));
    }

    /// Makes every reply take this long.
    pub(super) fn slow_down(&self, delay: SignedDuration) -> Hook {
        let clock = self.clock().clone();
        self.traffic().fault_every(|request| !is_login(request), Fault::alter(move |_| clock.advance(delay)))
    }

    /// Asserts that a run catches up, and gives how many records it delivered.
    #[track_caller]
    pub(super) fn poll_after(&self, pause: SignedDuration) -> u64 {
        self.advance(pause);
        self.run().assert_caught_up().delivered()
    }

    #[track_caller]
    pub(super) fn poll_for(&self, length: SignedDuration, every: SignedDuration) {
        if self.checkpoint().is_null() {
            self.poll_after(SignedDuration::ZERO);
        }
        for _ in 0..length.as_secs() / every.as_secs() {
            self.poll_after(every);
        }
    }

    /// The requests since this was last asked, without those that a login takes.
    pub(super) fn take_calls(&self) -> usize {
        let calls = self
            .traffic()
            .requests()
            .iter()
            .filter(|request| request.status != 401 && !request.path.contains("oauth"))
            .count();
        self.traffic().clear_requests();
        calls
    }

    pub(super) fn checkpoint(&self) -> Value {
        self.checkpoints.get(&self.key())
    }

    pub(super) fn field(&self) -> &'static str {
        match self.kind {
            Kind::Object(_, field) => field,
            Kind::ApexLogs => "number",
            Kind::Preset(vendor) => vendor.id_field(),
            _ => "id",
        }
    }

    pub(super) fn shows(&self, number: i32) -> bool {
        self.shown(self.field()).contains(&number.to_string())
    }

    #[track_caller]
    pub(super) fn assert_delivered_once(&self, numbers: impl IntoIterator<Item = i32>) {
        self.assert_shown(self.field(), numbers.into_iter().map(|number| number.to_string()));
        self.assert_nothing_sent_twice();
    }

    #[track_caller]
    pub(super) fn assert_no_flag(&self) {
        let health = json!(self.call(async |app, config| app.health(config).await.unwrap()));
        assert_eq!(health["feeds"][0]["flags"], json!([]), "{}", self.checkpoint());
    }
}

impl Deref for Feed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Feed {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
