//! One Daily EventLogFile is shipped, and then audited.

use std::ffi::OsStr;

use jiff::SignedDuration;
use tidemark_standins::{Loki, loki, system_clock};

use crate::eventlogfile::{Order, org_with_file, source};
use crate::meter::Cost;
use crate::results::{median_seconds, megabytes};
use crate::{ROUNDS, Result, meter, ship};

const RSS_TARGET_BYTES: u64 = 128_000_000;
const MOST_ROWS_FOR_TARGET: u64 = 2_000_000;

/// Gives the memory targets that were missed.
pub(crate) fn print(rows: u64) -> Result<Vec<String>> {
    let (salesforce, _) = org_with_file(rows, Order::ByTime)?;
    let server = salesforce.serve();
    let orgs = ship::orgs(&salesforce, &server.url());
    let mut misses = Vec::new();
    for (has_archive, places) in [(false, "Loki"), (true, "the archive and Loki")] {
        let round = |_| {
            // Yesterday's rows would not show until they are flushed.
            let query_ingesters_within = SignedDuration::from_hours(7 * 24);
            let settings = loki::Settings { query_ingesters_within, ..loki::Settings::without_rate_limits() };
            let (loki, folder) = (Loki::with_settings(system_clock(), settings), tempfile::tempdir()?);
            let server = loki.serve();
            let shipping =
                ship::measure_to((&loki, &server.url()), folder.path(), (&orgs, &source(), has_archive), rows)?;
            let config = folder.path().join(ship::CONFIG);
            // It exits 0 only if it has found every row.
            let audit = ["audit", "--from", "2d", "-c"].map(OsStr::new);
            let audit = meter::measure(ship::program(), &[&audit[..], &[config.as_ref()]].concat())?;
            match loki.queries().iter().map(|query| query.entries as u64).sum::<u64>() {
                read if read < rows => Err(format!("the audit read {read} of {rows} entries").into()),
                _ => Ok((shipping, (audit, loki.queries().len()))),
            }
        };
        let (shipping, (audits, queries)): (Vec<Cost>, (Vec<Cost>, Vec<usize>)) =
            (0..ROUNDS).map(round).collect::<Result<_>>()?;
        let [shipping, audit] = [&shipping, &audits].map(|costs| median_seconds(costs, |cost| cost.cpu));
        let peak = audits.iter().map(|cost| cost.peak_rss_bytes).max().unwrap_or_default();
        println!(
            "\nAn audit of {rows} rows in {places}: {} queries, {audit:.2} s of CPU and {} at most. That is {:.2} times \
             shipping them there ({shipping:.2} s).",
            queries[0],
            megabytes(peak),
            audit / shipping,
        );
        let is_over = rows <= MOST_ROWS_FOR_TARGET && peak > RSS_TARGET_BYTES;
        misses.extend(is_over.then(|| format!("an audit of {places} took over {}", megabytes(RSS_TARGET_BYTES))));
    }
    Ok(misses)
}
