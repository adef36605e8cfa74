//! A world with one account at one vendor.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tidemark_core::engine::{Outcome, Reply};
use tidemark_core::operate::Flag;
use tidemark_standins::saas::{Event, Product, Saas};
use tidemark_standins::{LoggedRequest, Request, Server};
use tidemark_tests::world::{Outcomes, World, mins};

use super::cases::{Case, source};
use crate::operating::lost_state::all_flags;

pub(super) const SOURCE: &str = "it";

/// Runs `test` on each, and then names all that failed.
#[track_caller]
pub(super) fn for_each<T: std::fmt::Debug>(all: impl IntoIterator<Item = T>, test: impl Fn(&T)) {
    let all = Vec::from_iter(all);
    let has_failed =
        |one: &&T| catch_unwind(AssertUnwindSafe(|| test(one))).inspect_err(|_| println!("^ {one:?}")).is_err();
    let failed = Vec::from_iter(all.iter().filter(has_failed));
    assert!(!all.is_empty() && failed.is_empty(), "failed: {failed:?}");
}

pub(super) struct Account {
    world: World,
    pub case: Case,
    pub saas: Saas,
    pub server: Server,
    pub source: Value,
    /// The number of each event that was added.
    added: RefCell<Vec<u64>>,
}

impl Account {
    pub(super) fn new(case: Case) -> Self {
        let account = Self::unsubscribed(World::new(""), case);
        account.saas.subscribe_all();
        account
    }

    pub(super) fn of(product: Product) -> Self {
        Self::new(Case::of(product))
    }

    pub(super) fn unsubscribed(world: World, case: Case) -> Self {
        let saas = Saas::new(world.standin_clock(), case.product);
        let server = saas.serve();
        let source = source(case.product, &server.url());
        let streams = Some([case.stream]).filter(|_| !case.stream.is_empty());
        Self { world, case, saas, server, source, added: RefCell::default() }.with(json!({"streams": streams}))
    }

    /// Replaces these keys of the source. A null removes one.
    pub(super) fn with(mut self, keys: Value) -> Self {
        let source = self.source.as_object_mut().unwrap();
        source.extend(keys.as_object().unwrap().clone());
        source.retain(|_, value| !value.is_null());
        self.world.sources = format!("{SOURCE}: {}", self.source);
        self
    }

    pub(super) fn token_url(&self) -> Value {
        json!({"token_url": format!("{}{}", self.server.url(), self.case.product.token_path().unwrap())})
    }

    pub(super) fn add_as(&self, number: u64, time: Timestamp, change: impl FnOnce(Event) -> Event) {
        self.saas.add(self.case.stream, [change(Event::new(number, time))]);
        self.added.borrow_mut().push(number);
    }

    /// Adds `count` new events that are `step` apart, the first `age` ago.
    pub(super) fn add(&self, count: u64, age: SignedDuration, step: SignedDuration) {
        let first = self.next_number();
        (0..count).for_each(|index| self.add_as(first + index, self.now() - age + step * index as i32, |it| it));
    }

    pub(super) fn next_number(&self) -> u64 {
        self.added.borrow().last().map_or(1, |last| last + 1)
    }

    /// Adds `pages` of events and ten more. From either end, the first page ends among six of one time, of which the
    /// middle four are twins.
    pub(super) fn add_pages(&self, pages: u64) {
        self.add_pages_with_twins(pages, 4);
    }

    pub(super) fn add_pages_with_twins(&self, pages: u64, twins: u64) {
        let (page, first) = (self.case.page(), self.next_number());
        let (count, start) = (page * pages + 10, self.now() - mins(40));
        for index in 0..count {
            let near = |reach: u64| {
                [page, count - page].into_iter().find(|edge| (edge - reach..edge + reach).contains(&index))
            };
            let time = start + SignedDuration::from_millis(1100 * near(3).unwrap_or(index) as i64 / 2);
            self.add_as(first + near(twins / 2).unwrap_or(index), time, |it| it);
        }
    }

    /// Asserts that a run catches up, and gives how many records it delivered.
    #[track_caller]
    pub(super) fn poll_after(&self, pause: SignedDuration) -> u64 {
        self.advance(pause);
        self.run().assert_caught_up().delivered()
    }

    /// Runs every five minutes until one catches up, and gives the replies before that.
    #[track_caller]
    pub(super) fn catch_up(&self) -> Vec<Reply> {
        let mut replies = Vec::new();
        while let reply = self.run()
            && reply.feeds.iter().any(|feed| feed.outcome != Outcome::CaughtUp)
        {
            assert!(replies.len() < 12, "{reply:#?}");
            replies.push(reply);
            self.advance(mins(5));
        }
        replies
    }

    pub(super) fn is_listing(&self) -> impl Fn(&Request) -> bool + Send + Sync + 'static {
        let saas = self.saas.clone();
        move |request| !saas.is_login(request)
    }

    pub(super) fn requests(&self) -> Vec<LoggedRequest> {
        self.saas.traffic().requests()
    }

    pub(super) fn flags(&self) -> Vec<Flag> {
        all_flags(self)
    }

    /// The numbers of the events that Loki shows, sorted.
    pub(super) fn numbers(&self) -> Vec<u64> {
        let number = |line: &str| line.split_once("probe-").unwrap().1.split_once("-end").unwrap().0.parse().unwrap();
        let mut numbers = Vec::from_iter(self.loki.entries().iter().map(|entry| number(&entry.line)));
        numbers.sort_unstable();
        numbers
    }

    /// Asserts that Loki shows each event that was added, and each once.
    #[track_caller]
    pub(super) fn assert_complete(&self) {
        let (shown, mut added) = (self.numbers(), self.added.borrow().clone());
        added.sort_unstable();
        let same = shown.iter().zip(&added).take_while(|(shown, added)| shown == added).count();
        let [shows, has] = [&shown, &added].map(|all| (all.len(), Vec::from_iter(all.iter().skip(same).take(5))));
        assert!(shown == added, "Loki shows {shows:?} and the vendor has {has:?}, from where they differ");
    }

    /// Also that nothing was sent twice, that no flag is up, and that no request was wrong.
    #[track_caller]
    pub(super) fn assert_flawless(&self) {
        self.assert_nothing_sent_twice();
        self.assert_sound();
    }

    /// The same, but for resends. A long wait moves the test's clock at once, which times out a push that is on its way.
    #[track_caller]
    pub(super) fn assert_sound(&self) {
        self.assert_complete();
        assert_eq!(self.flags(), []);
        self.assert_asked_well();
    }

    #[track_caller]
    pub(super) fn assert_asked_well(&self) {
        let mistakes = [self.saas.refusals(), self.saas.silent_mistakes()].concat();
        assert_eq!(mistakes.first(), None);
    }
}

impl Deref for Account {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl DerefMut for Account {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.world
    }
}
