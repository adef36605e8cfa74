//! One Daily EventLogFile, from the gzip download to the push.

use std::fs;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tempfile::NamedTempFile;
use tidemark_standins::salesforce::{CsvFixture, LogFile};
use tidemark_standins::{Salesforce, system_clock};

use crate::meter::Cost;
use crate::results::{Comparison, median_seconds};
use crate::{ROUNDS, Result, baseline, ship, tls};

const EVENT_TYPE: &str = "RestApi";
const DAY: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy)]
pub(crate) enum Order {
    ByTime,
    /// Neighbours are hours apart, so that every hour's stream fills at once.
    Shuffled,
}

pub(crate) fn compare(rows: u64, order: Order) -> Result<Comparison> {
    let case = if matches!(order, Order::ByTime) { ("file", 48) } else { ("file, shuffled", 64) };
    beside_the_baseline(case, (rows, order), |salesforce| ship(salesforce, rows, Duration::ZERO))
}

pub(crate) fn compare_over_tls(rows: u64) -> Result<Comparison> {
    beside_the_baseline(("file, over TLS", 52), (rows, Order::ByTime), |salesforce| {
        let (org, loki) = (salesforce.serve(), ship::counting_loki());
        let server = loki.serve();
        let (org_front, loki_front) = (tls::front_of_org(salesforce, &org.url()), tls::front_of(&server.url()));
        let mut orgs = ship::orgs(salesforce, &org_front.url());
        orgs["bench"]["tls"] = tls::trust();
        ship::measure_to((&loki, &loki_front.url()), tempfile::tempdir()?.path(), (&orgs, &source(), false), rows)
    })
}

fn beside_the_baseline(
    (case, most_megabytes): (&'static str, u64),
    (rows, order): (u64, Order),
    ship: impl Fn(&Salesforce) -> Result<Cost>,
) -> Result<Comparison> {
    let (salesforce, gzipped) = org_with_file(rows, order)?;
    // In turns, so that a busy spell of the machine falls on both.
    let round = |_| Ok((ship(&salesforce)?, baseline::measure(baseline::CSV, gzipped.path(), rows)?));
    let (tidemark, baseline) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    let rss_target_bytes = (rows <= 2_000_000).then_some(most_megabytes * 1_000_000);
    Ok(Comparison { case, rows, rss_target_bytes, tidemark, baseline })
}

/// Also gives the file's bytes as they are served.
pub(crate) fn org_with_file(rows: u64, order: Order) -> Result<(Salesforce, NamedTempFile)> {
    let now = Timestamp::now();
    let yesterday = Timestamp::from_second(now.as_second() - now.as_second() % DAY.as_secs())? - DAY;
    let fixture = CsvFixture::new(EVENT_TYPE, yesterday, DAY, rows);
    let content = if matches!(order, Order::ByTime) { fixture.body() } else { fixture.shuffled().body() };
    let gzipped = NamedTempFile::new()?;
    fs::write(&gzipped, content.gzipped().to_bytes())?;
    let salesforce = Salesforce::new(system_clock());
    let created = now - SignedDuration::from_mins(1);
    salesforce.add_file(LogFile::daily(EVENT_TYPE, yesterday, content).created(created).precompressed());
    Ok((salesforce, gzipped))
}

/// The rate with Loki 50 ms away, as a share of the rate with Loki next door.
pub(crate) fn share_of_rate_at_a_distance(rows: u64) -> Result<f64> {
    let (salesforce, _) = org_with_file(rows, Order::ByTime)?;
    let round = |_| Ok((ship(&salesforce, rows, Duration::ZERO)?, ship(&salesforce, rows, Duration::from_millis(50))?));
    let (near, far): (Vec<Cost>, Vec<Cost>) = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    Ok(median_seconds(&near, |cost| cost.wall) / median_seconds(&far, |cost| cost.wall))
}

fn ship(salesforce: &Salesforce, rows: u64, distance: Duration) -> Result<Cost> {
    let server = salesforce.serve();
    ship::measure(&ship::orgs(salesforce, &server.url()), &source(), rows, distance)
}

pub(crate) fn source() -> serde_json::Value {
    serde_json::json!({"type": "eventlogfile", "interval": "Daily", "event_types": [EVENT_TYPE]})
}
