//! Plays seeds of the fault simulation. See `docs/simulation.md`.

use std::io::{self, Write};
use std::ops::Range;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, thread};

use tidemark_tests::simulation::{Explored, Verdict, explore, replay};

/// A seed is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "\
usage: simulate FROM..TO [--threads N] [--failures N]  each seed below TO, until N have failed (default 20)
       simulate SEED                                   one seed, with a trace";

/// One bug tends to break many checks.
const VIOLATIONS_SHOWN: usize = 3;

enum Task {
    Replay(u64),
    Explore { seeds: Range<u64>, threads: usize, enough: usize },
}

fn main() -> ExitCode {
    let Some(task) = task(&env::args().skip(1).collect::<Vec<_>>()) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };
    let started = Instant::now();
    let explored = match task {
        Task::Replay(seed) => {
            let verdict = replay(seed);
            Explored { played: 1, feats: verdict.feats, failures: vec![verdict] }
        }
        Task::Explore { seeds, threads, enough } => explore(seeds, threads, enough),
    };
    // A reader such as `head` may leave early, which changes no verdict.
    _ = report(&explored, started.elapsed().as_secs_f64());
    ExitCode::from(u8::from(explored.failures.iter().any(|verdict| !verdict.violations.is_empty())))
}

fn task(args: &[String]) -> Option<Task> {
    let (seeds, options) = args.split_first()?;
    let Some((from, to)) = seeds.split_once("..") else {
        return seeds.parse().ok().filter(|_| options.is_empty()).map(Task::Replay);
    };
    let (mut threads, mut enough) = (thread::available_parallelism().map_or(1, usize::from), 20);
    for option in options.chunks(2) {
        let count = option.get(1)?.parse().ok().filter(|count| *count > 0)?;
        match option[0].as_str() {
            "--threads" => threads = count,
            "--failures" => enough = count,
            _ => return None,
        }
    }
    let seeds: Range<u64> = from.parse().ok()?..to.parse().ok()?;
    (!seeds.is_empty()).then_some(Task::Explore { seeds, threads, enough })
}

fn report(Explored { played, failures: verdicts, feats }: &Explored, seconds: f64) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for Verdict { seed, violations, trace, .. } in verdicts {
        trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        violations.iter().take(VIOLATIONS_SHOWN).try_for_each(|line| writeln!(out, "seed {seed}: {line}"))?;
    }
    writeln!(out, "audit: {feats}")?;
    let failed = verdicts.iter().filter(|verdict| !verdict.violations.is_empty()).count();
    writeln!(out, "{played} played, {failed} failed, in {seconds:.1} s ({:.0} a second)", *played as f64 / seconds)
}
