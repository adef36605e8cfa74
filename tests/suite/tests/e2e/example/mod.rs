//! The source that docs/architecture.md walks through gets every guard.

mod doors;

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::net::Runtime;
use tidemark_standins::api::{EVENTS_PATH, Edge, Item, Paging, Position, Settings, Shape, is_listing};
use tidemark_standins::loki::is_push;
use tidemark_standins::{Api, Fault, Server};
use tidemark_tests::world::{AMPLE, Outcomes, World, days, hours, mins};

const KEY: &str = "gate";

struct Gate {
    world: World,
    api: Api,
    server: Server,
}

impl Gate {
    fn new(settings: &str) -> Self {
        let (mut world, since, until) = (World::new(""), Some(Edge::Inclusive), Some(Edge::Exclusive));
        let (position, paging, shape) = (Position::Time, Paging::Offset, Shape::Array);
        let api = Settings { position, since, until, paging, shape, page_size: 3, ..Settings::default() };
        let api = Api::new(world.standin_clock(), api);
        let server = api.serve();
        world.sources = format!("{KEY}: {{type: doors, url: '{}{EVENTS_PATH}', {settings}}}", server.url());
        Self { world, api, server }
    }

    fn add(&self, id: i32, age: SignedDuration) {
        self.api.add(Item::new(id, self.world.now() - age));
    }

    fn run_after(&self, pause: SignedDuration) -> Reply {
        self.world.advance(pause);
        let config = Config::parse_among("tidemark.yaml", self.world.config_text().as_bytes(), &[doors::ROW]).unwrap();
        let app =
            App::new(Runtime::system().with_clock(Arc::new(self.world.clock().clone()))).with_source_type(doors::Doors);
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        executor.block_on(Box::pin(app.run(&config, &Event::new(KEY, None), self.world.now() + AMPLE))).unwrap()
    }

    #[track_caller]
    fn poll_after(&self, pause: SignedDuration) -> u64 {
        self.run_after(pause).assert_caught_up().delivered()
    }

    fn checkpoint(&self) -> Value {
        self.world.checkpoints.get(KEY)
    }
}

#[test]
fn the_manual_shows_the_source_as_it_is() {
    assert!(include_str!("../../../../../docs/architecture.md").contains(include_str!("doors.rs")));
}

#[test]
fn it_stops_at_the_settle_bound_and_sweeps_up_what_comes_late_and_nothing_twice() {
    let gate = Gate::new("");
    (1..=10).for_each(|id| gate.add(id, mins(30)));
    gate.add(11, mins(1));
    assert_eq!([gate.poll_after(mins(0)), gate.poll_after(mins(5))], [10, 1]);

    gate.add(12, mins(40));
    assert_eq!([gate.poll_after(mins(5)), gate.poll_after(hours(1))], [0, 1]);
    gate.add(13, hours(1) + mins(45));
    assert_eq!([gate.poll_after(hours(7)), gate.poll_after(days(3))], [1, 0]);

    gate.world.assert_shown("id", (1..=13).map(|id| id.to_string()));
    gate.world.assert_nothing_sent_twice();
    assert_eq!(gate.checkpoint()["late_rows"], 2);
}

#[test]
fn its_cursor_moves_only_past_what_loki_has() {
    let gate = Gate::new("");
    (1..=10).for_each(|id| gate.add(id, mins(30)));
    let outage = gate.world.loki.traffic().fault_every(is_push, Fault::status(403, "no"));
    gate.run_after(mins(0)).assert_failed("403");
    outage.remove();

    assert_eq!(gate.poll_after(hours(3)), 10);
}

#[test]
fn a_cursor_in_the_future_falls_back_and_a_long_pause_is_a_gap() {
    let gate = Gate::new("");
    gate.poll_after(mins(0));
    gate.world.checkpoints.set(KEY, "cursor", (gate.world.now() + days(30)).to_string());
    gate.add(1, mins(1));

    assert_eq!(gate.poll_after(mins(10)), 1);
    assert!(gate.checkpoint()["cursor_reset"].is_object() && gate.checkpoint()["gap"].is_null());

    gate.poll_after(days(6));
    assert!(gate.checkpoint()["gap"].is_object());
}

#[test]
fn its_position_goes_on_against_no_other_address() {
    let mut gate = Gate::new("");
    gate.poll_after(mins(0));
    let other = gate.api.serve();
    gate.world.sources = gate.world.sources.replace(&gate.server.url(), &other.url());

    gate.run_after(mins(5)).assert_failed("its cursor belongs to");
}

#[test]
fn its_records_and_its_misfits_are_redacted_and_a_misfit_is_kept_once() {
    let gate = Gate::new("transforms: [{action: mask, fields: [badge]}]");
    let time = gate.world.now() - mins(30);
    gate.api.add(Item::new(1, time).text(json!({"id": 1, "created_at": time, "badge": "secret-1"}).to_string()));
    gate.api.add(Item::new(2, time).text(json!({"id": 2, "badge": "secret-2"}).to_string()));
    gate.api.traffic().fault_nth(2, is_listing, Fault::status(503, "no"));

    assert_eq!([gate.poll_after(mins(0)), gate.poll_after(hours(2))], [1, 0]);

    gate.world.assert_shown("badge", ["***"]);
    assert_eq!(gate.checkpoint()["quarantined"], 1);
    assert!(!json!(gate.world.quarantine.objects()).to_string().contains("secret-2"));
}
