//! One Daily EventLogFile, from the gzip download to the push.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use tidemark_standins::loki::{self, Keep};
use tidemark_standins::salesforce::{CsvFixture, LogFile};
use tidemark_standins::{Loki, Salesforce, system_clock};
use tidemark_tests::process::binary;

use crate::meter::{self, Cost};
use crate::results::Comparison;
use crate::{Result, baseline};

const EVENT_TYPE: &str = "RestApi";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const ROUNDS: usize = 5;

#[derive(Clone, Copy)]
pub(crate) enum Order {
    ByTime,
    /// Neighbours are hours apart, so that every hour's stream fills at once.
    Shuffled,
}

pub(crate) fn compare(rows: u64, order: Order) -> Result<Comparison> {
    let now = Timestamp::now();
    let yesterday = Timestamp::from_second(now.as_second() - now.as_second() % DAY.as_secs())? - DAY;
    let fixture = CsvFixture::new(EVENT_TYPE, yesterday, DAY, rows);
    let (case, content) = match order {
        Order::ByTime => ("in time order", fixture.body()),
        Order::Shuffled => ("shuffled", fixture.shuffled().body()),
    };
    let gzipped = tempfile::NamedTempFile::new()?;
    fs::write(&gzipped, content.gzipped().to_bytes())?;
    let salesforce = Salesforce::new(system_clock());
    let created = now - SignedDuration::from_mins(1);
    salesforce.add_file(LogFile::daily(EVENT_TYPE, yesterday, content).created(created).precompressed());

    // In turns, so that a busy spell of the machine falls on both.
    let round = |_| Ok((ship(&salesforce, rows)?, baseline::measure(gzipped.path(), rows)?));
    let (tidemark, baseline) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    Ok(Comparison { case, rows, rss_target_bytes: rss_target_bytes(rows), tidemark, baseline })
}

fn rss_target_bytes(rows: u64) -> Option<u64> {
    match rows {
        ..=200_000 => Some(64_000_000),
        200_001..=2_000_000 => Some(110_000_000),
        _ => None,
    }
}

/// Measures one `tidemark run`, with no checkpoint and an empty Loki.
fn ship(salesforce: &Salesforce, rows: u64) -> Result<Cost> {
    let counting = loki::Settings { keep: Keep::Counts, ..loki::Settings::without_rate_limits() };
    let loki = Loki::with_settings(system_clock(), counting);
    let (salesforce_server, loki_server) = (salesforce.serve(), loki.serve());
    let (folder, org) = (tempfile::tempdir()?, salesforce.settings());
    let config = serde_json::json!({
        "state": folder.path().join("state"),
        "quarantine": folder.path().join("quarantine"),
        "loki": {"url": loki_server.url()},
        "orgs": {"bench": {
            "login_url": salesforce_server.url(),
            "client_id": org.client_id,
            "client_secret": org.client_secret,
        }},
        "sources": {"elf": {"type": "eventlogfile", "interval": "Daily", "event_types": [EVENT_TYPE]}},
    });
    let config_file = folder.path().join("tidemark.yaml");
    fs::write(&config_file, config.to_string())?;

    let cost = meter::measure(binary("tidemark"), &["run".as_ref(), "--config".as_ref(), config_file.as_ref()])?;
    let (received, stored) = (loki.received_count(), loki.stored_count());
    if (received, stored) != (rows, rows) {
        return Err(format!("of {rows} rows, Loki received {received} and stored {stored}").into());
    }
    Ok(cost)
}
