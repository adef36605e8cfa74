//! The fault simulation: the real engine and sources on a virtual clock, with one seed deciding all that happens.

mod archive;
mod audit;
mod cursors;
mod lateness;
mod leaks;
mod logs;
mod names;
mod network;
mod operator;
mod process;
mod quarantine;
mod records;
mod scenario;
mod sources;
mod stage;
mod status;
mod storage;
mod upheaval;
mod world;

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use parking_lot::Mutex;

pub use self::audit::Feats;
use self::stage::Stage;

/// A debug build keeps whole runs on the stack.
const STACK_BYTES: usize = 16 << 20;

/// What came of one seed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub seed: u64,
    /// Empty if every check passed.
    pub violations: Vec<String>,
    /// Everything that happened, if that was asked for.
    pub trace: Vec<String>,
    pub feats: Feats,
}

/// What came of many seeds.
pub struct Explored {
    pub played: u64,
    /// In order.
    pub failures: Vec<Verdict>,
    pub feats: Feats,
}

/// Plays one seed, with a trace.
pub fn replay(seed: u64) -> Verdict {
    let player = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || play(seed, true));
    player.expect("a thread").join().expect("a verdict")
}

/// Plays each seed, until `enough` have failed.
pub fn explore(seeds: Range<u64>, threads: usize, enough: usize) -> Explored {
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let feats = Mutex::new(Feats::default());
    let work = || {
        while failures.lock().len() < enough
            && let Ok(seed) = next.fetch_update(Relaxed, Relaxed, |seed| (seed < seeds.end).then(|| seed + 1))
        {
            let verdict = play(seed, false);
            feats.lock().add(verdict.feats);
            if !verdict.violations.is_empty() {
                failures.lock().push(verdict);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).expect("a thread");
        }
    });
    let mut failures = failures.into_inner();
    failures.sort_by_key(|verdict| verdict.seed);
    Explored { played: next.into_inner() - seeds.start, failures, feats: feats.into_inner() }
}

fn play(seed: u64, is_traced: bool) -> Verdict {
    // With no I/O driver, nothing can reach a socket.
    let executor = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let executor = executor.expect("an executor");
    let stage = executor.block_on(async { Arc::new(Stage::new(seed, is_traced)) });
    let _logs = (is_traced || stage.hides_values).then(|| logs::capture(&stage));
    let played = panic::catch_unwind(AssertUnwindSafe(|| executor.block_on(Box::pin(scenario::play(&stage)))));
    let (mut violations, trace) = stage.take_findings();
    if played.is_err() {
        violations.push("panic: see standard error".to_owned());
    }
    Verdict { seed, violations, trace, feats: *stage.feats.lock() }
}
