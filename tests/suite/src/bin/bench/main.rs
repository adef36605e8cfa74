//! The benchmark: `tidemark run` as a whole process against the stand-ins, beside a baseline.

mod archive;
mod audit;
mod baseline;
mod cold_start;
mod eventlogfile;
mod investigating;
mod json;
mod meter;
mod page;
mod results;
mod ship;
mod tls;
mod watch;

use std::env;
use std::error::Error;
use std::process::ExitCode;

use self::eventlogfile::Order;
use self::results::Comparison;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

type Case = fn(u64) -> Result<Comparison>;

const DEFAULT_ROWS: [u64; 2] = [200_000, 2_000_000];
const ROUNDS: usize = 5;
const CASES: [(&str, Case); 6] = [
    ("file", |rows| eventlogfile::compare(rows, Order::ByTime)),
    ("shuffled", |rows| eventlogfile::compare(rows, Order::Shuffled)),
    ("tls", eventlogfile::compare_over_tls),
    ("objects", json::objects),
    ("cosmos", json::cosmos),
    ("http", json::http),
];
const ARCHIVE: &str = "archive";
const AUDIT: &str = "audit";
const COMMON: &str = "common";
const EXPORT: &str = "export";
const DISTANCE: &str = "distance";
const PAGE: &str = "page";
const COLD_START: &str = "cold";
const WATCH: &str = "watch";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    // The benchmark starts itself for the parts that need a process of their own.
    let outcome = match args.split_first() {
        Some((role, rest)) if role == meter::ROLE => meter::main(rest),
        Some((role, rest)) if role == baseline::ROLE => baseline::main(rest),
        _ => benchmark(&args),
    };
    if let Err(error) = &outcome {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn benchmark(args: &[String]) -> Result<()> {
    let is_case = |arg: &String| {
        [ARCHIVE, AUDIT, COMMON, EXPORT, DISTANCE, PAGE, COLD_START, WATCH].contains(&arg.as_str())
            || CASES.iter().any(|(name, _)| name == arg)
    };
    let (names, sizes): (Vec<String>, Vec<String>) = args.iter().cloned().partition(is_case);
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|chosen| chosen == name);
    let sizes = if sizes.is_empty() { DEFAULT_ROWS.to_vec() } else { row_counts(&sizes)? };
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; tests/bench measures the release one");
    }
    results::print_heading();
    let mut misses = Vec::new();
    for (_, case) in CASES.into_iter().filter(|(name, _)| is_chosen(name)) {
        let mut first = None;
        for rows in &sizes {
            let comparison = case(*rows)?;
            comparison.print(first.as_ref());
            misses.extend(comparison.missed_target());
            first.get_or_insert(comparison);
        }
    }
    for rows in sizes.iter().filter(|_| is_chosen(ARCHIVE)) {
        misses.extend(archive::print(*rows)?);
    }
    for rows in sizes.iter().filter(|_| is_chosen(AUDIT)) {
        misses.extend(audit::print(*rows)?);
    }
    for rows in sizes.iter().filter(|_| is_chosen(COMMON)) {
        investigating::print_cost_of_common_fields(*rows)?;
    }
    for rows in sizes.iter().filter(|_| is_chosen(EXPORT)) {
        misses.extend(investigating::print_export(*rows)?);
    }
    if is_chosen(DISTANCE) {
        for rows in sizes {
            let percent = 100.0 * eventlogfile::share_of_rate_at_a_distance(rows)?;
            println!("\nWith Loki 50 ms away, a file of {rows} rows goes at {percent:.0}% of the rate.");
        }
    }
    if is_chosen(PAGE) {
        misses.extend(page::print()?);
    }
    if is_chosen(COLD_START) {
        cold_start::print()?;
    }
    if is_chosen(WATCH) {
        misses.extend(watch::print()?);
    }
    if !misses.is_empty() {
        return Err(misses.join("; ").into());
    }
    println!("\nEvery row arrived, and no run went over its memory target.");
    Ok(())
}

fn row_counts(args: &[String]) -> Result<Vec<u64>> {
    let count = |arg: &String| arg.parse().ok().filter(|rows| *rows > 0);
    args.iter()
        .map(|arg| count(arg).ok_or_else(|| format!("`{arg}` is neither a case nor a number of rows").into()))
        .collect()
}
