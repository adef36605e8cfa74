//! The time that a backfill covers, and what reading it would take.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::Side;
use crate::model::Error;
use crate::model::time::{TimeExt, parse_duration, parse_moment, parse_time, show_duration};

/// The time that a backfill covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct History {
    pub from: Timestamp,
    /// Exclusive. `None` is up to the settle bound.
    pub to: Option<Timestamp>,
    /// Whether a source that cannot be asked for a time may be read from its first record.
    pub may_scan: bool,
    /// An audit reads many ranges, so it takes it that no record is dated more than a day ahead of its writing.
    pub is_audited: bool,
    /// How many backfills share the source's `pace`, and Loki's streams and bytes.
    pub(crate) among: u32,
    /// How it was asked for, if that will mean another range later.
    pub(crate) words: Option<Words>,
}

impl History {
    /// Widened to whole seconds.
    pub fn new(from: Timestamp, to: Option<Timestamp>) -> Result<Self, Error> {
        if to.is_some_and(|to| to <= from) {
            return Err(Error::Usage("--to must be later than --from".to_owned()));
        }
        let round_up = |to: Timestamp| to.plus(Duration::from_nanos(999_999_999)).whole_second();
        Ok(Self {
            from: from.whole_second(),
            to: to.map(round_up),
            may_scan: false,
            is_audited: false,
            among: 1,
            words: None,
        })
    }

    /// What takes the source's place in the keys. The same range resumes the same checkpoints.
    pub(crate) fn name_for(self, source: &str) -> String {
        let stamp = |time: Timestamp| time.strftime("%Y%m%dT%H%M%SZ").to_string();
        Side::Backfill.name_for(&format!("{source}/{}-{}", stamp(self.from), self.to.map(stamp).unwrap_or_default()))
    }

    /// The reverse of [`Self::name_for`].
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (from, to) = name.strip_prefix(&Side::Backfill.name_for(""))?.split_once('/')?.1.split_once('-')?;
        let to = Some(to).filter(|to| !to.is_empty()).map(parse_time).transpose().ok()?;
        Self::new(parse_time(from).ok()?, to).ok()
    }

    pub(crate) fn contains(self, time: Timestamp) -> bool {
        self.from <= time && self.to.is_none_or(|to| time < to)
    }

    /// Where to ask from, so that it does not matter whether a source includes the time that it is asked for.
    pub fn just_before(self) -> Timestamp {
        self.from.minus(Duration::from_secs(1)).max(Timestamp::UNIX_EPOCH)
    }
}

impl fmt::Display for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to {
            Some(to) => write!(formatter, "{} to {to}", self.from),
            None => write!(formatter, "from {}", self.from),
        }
    }
}

/// `--from` and `--to`, as they were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words {
    from: Moment,
    to: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Moment {
    time: Timestamp,
    ago: Option<Duration>,
}

impl Words {
    pub fn read(from: &str, to: Option<&str>, now: Timestamp) -> Result<Self, Error> {
        let moment = |flag: &str, text: &str| match parse_moment(text, now) {
            Ok(time) => Ok(Moment { time, ago: parse_duration(text).ok() }),
            Err(why) => Err(Error::Usage(format!("{flag} {text}: {why}"))),
        };
        Ok(Self { from: moment("--from", from)?, to: to.map(|to| moment("--to", to)).transpose()? })
    }

    pub fn have_a_duration(self) -> bool {
        self.from.ago.is_some() || self.to.is_some_and(|to| to.ago.is_some())
    }

    /// The range that they meant when they were read.
    pub fn history(self) -> Result<History, Error> {
        let history = History::new(self.from.time, self.to.map(|to| to.time))?;
        Ok(History { words: self.have_a_duration().then_some(self), ..history })
    }
}

/// Stored in checkpoints. It is the same at any time, and for any spelling of a duration.
impl fmt::Display for Words {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelled = |moment: Moment| moment.ago.map_or_else(|| moment.time.to_string(), show_duration);
        write!(formatter, "{}..{}", spelled(self.from), self.to.map(spelled).unwrap_or_default())
    }
}

/// What a backfill of one feed would take. `None` is what the source cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Estimate {
    pub feed: String,
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
    pub api_calls: Option<u64>,
    /// Files, or else rows, that Loki would refuse in whole or in part.
    pub too_old: Option<u64>,
    /// Why the feed has more than the figures say, if it may.
    pub uncounted: Option<&'static str>,
}
