//! The world that the scenes share: an org, a JSON API, a Loki, and Tidemark between them.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::model::time::{Clock, TimeExt};
use tidemark_core::net::Runtime;
use tidemark_standins::api::{self, EVENTS_PATH, Item, Paging};
use tidemark_standins::salesforce::{CsvFixture, LogFile};
use tidemark_standins::{Api, Loki, Salesforce, Server, loki};

use crate::Result;
use crate::clock::VirtualClock;
use crate::narrator::Narrator;
use crate::totals::Totals;

pub(crate) const MIDNIGHT: Timestamp = Timestamp::constant(1_782_864_000, 0);
const OPENING_HOUR: u64 = 10;
pub(crate) const SOURCE: &str = "elf";
/// The JSON API's source, and so its feed's key.
pub(crate) const CRM: &str = "crm";
const SCHEDULE: Duration = Duration::from_mins(15);
const FUNCTION_TIMEOUT: Duration = Duration::from_mins(14);
const PUSH_TAKES: Duration = Duration::from_millis(500);
/// In real time, so that pushes which left before a kill are not shown under the next poll.
const LAST_PUSHES_LAND: Duration = Duration::from_millis(300);

pub(crate) struct Stage {
    pub salesforce: Salesforce,
    pub api: Api,
    pub loki: Loki,
    pub narrator: Arc<Narrator>,
    clock: VirtualClock,
    pub app: App,
    pub config: Config,
    /// The REQUEST_ID of every row that a source has made.
    made: Vec<String>,
    folder: TempDir,
    _servers: [Server; 3],
}

impl Stage {
    pub(crate) fn new() -> Result<Self> {
        let clock = VirtualClock::at(today_at(OPENING_HOUR));
        let salesforce = Salesforce::new(clock.for_standins());
        let loki = Loki::with_settings(clock.for_standins(), loki::Settings::without_rate_limits());
        let narrator = Arc::new(Narrator::default());
        loki.on_entry({
            let narrator = narrator.clone();
            move |entry| narrator.entry_arrives(entry)
        });
        // Tidemark spaces its commits in time, so time must pass during a poll.
        loki.traffic().intercept({
            let clock = clock.clone();
            move |_| {
                clock.advance(PUSH_TAKES);
                None
            }
        });

        let api = Api::new(clock.for_standins(), api::Settings { paging: Paging::LinkHeader, ..Default::default() });
        let (salesforce_server, api_server, loki_server) = (salesforce.serve(), api.serve(), loki.serve());
        let (folder, org) = (tempfile::tempdir()?, salesforce.settings());
        let config = json!({
            "state": folder.path().join("state"),
            "quarantine": folder.path().join("quarantine"),
            "loki": {"url": loki_server.url()},
            "orgs": {"demo": {
                "login_url": salesforce_server.url(),
                "client_id": org.client_id,
                "client_secret": org.client_secret,
            }},
            "sources": {
                SOURCE: {"type": "eventlogfile", "interval": "Hourly", "event_types": ["Login", "RestApi"]},
                CRM: {
                    "type": "http", "every": "15m", "url": api_server.url() + EVENTS_PATH,
                    "items_field": "data.items", "id_field": "id", "timestamp_field": "created_at",
                    "watermark": {"type": "integer", "from": "id", "param": "since", "max_jump": 1000},
                    "paging": {"type": "link_header"}, "skip_after_failures": 3,
                },
            },
        });
        let config = Config::parse("the demo's config", config.to_string().as_bytes())?;
        let (app, _servers) = (cold_start(&clock), [salesforce_server, api_server, loki_server]);
        Ok(Self { salesforce, api, loki, narrator, clock, app, config, made: Vec::new(), folder, _servers })
    }

    /// A file for one hour of the day. Its rows count as made, so they must end up in Loki.
    pub(crate) fn make_file(&mut self, event_type: &str, hour: u64, rows: u64) -> LogFile {
        let seed = self.made.len() as u64;
        let content = CsvFixture::new(event_type, today_at(hour), SignedDuration::from_hours(1), rows).seed(seed);
        self.made.extend(content.request_ids());
        LogFile::hourly(event_type, today_at(hour), content)
    }

    /// Makes a file, which Salesforce lists at once.
    pub(crate) fn publish_file(&mut self, event_type: &str, hour: u64, rows: u64) {
        let file = self.make_file(event_type, hour, rows);
        self.salesforce.add_file(file);
    }

    /// Makes items, which the JSON API lists at once. They too must end up in Loki.
    pub(crate) fn publish_items(&mut self, ids: RangeInclusive<u32>) {
        let now = self.clock.now();
        for id in ids {
            let request = format!("crm-{id}");
            let item = json!({"id": id, "created_at": now, "REQUEST_ID": request});
            self.api.add(Item::new(id, now).text(item.to_string()));
            self.made.push(request);
        }
    }

    /// Polls Salesforce at the schedule's next tick.
    pub(crate) async fn poll(&self) -> Result<()> {
        self.poll_source(SOURCE).await
    }

    pub(crate) async fn poll_source(&self, source: &str) -> Result<()> {
        let reply = self.next_run(source).await?;
        self.narrator.poll_ends(Some(&reply));
        Ok(())
    }

    /// Time passes, and each source is polled unseen.
    pub(crate) async fn wait(&self, length: Duration) -> Result<()> {
        self.clock.advance(length);
        for source in self.config.source_names() {
            self.app.run(&self.config, &Event::new(source, None), self.clock.now().plus(FUNCTION_TIMEOUT)).await?;
        }
        Ok(())
    }

    /// Starts the next poll and abandons it at `kill`, with no clean-up. The poll after it starts cold.
    pub(crate) async fn poll_until_killed(&mut self, kill: impl Future<Output = ()>) -> Result<()> {
        tokio::select! {
            biased;
            () = kill => {}
            reply = self.next_run(SOURCE) => return Err(format!("the poll ended before the kill: {:?}", reply?).into()),
        }
        self.app = cold_start(&self.clock);
        tokio::time::sleep(LAST_PUSHES_LAND).await;
        self.narrator.poll_ends(None);
        Ok(())
    }

    async fn next_run(&self, source: &str) -> Result<Reply> {
        self.clock.advance(SCHEDULE);
        let now = self.clock.now();
        self.narrator.poll_starts(now);
        Ok(self.app.run(&self.config, &Event::new(source, None), now.plus(FUNCTION_TIMEOUT)).await?)
    }

    pub(crate) fn checkpoint(&self, feed: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.checkpoint_file(feed))?)?)
    }

    pub(crate) fn cursor(&self, feed: &str) -> Result<Value> {
        Ok(serde_json::from_str(self.checkpoint(feed)?["cursor"].as_str().ok_or("the feed has no cursor")?)?)
    }

    /// Edits the stored file, as a person with a text editor would.
    pub(crate) fn overwrite_cursor(&self, feed: &str, cursor: &str) -> Result<()> {
        let mut checkpoint = self.checkpoint(feed)?;
        checkpoint["cursor"] = cursor.into();
        Ok(fs::write(self.checkpoint_file(feed), checkpoint.to_string())?)
    }

    fn checkpoint_file(&self, feed: &str) -> PathBuf {
        self.folder.path().join("state").join(format!("{SOURCE}%3A{feed}.json"))
    }

    pub(crate) fn totals(&self) -> Totals {
        Totals::count(&self.made, &self.loki.entries())
    }
}

fn cold_start(clock: &VirtualClock) -> App {
    tidemark::app(Runtime::system().with_clock(Arc::new(clock.clone())))
}

fn today_at(hour: u64) -> Timestamp {
    MIDNIGHT.plus(Duration::from_hours(hour))
}
