//! What the common fields add to shipping a file, and what an export of it takes.

use std::ffi::OsStr;
use std::time::Duration;

use jiff::SignedDuration;
use tidemark_standins::{Loki, loki, system_clock};

use crate::eventlogfile::{Order, org_with_file, source};
use crate::meter::Cost;
use crate::results::{median_seconds, megabytes};
use crate::{Result, meter, ship};

const RSS_TARGET_BYTES: u64 = 128_000_000;
/// The difference is small beside the noise.
const ROUNDS: usize = 15;

pub(crate) fn print_cost_of_common_fields(rows: u64) -> Result<()> {
    let (salesforce, _) = org_with_file(rows, Order::ByTime)?;
    let (server, mut bare) = (salesforce.serve(), source());
    let orgs = ship::orgs(&salesforce, &server.url());
    bare["common"] = false.into();
    let of = |source| ship::measure(&orgs, source, rows, Duration::ZERO);
    let usual = source();
    let (with, without): (Vec<Cost>, Vec<Cost>) =
        (0..ROUNDS).map(|_| Ok((of(&usual)?, of(&bare)?))).collect::<Result<_>>()?;
    let [with, without] = [&with, &without].map(|costs| median_seconds(costs, |cost| cost.cpu));
    let percent = 100.0 * (with / without - 1.0);
    println!(
        "\nA file of {rows} rows: {with:.2} s of CPU with common fields, and {without:.2} s without: {percent:.1}% more."
    );
    Ok(())
}

/// Gives the memory targets that were missed.
pub(crate) fn print_export(rows: u64) -> Result<Vec<String>> {
    let (salesforce, _) = org_with_file(rows, Order::Shuffled)?;
    let (server, mut misses) = (salesforce.serve(), Vec::new());
    let orgs = ship::orgs(&salesforce, &server.url());
    for (has_archive, place) in [(true, "the archive"), (false, "Loki")] {
        // Yesterday's rows would not show until they are flushed.
        let query_ingesters_within = SignedDuration::from_hours(7 * 24);
        let settings = loki::Settings { query_ingesters_within, ..loki::Settings::without_rate_limits() };
        let (loki, folder) = (Loki::with_settings(system_clock(), settings), tempfile::tempdir()?);
        let (server, config) = (loki.serve(), folder.path().join(ship::CONFIG));
        ship::measure_to((&loki, &server.url()), folder.path(), (&orgs, &source(), has_archive), rows)?;

        let export = [&["export", "--from", "2d", "-c"].map(OsStr::new)[..], &[config.as_ref()]].concat();
        let (Cost { cpu, peak_rss_bytes, .. }, lines) = meter::measure_printing(ship::program(), &export)?;
        if lines != rows {
            return Err(format!("of {rows} rows in {place}, {lines} were exported").into());
        }
        println!(
            "\nAn export of {rows} rows from {place}: {cpu:.1?} of CPU and {} at most.",
            megabytes(peak_rss_bytes)
        );
        let is_over = peak_rss_bytes > RSS_TARGET_BYTES;
        misses.extend(is_over.then(|| format!("an export from {place} took over {}", megabytes(RSS_TARGET_BYTES))));
    }
    Ok(misses)
}
