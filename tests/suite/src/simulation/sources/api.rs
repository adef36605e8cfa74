//! A JSON API with any type of mark and of paging, whose marks may jump or be wild.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::Offset as Zone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_standins::api::{EVENTS_PATH, Edge, Item, Order, Paging, Position, Quirks, Settings};
use tidemark_standins::{Api, Service};

use super::draft::{LOGIN, hidden_key};
use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::lateness::Lateness;
use crate::simulation::leaks::FIRST_MARK;
use crate::simulation::records::Nature;
use crate::simulation::stage::START;

const ORIGIN: &str = "http://127.0.0.1:4003";
const MAX_JUMP: u64 = 1000;
const WILD: u64 = 500_000;

pub(super) struct JsonApi {
    supply: Rc<Supply>,
    api: Api,
    settings: Settings,
    page_size: Option<usize>,
    /// Whether a far mark is one item's alone. If not, the ids that follow go on from it.
    has_wild_marks: bool,
    /// With an integer mark, that hides the marks too.
    hides_keys: bool,
    last_id: Cell<u64>,
    /// Kept apart, so that a tie is only as large as it is meant to be.
    used_times: RefCell<BTreeSet<Timestamp>>,
}

fn quirks(Supply { stage, lateness, .. }: &Supply, api: &Settings) -> Quirks {
    let spans = if *lateness == Lateness::Default { [240, 1440] } else { [20, 240] };
    let is_opaque = api.position == Position::Opaque;
    Quirks {
        is_silent_on_more: stage.chance(50),
        counts: !is_opaque && stage.chance(30),
        omits_empty_items: stage.chance(20),
        end_of_list: [json!(null), json!(false), json!(0), json!(-1), json!({})][stage.number(0..=4) as usize].clone(),
        // Paging by mark cannot tell whether a tie is whole at the end of a short window, and fails there.
        max_span: Some(SignedDuration::from_mins(stage.pick(&spans)))
            .filter(|_| api.until.is_some() && api.paging != Paging::None && stage.chance(40)),
        takes_token_alone: api.paging == Paging::Token && stage.chance(40),
        empty_pages: stage.pick(&[0, 0, 0, 2]),
        local_zone: stage.chance(15).then(|| Zone::constant(-8)),
        speaks_latin_1: stage.chance(15),
        ..Quirks::default()
    }
}

impl JsonApi {
    pub(super) fn new(supply: Rc<Supply>, position: Position) -> Self {
        use Paging::{LinkHeader, NextUrl, Offset, Page, Token};
        let stage = &supply.stage;
        let mut settings = Settings { position, page_size: stage.number(4..=8) as usize, ..Settings::default() };
        if position != Position::Opaque {
            settings.since = Some(stage.pick(&[Edge::Inclusive, Edge::Exclusive]));
            if stage.chance(70) {
                settings.paging = stage.pick(&[LinkHeader, LinkHeader, LinkHeader, NextUrl, Token, Offset, Page(1)]);
                settings.order = stage.pick(&[Order::OldestFirst, Order::OldestFirst, Order::NewestFirst]);
            }
        }
        if position == Position::Time {
            settings.until = stage.pick(&[None, Some(Edge::Inclusive), Some(Edge::Exclusive)]);
        }
        settings.quirks = quirks(&supply, &settings);
        let takes_page_size =
            position != Position::Opaque && matches!(settings.paging, Paging::None | Offset | Page(_));
        // The API may keep to less than the config says.
        let page_size = stage.pick(&[None, Some(settings.page_size), Some(1000)]).filter(|_| takes_page_size);
        stage.note(|| format!("{settings:?}, with a page_size of {page_size:?}"));
        let (api, has_wild_marks) = (Api::new(supply.clock.clone(), settings.clone()), stage.chance(60));
        let hides_keys = stage.hides_values && stage.chance(40);
        let this = Self {
            supply,
            api,
            settings,
            page_size,
            has_wild_marks,
            hides_keys,
            last_id: Cell::new(if hides_keys { FIRST_MARK } else { 0 }),
            used_times: RefCell::default(),
        };
        // The first step from the configured start is free, so it must not be the wild one.
        for time in this.supply.backlog().into_iter().chain([this.supply.now()]) {
            this.add(Nature::Sound, this.next_id(), (this.unused(time), time));
        }
        this
    }

    fn next_id(&self) -> u64 {
        self.last_id.set(self.last_id.get() + self.supply.stage.number(1..=3));
        self.last_id.get()
    }

    fn unused(&self, mut time: Timestamp) -> Timestamp {
        while !self.used_times.borrow_mut().insert(time) {
            time += Duration::from_millis(1);
        }
        time
    }

    fn add(&self, nature: Nature, id: u64, (time, surfaces): (Timestamp, Timestamp)) {
        let draft = self.supply.draft(nature);
        self.supply.offer(&draft.name, self.offer((time, surfaces)));
        let is_text = self.hides_keys && self.settings.position != Position::Integer;
        let key = if is_text { json!(hidden_key(id - FIRST_MARK)) } else { json!(id) };
        let text = match nature {
            Nature::Poison => draft.broken_json(),
            _ => format!(
                r#"{{"id":{key},"created_at":{},"city":"münchen",{}"#,
                self.settings.write_time(time),
                // JSON has more than one way to spell a value.
                &draft.json().to_string().replacen('@', r"\u0040", self.supply.stage.number(0..=2) as usize)[1..]
            ),
        };
        self.supply.stage.note(|| format!("the API has {text} from {surfaces}"));
        self.api.add(Item::new(id, time).visible_from(surfaces).text(text));
    }

    fn offer(&self, arrival: (Timestamp, Timestamp)) -> Offer {
        let is_blind = match self.settings.position {
            Position::Opaque => !self.supply.stage.has_archive,
            _ => self.can_skip() && self.supply.has_poison,
        };
        Offer { reach: self.supply.reach(is_blind), ..Offer::new(self.name(), arrival) }
    }

    fn add_tie(&self) {
        let (stage, now) = (&self.supply.stage, self.supply.now());
        let (time, latest) = match self.settings.position {
            Position::Time => self.supply.arrival(),
            Position::Integer => (now, now + self.supply.lateness.delay(stage)),
            // A token has no sweep.
            Position::Opaque => (now, now),
        };
        let has_sweep = self.settings.position != Position::Opaque;
        let latest = has_sweep.then(|| self.supply.overdue(&self.offer((time, latest)))).flatten().unwrap_or(latest);
        // Paging by mark cannot pass a tie that fills a page.
        let largest = if self.settings.paging == Paging::None { 3 } else { 9 };
        let tie = self.unused(time);
        // One event for each recipient, say.
        let shared_id = (self.settings.position != Position::Integer && stage.chance(30)).then(|| self.next_id());
        for _ in 0..stage.pick(&[1, 1, 2, largest]) {
            self.add(
                Nature::Sound,
                shared_id.unwrap_or_else(|| self.next_id()),
                (tie, stage.pick(&[time, latest, latest])),
            );
        }
    }

    /// With a page of items after it, since the last page has no link to skip by, and a later mark to go on from.
    fn add_poison(&self) {
        let now = self.supply.now();
        let time = self.unused(now);
        self.add(Nature::Poison, self.next_id(), (time, now));
        (0..self.settings.page_size).for_each(|_| self.add(Nature::Sound, self.next_id(), (time, now)));
        self.add(Nature::Sound, self.next_id(), (self.unused(time), now));
    }

    fn add_far_mark(&self) {
        let now = self.supply.now();
        match (self.settings.position, self.has_wild_marks) {
            (Position::Integer, true) => self.add(Nature::Sound, WILD + self.next_id(), (now, now)),
            (Position::Integer, false) => self.last_id.set(self.last_id.get() + 5 * MAX_JUMP),
            // A window with an upper bound would never hold it.
            (Position::Time, true) if self.settings.until.is_none() => {
                self.add(Nature::Unfit, self.next_id(), (self.unused(now + Duration::from_hours(9000)), now));
            }
            _ => {}
        }
    }

    fn can_skip(&self) -> bool {
        (self.settings.paging, self.settings.order) == (Paging::LinkHeader, Order::OldestFirst)
    }
}

impl Source for JsonApi {
    fn name(&self) -> &'static str {
        "crm"
    }

    fn config(&self) -> Value {
        let mut watermark = match self.settings.position {
            Position::Integer if self.hides_keys => {
                json!({"type": "integer", "from": "id", "max_jump": MAX_JUMP, "start": FIRST_MARK - 1})
            }
            Position::Integer => json!({"type": "integer", "from": "id", "max_jump": MAX_JUMP}),
            Position::Time if self.settings.until.is_some() => json!({"type": "timestamp", "until_param": "until"}),
            Position::Time => json!({"type": "timestamp"}),
            Position::Opaque => json!({"type": "opaque", "from": "meta.cursor"}),
        };
        watermark["param"] = "since".into();
        let mut paging = match self.settings.paging {
            Paging::None => json!({"type": "watermark"}),
            Paging::LinkHeader => json!({"type": "link_header"}),
            Paging::NextUrl => json!({"type": "next_url", "from": "meta.next_url"}),
            Paging::Token => json!({"type": "token", "from": "meta.next_token", "param": "page_token"}),
            Paging::Offset => json!({"type": "offset"}),
            Paging::Page(first) => json!({"type": "page", "first_page": first}),
        };
        let quirks = &self.settings.quirks;
        let set = |block: &mut Value, key: &str, value: Option<Value>| value.into_iter().for_each(|it| block[key] = it);
        set(&mut watermark, "max_span", quirks.max_span.map(|span| span.as_secs().into()));
        set(&mut paging, "page_size", self.page_size.map(Value::from));
        set(&mut paging, "total_field", quirks.counts.then(|| "meta.total".into()));
        set(&mut paging, "alone", quirks.takes_token_alone.then(|| true.into()));
        let mut config = json!({
            "type": "http",
            "url": format!("{ORIGIN}{EVENTS_PATH}"),
            "items_field": "data.items",
            "id_field": "id",
            "timestamp_field": "created_at",
            "watermark": watermark,
            "paging": paging,
            "items_optional": quirks.omits_empty_items,
        });
        set(&mut config, "timezone", quirks.local_zone.map(|_| "-08:00".into()));
        let config = match self.settings.position {
            Position::Time => self.supply.lateness.configure(config),
            Position::Integer => self.supply.lateness.configure_sweeps(config),
            Position::Opaque => config,
        };
        let config = if self.can_skip() { self.supply.skipping(config) } else { config };
        self.supply.hiding(config, if self.hides_keys { &[LOGIN, "id"] } else { &[LOGIN] }, "note")
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        (ORIGIN, Arc::new(self.api.clone()))
    }

    fn produce(&self) {
        (0..self.supply.stage.number(0..=3)).for_each(|_| self.add_tie());
        if self.supply.stage.chance(15) {
            self.add_far_mark();
        }
        if self.can_skip() && self.supply.plants_poison() {
            self.add_poison();
        }
    }

    fn disturb(&self) {
        // An opaque mark would expire with the paging tokens, and the feed would rightly start over.
        if self.settings.position != Position::Opaque {
            self.api.expire_cursors();
        }
        self.api.configure(|api| api.quirks.is_not_ready = self.supply.stage.chance(30));
    }

    fn calm_down(&self) {
        self.api.configure(|api| api.quirks.is_not_ready = false);
    }

    fn beginning(&self) -> Option<String> {
        match self.settings.position {
            Position::Integer => Some(if self.hides_keys { FIRST_MARK - 1 } else { 0 }.to_string()),
            Position::Time => Some((START - Duration::from_hours(6)).to_string()),
            Position::Opaque => None,
        }
    }

    fn highest_mark(&self) -> Option<u64> {
        (self.settings.position == Position::Integer).then(|| self.last_id.get())
    }

    fn may_confirm(&self) -> bool {
        self.settings.position != Position::Integer || !self.has_wild_marks
    }
}
