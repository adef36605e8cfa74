//! The benchmark: `tidemark run` as a whole process against the stand-ins, beside a baseline.

mod baseline;
mod eventlogfile;
mod meter;
mod results;

use std::env;
use std::error::Error;
use std::process::ExitCode;

use self::eventlogfile::Order;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEFAULT_ROWS: [u64; 2] = [200_000, 2_000_000];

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
    let sizes = if args.is_empty() { DEFAULT_ROWS.to_vec() } else { row_counts(args)? };
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; tests/bench measures the release one");
    }
    results::print_heading();
    let mut misses = Vec::new();
    for rows in sizes {
        for order in [Order::ByTime, Order::Shuffled] {
            let comparison = eventlogfile::compare(rows, order)?;
            comparison.print();
            misses.extend(comparison.missed_target());
        }
    }
    if !misses.is_empty() {
        return Err(misses.join("; ").into());
    }
    println!("\nEvery row arrived, and no run went over its memory target.");
    Ok(())
}

fn row_counts(args: &[String]) -> Result<Vec<u64>> {
    let count = |arg: &String| arg.parse().ok().filter(|rows| *rows > 0);
    args.iter().map(|arg| count(arg).ok_or_else(|| format!("`{arg}` is not a number of rows").into())).collect()
}
