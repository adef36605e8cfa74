//! What all parts of one seed share: the true time, the randomness, the weather and the findings.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::audit::Feats;

/// When every seed begins: 2026-07-01T12:00:00Z.
pub(super) const START: Timestamp = Timestamp::constant(1_782_907_200, 0);
pub(super) const MINUTE: u64 = 60_000;

/// What a process makes calls to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Source,
    /// And the OTLP receiver.
    Loki,
    Store,
    Blobs,
    Archive,
}

/// How badly calls go at present.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weather {
    /// For each [`Target`], the percentage of calls that go wrong.
    pub fault_rates: [u64; 5],
    /// In milliseconds, for a call to a source or to Loki.
    pub longest_delay: u64,
}

pub(super) struct Stage {
    origin: Instant,
    random: Mutex<Rng>,
    /// Whether the sources have transforms, and their records values for those to hide.
    pub hides_values: bool,
    /// Which destinations there are beside Loki.
    pub has_archive: bool,
    pub has_otlp: bool,
    /// Whether the audit runs, and has losses to find.
    pub is_audited: bool,
    /// Whether the request that a stand-in is handling is an audit's.
    pub is_repairing: AtomicBool,
    pub feats: Mutex<Feats>,
    pub weather: Mutex<Weather>,
    /// Until then the org lacks a Daily file, since it has withdrawn it before its replacement is there.
    pub file_withdrawn_until: Mutex<Option<Timestamp>>,
    violations: Mutex<Vec<String>>,
    trace: Option<Mutex<Vec<String>>>,
}

impl Stage {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        Self {
            origin: Instant::now(),
            hides_values: random.u8(..100) < 30,
            has_archive: seed % 5 >= 3,
            has_otlp: seed % 5 >= 2 && seed % 3 == 1,
            is_audited: seed % 4 == 3,
            is_repairing: AtomicBool::new(false),
            feats: Mutex::default(),
            random: Mutex::new(random),
            weather: Mutex::default(),
            file_withdrawn_until: Mutex::default(),
            violations: Mutex::default(),
            trace: is_traced.then(Mutex::default),
        }
    }

    pub(super) fn now(&self) -> Timestamp {
        START + self.origin.elapsed()
    }

    pub(super) fn number(&self, range: RangeInclusive<u64>) -> u64 {
        self.random.lock().u64(range)
    }

    pub(super) fn chance(&self, percent: u64) -> bool {
        self.number(0..=99) < percent
    }

    pub(super) fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.number(0..=choices.len() as u64 - 1) as usize].clone()
    }

    pub(super) fn shuffle<T>(&self, items: &mut [T]) {
        self.random.lock().shuffle(items);
    }

    pub(super) fn length(&self, milliseconds: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(self.number(milliseconds))
    }

    /// How far a clock is off: not at all, or by up to `most` either way.
    pub(super) fn skew(&self, most: u64) -> jiff::SignedDuration {
        let skew = if self.chance(60) { 0 } else { self.number(0..=2 * most) as i64 - most as i64 };
        jiff::SignedDuration::from_millis(skew)
    }

    pub(super) async fn pause(&self, milliseconds: RangeInclusive<u64>) {
        tokio::time::sleep(self.length(milliseconds)).await;
    }

    pub(super) fn spoils_a_call_to(&self, target: Target) -> bool {
        let rate = self.weather.lock().fault_rates[target as usize];
        self.chance(rate)
    }

    /// `line` must draw no randomness, or a traced seed would differ from an untraced one.
    pub(super) fn note(&self, line: impl FnOnce() -> String) {
        if let Some(trace) = &self.trace {
            let line = format!("{} {}", self.now().strftime("%d %H:%M:%S%.3f"), line());
            trace.lock().push(line);
        }
    }

    pub(super) fn require(&self, holds: bool, violation: impl FnOnce() -> String) {
        if !holds {
            let violation = violation();
            self.note(|| format!("VIOLATION {violation}"));
            self.violations.lock().push(violation);
        }
    }

    /// The violations and the trace.
    pub(super) fn take_findings(&self) -> (Vec<String>, Vec<String>) {
        let take = |lines: &Mutex<Vec<String>>| std::mem::take(&mut *lines.lock());
        (take(&self.violations), self.trace.as_ref().map(take).unwrap_or_default())
    }
}
