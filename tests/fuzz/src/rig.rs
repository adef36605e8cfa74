//! The real handlers, with a folder to store in and no network.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, FeedReport};
use tidemark_core::model::{Error, TransportError};
use tidemark_core::net::{Request, Response, Runtime, Transport};
use tidemark_core::operate::{Export, Exported, Inspection, Restoration, Restored, Verification};

/// 1 July 2026, which the seeds' records are of.
const DAY: Range<Timestamp> = Timestamp::constant(1_782_864_000, 0)..Timestamp::constant(1_782_950_400, 0);

/// One feed for each type of cursor.
pub(crate) const KEYS: [&str; 10] = [
    "elf:URI",
    "objects:LoginHistory",
    "objects:ApiEvent",
    "objects:SearchEventLog",
    "apex",
    "stream:/event/FileEvent",
    "cosmos",
    "integer",
    "timestamp",
    "opaque",
];

/// Gives every request the same answer.
#[derive(Default)]
struct Echo(Mutex<(u16, Bytes)>);

#[async_trait]
impl Transport for Echo {
    async fn send(&self, _: Request) -> Result<Response, TransportError> {
        let (status, body) = self.0.lock().unwrap().clone();
        Ok(http::Response::builder().status(status).body(futures::stream::iter([Ok(body)]).boxed()).unwrap())
    }
}

pub(crate) struct Rig {
    executor: tokio::runtime::Runtime,
    app: App,
    config: Config,
    with_archive: Config,
    loki: Arc<Echo>,
    folder: TempDir,
}

impl Rig {
    pub(crate) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        thread_local!(static RIG: Rig = Rig::new());
        RIG.with(work)
    }

    fn new() -> Self {
        const URL: &str = "http://127.0.0.1:1";
        let (folder, loki) = (TempDir::new().unwrap(), Arc::new(Echo::default()));
        let api = |watermark| json!({"type": "http", "url": URL, "items_field": "items", "watermark": watermark});
        let config = json!({
            "state": folder.path().join("state"),
            "quarantine": folder.path().join("aside"),
            "loki": {"url": URL, "max_age": "36500d", "slots": 0, "max_line_bytes": 256},
            "orgs": {"org": {"login_url": URL, "client_id": "id", "client_secret": "secret"}},
            "sources": {
                "elf": {"type": "eventlogfile", "event_types": ["URI"]},
                "objects": {"type": "eventlog_objects", "objects": ["LoginHistory", "ApiEvent", "SearchEventLog"]},
                "apex": {"type": "apexlog"},
                "stream": {"type": "pubsub", "topics": ["/event/FileEvent"], "endpoint": URL},
                "cosmos": {"type": "cosmos", "endpoint": URL, "key": "a2V5", "database": "d", "container": "c"},
                "integer": api(json!({"type": "integer", "from": "id", "param": "p", "max_jump": 9})),
                "timestamp": api(json!({"type": "timestamp", "from": "at", "param": "p"})),
                "opaque": api(json!({"type": "opaque", "from": "next", "param": "p"})),
            },
        });
        let with_archive = json!({
            "state": config["state"],
            "quarantine": config["quarantine"],
            "archive": {"url": folder.path().join("archive")},
            "loki": config["loki"],
            "orgs": config["orgs"],
            "sources": {"elf": config["sources"]["elf"]},
        });
        Self {
            with_archive: Config::parse("rig", with_archive.to_string().as_bytes()).unwrap(),
            executor: tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap(),
            app: tidemark::app(Runtime::system().with_transport(loki.clone())),
            config: Config::parse("rig", config.to_string().as_bytes()).unwrap(),
            loki,
            folder,
        }
    }

    /// What was stored, unless the value was refused.
    pub(crate) fn set_cursor(&self, key: &str, value: &str) -> Option<String> {
        match self.executor.block_on(self.app.state_set(&self.config, key, value)) {
            Ok(moved) => Some(moved[0].new.clone()),
            Err(Error::Usage(why)) if why.contains("is no cursor for") => None,
            Err(other) => panic!("{key}: {other}"),
        }
    }

    pub(crate) fn ship(&self, file: &[u8], status: u16, answer: &[u8]) -> FeedReport {
        *self.loki.0.lock().unwrap() = (status, Bytes::copy_from_slice(answer));
        let path = self.folder.path().join("saved.csv");
        std::fs::write(&path, file).unwrap();
        let feed = |_: &_| Ok(tidemark_eventlogfile::saved_file(&path, None, &Default::default()).unwrap());
        self.executor.block_on(self.app.ship(&self.config, ("eventlogfile", None), "saved", feed)).unwrap()
    }

    pub(crate) fn archive(&self) -> PathBuf {
        self.folder.path().join("archive")
    }

    pub(crate) fn read_archive(&self) -> (Verification, Exported, Restored) {
        *self.loki.0.lock().unwrap() = (204, Bytes::new());
        let (app, config) = (&self.app, &self.with_archive);
        let all = Restoration { source: "elf", span: DAY, destination: None, unsigned_until: None, after: None };
        let verified = self.executor.block_on(app.archive_verify(config, Inspection::default())).unwrap();
        (verified, self.export(config), self.executor.block_on(app.archive_restore(config, &all)).unwrap())
    }

    pub(crate) fn export_from_loki(&self, answer: &[u8]) -> Exported {
        *self.loki.0.lock().unwrap() = (200, Bytes::copy_from_slice(answer));
        self.export(&self.config)
    }

    fn export(&self, config: &Config) -> Exported {
        let all = Export { sources: &[], span: DAY, user: None, address: None, unsigned_until: None };
        let render = |found: &_| serde_json::to_vec(found).unwrap();
        self.executor.block_on(self.app.export(config, &all, &render, &mut |_| Ok(()))).unwrap()
    }
}
