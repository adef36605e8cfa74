//! A world with one API, and the source that a user would write for it.

use std::ops::{Deref, DerefMut, RangeInclusive};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::{Outcome, Reply};
use tidemark_core::operate::Flag;
use tidemark_core::source::{Finding, Verdict};
use tidemark_standins::api::{
    Auth, Edge, Item, Order, Paging, Position, Quirks, Settings, Shape, TOKEN_PATH, TimeFormat, Vendor, is_listing,
};
use tidemark_standins::{Api, Fault, Hook, LoggedRequest, Server};
use tidemark_tests::world::{Outcomes, Storage, World, mins};

/// The source's name, and so the feed's key.
pub(crate) const KEY: &str = "crm";

pub(crate) const EDGES: [Edge; 2] = [Edge::Inclusive, Edge::Exclusive];
pub(crate) const OWN_PAGING: [Paging; 5] =
    [Paging::LinkHeader, Paging::NextUrl, Paging::Token, Paging::Offset, Paging::Page(1)];

pub(crate) fn by_id() -> Settings {
    Settings::default()
}

pub(crate) fn by_time() -> Settings {
    Settings { position: Position::Time, since: Some(Edge::Inclusive), ..by_id() }
}

/// An API whose replies do not say whether there is more.
pub(crate) fn terse(api: Settings) -> Settings {
    Settings { quirks: Quirks { is_silent_on_more: true, ..api.quirks.clone() }, ..api }
}

pub(crate) fn by_token() -> Settings {
    Settings { position: Position::Opaque, ..by_id() }
}

/// `base` with each type of paging, in each order that the type allows.
pub(crate) fn every_paging(base: &Settings) -> Vec<Settings> {
    let both =
        |paging| [Order::OldestFirst, Order::NewestFirst].map(|order| Settings { paging, order, ..base.clone() });
    [base.clone()].into_iter().chain(OWN_PAGING.into_iter().flat_map(both)).collect()
}

/// Paging by mark, and the API's own in both orders.
pub(crate) fn main_paging(base: &Settings) -> [Settings; 3] {
    let newest_first = Settings { paging: Paging::Token, order: Order::NewestFirst, ..base.clone() };
    [base.clone(), Settings { paging: Paging::LinkHeader, ..base.clone() }, newest_first]
}

/// Each type of mark with each type of paging.
pub(crate) fn every_style() -> Vec<Settings> {
    [every_paging(&by_id()), every_paging(&by_time()), vec![by_token()]].concat()
}

pub(crate) fn oauth2(as_basic_auth: bool) -> Auth {
    let (client_id, client_secret) = ("tidemark".into(), "s3cr+t/&=: x".into());
    Auth::OAuth2 { client_id, client_secret, as_basic_auth, scope: Some("events:read".into()), lifetime: mins(30) }
}

pub(crate) struct Feed {
    world: World,
    pub api: Api,
    pub server: Server,
    source: Value,
}

impl Feed {
    pub(crate) fn new(settings: Settings) -> Self {
        Self::of(World::new(""), settings)
    }

    pub(crate) fn in_real_time(storage: Storage, settings: Settings) -> Self {
        Self::of(World::in_real_time("").stored_in(storage), settings)
    }

    pub(crate) fn of(world: World, settings: Settings) -> Self {
        // Most tests loop over APIs, and a failure must show which it was.
        let Settings { vendor, position, time_format, since, until, order, paging, shape, .. } = &settings;
        println!(
            "{vendor:?} {position:?} {time_format:?} since {since:?} until {until:?} {order:?} {paging:?} {shape:?}"
        );
        let api = Api::new(world.standin_clock(), settings.clone());
        let server = api.serve();
        let source = match settings.vendor {
            Some(vendor) => preset(vendor, &server.url()),
            None => source(&settings, &server.url()),
        };
        Self { world, api, server, source: json!({}) }.with(source)
    }

    /// Lays `settings` over the source's. A null removes a key.
    pub(crate) fn with(mut self, settings: Value) -> Self {
        merge(&mut self.source, settings);
        self.world.sources = format!("{KEY}: {}", self.source);
        self
    }

    /// Adds items that are `step` apart, the first `age` ago.
    pub(crate) fn add(&self, ids: RangeInclusive<i32>, age: SignedDuration, step: SignedDuration) {
        let (first, start) = (*ids.start(), self.now() - age);
        self.api.add_all(ids.map(|id| Item::new(id, start + step * (id - first))));
    }

    pub(crate) fn add_at(&self, id: i32, time: Timestamp) {
        self.api.add(Item::new(id, time));
    }

    /// Makes every reply take this long.
    pub(crate) fn slow_down(&self, delay: SignedDuration) -> Hook {
        let clock = self.clock().clone();
        self.api.traffic().fault_every(is_listing, Fault::alter(move |_| clock.advance(delay)))
    }

    /// Changes the JSON of every reply from now on.
    pub(crate) fn rewrite(&self, change: impl Fn(&mut Value) + Send + Sync + 'static) -> Hook {
        let alter = move |reply: &mut tidemark_standins::Reply| {
            let mut body = serde_json::from_str(&reply.body_text()).unwrap();
            change(&mut body);
            reply.body = body.to_string().into();
        };
        self.api.traffic().fault_every(is_listing, Fault::alter(alter))
    }

    /// Adds an item with this JSON at `time`.
    pub(crate) fn add_json(&self, id: i32, time: Timestamp, item: Value) {
        self.api.add(Item::new(id, time).text(item.to_string()));
    }

    /// What the doctor finds wrong, if anything.
    pub(crate) fn diagnosis(&self) -> Option<String> {
        let mut failure = None;
        let note = |subject: &str, finding: Finding| {
            if subject.contains(KEY) && finding.verdict == Verdict::Failed {
                failure = Some(finding.detail);
            }
        };
        // Its test line must not count among the feed's.
        let text = self.config_text();
        let without_loki: Vec<&str> = text.lines().filter(|line| !line.starts_with("loki:")).collect();
        let config = Config::parse("tidemark.yaml", without_loki.join("\n").as_bytes()).unwrap();
        self.call(async |app, _| app.doctor(&config, None, async |_, _, _| Vec::new(), note).await);
        failure
    }

    pub(crate) fn flags(&self) -> Vec<Flag> {
        self.call(async |app, config| app.health(config).await.unwrap()).feeds.remove(0).flags
    }

    pub(crate) fn run_after(&self, pause: SignedDuration) -> Reply {
        self.advance(pause);
        self.run()
    }

    /// Asserts that a run catches up, and gives how many records it delivered.
    #[track_caller]
    pub(crate) fn poll(&self) -> u64 {
        self.run().assert_caught_up().delivered()
    }

    #[track_caller]
    pub(crate) fn poll_after(&self, pause: SignedDuration) -> u64 {
        self.advance(pause);
        self.poll()
    }

    /// Asserts that a run is held, and gives how many records it delivered.
    #[track_caller]
    pub(crate) fn held_after(&self, pause: SignedDuration) -> u64 {
        self.run_after(pause).assert_all(Outcome::Held).delivered()
    }

    pub(crate) fn checkpoint(&self) -> Value {
        self.checkpoints.get(KEY)
    }

    /// The cursor's mark as text, if it has one.
    pub(crate) fn mark(&self) -> String {
        self.checkpoints.cursor(KEY)["mark"].as_str().unwrap_or_default().to_owned()
    }

    pub(crate) fn requests(&self) -> Vec<LoggedRequest> {
        self.api.traffic().requests()
    }

    pub(crate) fn statuses(&self) -> Vec<u16> {
        self.requests().iter().map(|request| request.status).collect()
    }

    #[track_caller]
    pub(crate) fn assert_shows(&self, ids: impl IntoIterator<Item = impl ToString>) {
        let field = self.api.settings().vendor.map_or("id", Vendor::id_field);
        self.assert_shown(field, ids.into_iter().map(|id| id.to_string()));
    }

    /// As [`Self::assert_shows`], and that no item was sent twice.
    #[track_caller]
    pub(crate) fn assert_delivered_once(&self, ids: impl IntoIterator<Item = impl ToString>) {
        self.assert_shows(ids);
        self.assert_nothing_sent_twice();
    }

    #[track_caller]
    pub(crate) fn assert_no_flag(&self) {
        let item = self.checkpoint();
        let flags =
            ["held", "gap", "cursor_reset", "last_error", "quarantined", "pages_skipped", "consecutive_failures"];
        assert!(flags.iter().all(|flag| item[flag].is_null() || item[flag] == 0), "{item}");
    }

    #[track_caller]
    pub(crate) fn assert_no_request_refused(&self) {
        let refused = self.requests().into_iter().find(|request| request.status != 200);
        assert!(refused.is_none(), "{refused:?}");
    }
}

fn preset(vendor: Vendor, origin: &str) -> Value {
    let (preset, path) = match vendor {
        Vendor::Okta => ("okta", ""),
        Vendor::GitHub => ("github_audit", vendor.path()),
        Vendor::Slack => ("slack_audit", ""),
        Vendor::OnePassword => ("1password", ""),
        Vendor::Cloudflare => ("cloudflare", vendor.path()),
    };
    json!({"type": "http", "preset": preset, "url": format!("{origin}{path}"), "token": Vendor::TOKEN})
}

/// The least that describes the API: nothing about its order, its page size, or how its bounds treat ties.
fn source(api: &Settings, origin: &str) -> Value {
    let format = match api.time_format {
        TimeFormat::Rfc3339 => None,
        TimeFormat::EpochSeconds => Some("seconds"),
        TimeFormat::EpochMilliseconds => Some("milliseconds"),
    };
    let until = api.until.and(Some("until"));
    let watermark = match api.position {
        Position::Integer => json!({"type": "integer", "from": "id", "param": "since", "max_jump": 1000}),
        Position::Time => json!({"type": "timestamp", "param": "since", "format": format, "until_param": until}),
        Position::Opaque => json!({"type": "opaque", "from": "meta.cursor", "param": "since"}),
    };
    let paging = match api.paging {
        Paging::None => json!({"type": "watermark"}),
        Paging::LinkHeader => json!({"type": "link_header"}),
        Paging::NextUrl => json!({"type": "next_url", "from": "meta.next_url"}),
        Paging::Token => json!({"type": "token", "from": "meta.next_token", "param": "page_token"}),
        Paging::Offset => json!({"type": "offset"}),
        Paging::Page(first) => json!({"type": "page", "first_page": first}),
    };
    let mut source = match &api.auth {
        Auth::None => json!({}),
        Auth::Header(name, value) => json!({"headers": {name: value}}),
        Auth::Query(name, value) => json!({"query": {name: value}}),
        Auth::Basic(username, password) => json!({"username": username, "password": password}),
        Auth::OAuth2 { client_id, client_secret, as_basic_auth, scope, .. } => json!({"oauth2": {
            "token_url": format!("{origin}{TOKEN_PATH}"), "client_id": client_id, "client_secret": client_secret,
            "scope": scope, "basic_auth": as_basic_auth,
        }}),
    };
    let rest = json!({
        "type": "http", "url": format!("{origin}{}", api.path()), "method": api.method.as_str(),
        "items_field": (api.shape == Shape::Envelope).then_some("data.items"),
        "id_field": "id", "timestamp_field": "created_at", "watermark": watermark, "paging": paging,
    });
    merge(&mut source, rest);
    source
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(patch) = patch else { return *target = patch };
    if target.is_null() {
        *target = json!({});
    }
    for (key, value) in patch {
        if value.is_null() {
            target.as_object_mut().unwrap().remove(&key);
        } else {
            merge(&mut target[key], value);
        }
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
