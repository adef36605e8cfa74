//! A feed whose API lists links by windows of time. The records are behind the links.

mod links;
mod list;
mod setup;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::Fetch;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Changes, Fault, Mark};
use tidemark_core::net::Meaning;
use tidemark_core::source::window::{Order, Window, WindowReader};
use tidemark_core::source::{Declared, Opened};

use self::links::Link;
use self::list::Resume;
use crate::api::{Api, Ask};
use crate::decode::{Habits, Items, Text};
use crate::marks;
use crate::paging::{Count, Paginator, Turn, Visit};

const SECOND: Duration = Duration::from_secs(1);

pub(crate) struct Listed {
    list: Api,
    linked: Api,
    fetch: Fetch,
    /// Whether any link has been served in this run.
    has_served: AtomicBool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Notes {
    /// Links behind the mark that have failed, the one to try next first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waiting: Vec<Link>,
    /// How many at the end of that list have been tried in this run.
    #[serde(skip)]
    tried: usize,
    /// The times and digests of links that were given up with a flag, which a reread need not raise again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    given_up: Vec<(Timestamp, u64)>,
    /// Whether the list has been served since it was last found switched off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_switched_on: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    set_up_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Habits::are_unknown")]
    list_habits: Habits,
    #[serde(default, skip_serializing_if = "Habits::are_unknown")]
    habits: Habits,
}

impl Listed {
    pub(crate) fn new(api: &Api, fetch: &Fetch) -> Self {
        let (list, linked) = (api.reading(api.config.of_the_list(fetch)), api.reading(api.config.behind_a_link(fetch)));
        // Asking again could not show otherwise, since the other content may be behind another link.
        linked.changes.get_or_init(|| Changes::AreRecords);
        Self { list, linked, fetch: fetch.clone(), has_served: AtomicBool::new(false) }
    }

    /// The end of the window that one list covers, on the way to `window.end`.
    fn slice_end(&self, window: std::ops::Range<Timestamp>, now: Timestamp) -> Timestamp {
        let (config, start) = (&self.list.config, window.start.minus(SECOND).whole_second());
        let end = marks::clear_of_the_edge(window, now, config);
        config.watermark.max_span().map_or(end, |span| end.min(start.plus(span).whole_second()))
    }

    /// From a second before, so that it does not matter whether the API includes its bounds.
    fn bounds(&self, slice: &std::ops::Range<Timestamp>) -> Vec<(String, serde_json::Value)> {
        marks::bounds(Mark::Time(slice.start.minus(SECOND).whole_second()), Some(slice.end), &self.list.config)
    }

    fn first_page(&self, slice: &std::ops::Range<Timestamp>) -> Ask {
        self.list.ask_for(None, self.bounds(slice))
    }

    /// The doctor's look at the first page of the list, and behind its first link.
    pub(crate) async fn examine(&self) -> Result<String, Fault> {
        let (list, now) = (&self.list, self.list.likely_time().whole_second());
        let from = list.config.timing().start(now).max(marks::edge(now, &list.config).unwrap_or_default());
        let slice = from..self.slice_end(from..now, now);
        let ask = self.first_page(&slice);
        let reply = list.send(&ask).await?;
        match list.http.meaning_of(&reply) {
            Some(Meaning::NeedsSetup) => return Ok("not switched on yet, which the first run does".to_owned()),
            _ if !reply.status().is_success() => return Err(list.refusal(&reply)),
            _ => {}
        }
        let (text, visit) = (Text::of(&reply), Visit { ask: &ask, pointer: None, reply: &reply, largest: 0 });
        let (page, mut habits) = (Items::parse(&text, list)?, Habits::default());
        habits.vet(&page, list)?;
        if let Turn::Fail(cause) = Paginator::new(list).turn(&visit, &page, &mut habits, &mut Count::default()) {
            return Err(Fault::Failed(cause));
        }
        let links = self.links_on(&page, &ask, &slice)?;
        let Some(newest) = links.last() else { return Ok("0 links".to_owned()) };
        let text = Text::of(&self.linked.success(&Ask::Link(newest.link.clone())).await?);
        let records = Items::parse(&text, &self.linked)?;
        Habits::default().vet(&records, &self.linked)?;
        Ok(format!("{} links, and {} items behind one", links.len(), records.count()))
    }
}

impl WindowReader for Listed {
    type Resume = Resume;
    type Notes = Notes;

    /// So that a window stays as it was first cut. Asked with other bounds, a list may give parts of what it gave.
    fn order(&self) -> Order {
        Order::NewestFirst
    }

    fn retention(&self) -> Option<Duration> {
        self.list.config.shortest_retention()
    }

    fn declared(&self, usual: Declared) -> Declared {
        let limits = marks::limits(&self.list.config);
        Declared { can_skip: true, gives_again: true, pages_overlap: true, limits, ..usual }
    }

    async fn open(&self) -> Result<Opened, Fault> {
        let a_moment_ago = self.list.likely_time().minus(marks::SLACK).whole_second();
        self.list.open(self.first_page(&(a_moment_ago..a_moment_ago))).await
    }

    fn inherit_notes(&self, notes: &mut Notes, replaced: &Notes, mark: Timestamp) {
        notes.clone_from(replaced);
        notes.waiting.retain(|link| link.listed_at < mark);
        notes.given_up.retain(|(listed_at, _)| *listed_at < mark);
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        while window.from() < window.until() {
            let fresh = self.slice_end(window.from()..window.until(), window.reading.now());
            let resume = window.resume().filter(|it| window.from() < it.until && it.until <= window.until()).cloned();
            let resume = resume.unwrap_or_else(|| Resume::at_the_start(fresh));
            let end = resume.until;
            if !Box::pin(self.read_slice(resume, window)).await? {
                return Err(Fault::Failed(
                    "the list came with no body; if it does so when empty, set `items_optional`".into(),
                ));
            }
            window.advance(end, None).await?;
        }
        Ok(())
    }

    async fn revisit(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let done_below = window.done_below().minus(marks::SLACK);
        window.notes().given_up.retain(|(listed_at, _)| *listed_at >= done_below);
        self.retry_waiting(window).await
    }
}
