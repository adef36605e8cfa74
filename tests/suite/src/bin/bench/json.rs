//! The sources that answer with pages of JSON.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemark_standins::salesforce::Record;
use tidemark_standins::{Api, Cosmos, Reply, Request, Salesforce, Service, api, serve, system_clock};

use crate::results::Comparison;
use crate::{ROUNDS, Result, baseline, ship};

const RSS_TARGET_BYTES: u64 = 64_000_000;
/// The records are spread over this, and all lie inside the default `lookback`.
const SPAN: SignedDuration = SignedDuration::from_mins(30);
const RANGES: u32 = 4;

pub(crate) fn objects(rows: u64) -> Result<Comparison> {
    let salesforce = Salesforce::new(system_clock());
    // The baseline does not decompress either.
    salesforce.configure(|settings| settings.gzip = false);
    let (first, step) = (Timestamp::now() - SPAN, SPAN.div_f64(rows as f64));
    salesforce.insert_all("LoginHistory", (0..rows).map(|row| Record::at(first + step.mul_f64(row as f64))));
    let source = json!({"type": "eventlog_objects", "objects": ["LoginHistory"]});
    compare("objects", rows, salesforce.clone(), |url| (ship::orgs(&salesforce, url), source.clone()))
}

pub(crate) fn cosmos(rows: u64) -> Result<Comparison> {
    let (cosmos, each) = (Cosmos::new(system_clock(), RANGES), u32::try_from(rows)? / RANGES);
    (0..RANGES as usize).for_each(|range| _ = cosmos.generate(range, each));
    let account = cosmos.settings();
    compare("cosmos", (each * RANGES).into(), cosmos, |url| {
        let (key, database, container) = (&account.key, &account.database, &account.container);
        (
            json!({}),
            json!({"type": "cosmos", "endpoint": url, "key": key, "database": database, "container": container}),
        )
    })
}

pub(crate) fn http(rows: u64) -> Result<Comparison> {
    let api = Api::new(system_clock(), api::Settings { page_size: 1000, ..api::Settings::default() });
    api.generate(usize::try_from(rows)?, Timestamp::now() - SPAN, SPAN.div_f64(rows as f64));
    compare("http", rows, api, |url| {
        let source = json!({
            "type": "http",
            "url": format!("{url}{}", api::EVENTS_PATH),
            "items_field": "data.items",
            "id_field": "id",
            "timestamp_field": "created_at",
            "watermark": {"type": "integer", "param": "since", "max_jump": 1000},
        });
        (json!({}), source)
    })
}

/// `config` gives the orgs and the source for the service's URL.
fn compare(
    case: &'static str,
    rows: u64,
    service: impl Service + 'static,
    config: impl Fn(&str) -> (Value, Value),
) -> Result<Comparison> {
    let pages = tempfile::NamedTempFile::new()?;
    let recorder = Arc::new(Recorder { service, pages: Mutex::new(Some(pages.reopen()?)) });
    let server = serve(recorder.clone());
    let (orgs, source) = config(&server.url());
    let run = || ship::measure(&orgs, &source, rows, Duration::ZERO);
    // One run that is not measured gives the baseline its pages.
    run()?;
    recorder.pages.lock().take();
    let round = |_| Ok((run()?, baseline::measure(baseline::PAGES, pages.path(), rows)?));
    let (tidemark, baseline) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    Ok(Comparison { case, rows, rss_target_bytes: Some(RSS_TARGET_BYTES), tidemark, baseline })
}

/// Writes each reply's body to a file, after its length.
struct Recorder<S> {
    service: S,
    pages: Mutex<Option<File>>,
}

impl<S: Service> Service for Recorder<S> {
    fn handle(&self, request: Request) -> Reply {
        let reply = self.service.handle(request);
        if let Some(file) = &mut *self.pages.lock() {
            let body = reply.body.to_bytes();
            file.write_all(&[&body.len().to_le_bytes()[..], &body].concat()).expect("room for the pages");
        }
        reply
    }
}
