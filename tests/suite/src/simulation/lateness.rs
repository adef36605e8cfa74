//! How late a seed's records may surface, the settings that must catch them, and the time that this takes.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::stage::{MINUTE, START, Stage};

const HOUR: u64 = 60 * MINUTE;
/// In minutes.
const LISTS: [&[u64]; 4] = [&[20], &[2, 20], &[30, 180], &[1, 5, 15, 45, 120]];
/// The storms end by then, so that no sound record grows too old for Loki.
const LAST_STORM: Duration = Duration::from_hours(72);

/// Lengths are in milliseconds, unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lateness {
    /// The config sets no time at all. These seeds last for days.
    Default,
    Single {
        settle_window: u64,
    },
    List {
        settle_window: u64,
        minutes: &'static [u64],
    },
}

impl Lateness {
    pub(super) fn choose(stage: &Stage) -> Self {
        let settle_window = stage.pick(&[0, 2 * MINUTE]);
        match stage.number(1..=100) {
            1..=15 => Self::Default,
            16..=27 => Self::List { settle_window, minutes: stage.pick(&LISTS) },
            _ => Self::Single { settle_window },
        }
    }

    /// Adds the settings of a source with a time cursor.
    pub(super) fn configure(self, mut config: Value) -> Value {
        if self != Self::Default {
            config["lookback"] = "12h".into();
            config["settle_window"] = (self.settle_window() / 1000).into();
        }
        self.configure_sweeps(config)
    }

    /// The same, with an integer mark.
    pub(super) fn configure_sweeps(self, mut config: Value) -> Value {
        config["sweep_after"] = match self {
            Self::Default => return config,
            Self::Single { .. } => (self.last_sweep() / 1000).into(),
            Self::List { minutes, .. } => minutes.iter().map(|minutes| format!("{minutes}m")).collect(),
        };
        config
    }

    /// Some sources have none by default.
    fn settle_window(self) -> u64 {
        match self {
            Self::Default => 0,
            Self::Single { settle_window } | Self::List { settle_window, .. } => settle_window,
        }
    }

    fn sweeps(self) -> Vec<u64> {
        match self {
            Self::Default => vec![HOUR, 6 * HOUR, 48 * HOUR],
            Self::Single { .. } => vec![20 * MINUTE],
            Self::List { minutes, .. } => minutes.iter().map(|minutes| minutes * MINUTE).collect(),
        }
    }

    fn last_sweep(self) -> u64 {
        *self.sweeps().last().expect("a sweep")
    }

    /// A record that is this late is past every sweep, even one that was put off.
    pub(super) fn beyond_sweeps(self) -> Duration {
        Duration::from_millis(self.settle_window() + self.last_sweep() * 2)
    }

    /// How long before the seed's start a record's time may lie. It is within `lookback`.
    pub(super) fn history(self) -> u64 {
        if self == Self::Default { 45 * MINUTE } else { 3 * HOUR }
    }

    /// No feed starts later than this.
    pub(super) fn latest_start(self) -> Timestamp {
        START - Duration::from_mins(if self == Self::Default { 55 } else { 5 * 60 })
    }

    /// A new record's time, and when it surfaces: at once, within the settle window, or as late as a sweep allows.
    pub(super) fn arrival(self, stage: &Stage, now: Timestamp) -> (Timestamp, Timestamp) {
        let reach = |sweep: u64| self.settle_window() + sweep - 5000;
        let (any, last) = (reach(stage.pick(&self.sweeps())), reach(self.last_sweep()));
        let most = stage.pick(&[0, 0, 2000, self.settle_window(), any, last, last]);
        let lateness = if stage.chance(20) { most } else { stage.number(0..=most) };
        let past = (now.as_millisecond() - START.as_millisecond() + self.history() as i64) as u64;
        let time = now + stage.length(0..=stage.pick(&[0, 2000, MINUTE])) - stage.length(0..=lateness.min(past));
        (time, time + Duration::from_millis(lateness))
    }

    /// How long after its integer was given out a record surfaces. Later ones may come before it.
    pub(super) fn delay(self, stage: &Stage) -> Duration {
        let (any, last) = (stage.pick(&self.sweeps()) - 5000, self.last_sweep() - 5000);
        stage.length(0..=stage.pick(&[0, 0, 2000, any, last]))
    }

    /// The pause before a storm. Some are long enough for a storm to meet each sweep.
    pub(super) fn lull(self, stage: &Stage) -> Duration {
        let longest = match self {
            Self::Default => stage.pick(&[5 * MINUTE, 2 * HOUR, 10 * HOUR, 30 * HOUR, 50 * HOUR]),
            Self::Single { .. } => stage.pick(&[5000, 5 * MINUTE, 30 * MINUTE]),
            Self::List { .. } => stage.pick(&[5000, 5 * MINUTE, 30 * MINUTE, HOUR]),
        };
        let left = Duration::try_from((START + LAST_STORM).duration_since(stage.now())).unwrap_or_default();
        stage.length(0..=longest).min(left)
    }

    /// This long after the storms, every record's time has settled.
    pub(super) fn settling(self) -> Duration {
        Duration::from_mins(match self {
            Self::Default => 65,
            Self::Single { .. } => 25,
            Self::List { .. } => 5,
        })
    }

    /// This long after that, every sweep is due, even if it was put off to be merged with others.
    pub(super) fn sweeping(self, has_wild_mark: bool) -> Duration {
        match self {
            Self::Single { .. } => self.settling(),
            // A quiet feed's cursor may pass the window only when a late record surfaces.
            Self::List { .. } => self.settling() + Duration::from_millis(self.last_sweep() * 3),
            // So may one behind a wild mark.
            Self::Default => Duration::from_millis(self.last_sweep() * (1 + u64::from(has_wild_mark)) + 14 * HOUR),
        }
    }

    /// The pause between two calm polls. It varies, so that a sweep that comes too early misses a record.
    pub(super) fn stride(self, stage: &Stage) -> Duration {
        match self {
            Self::Single { .. } => self.settling(),
            _ => stage.length(self.last_sweep() / 5..=self.last_sweep() * 9 / 20),
        }
    }
}
