//! A checkpoint's `cursor`, and the one way from its stored text and back.

use std::any::Any;

use serde_json::{Map, Value};

use super::sweep::Sweep;
use crate::model::{Fault, Mark};
use crate::source::{BoxedFeed, Cursor};

/// The member of the stored object that is the engine's.
const SWEEP: &str = "sweep";

/// The source's own cursor, and what is still to be swept behind it.
#[derive(Clone)]
pub(crate) struct Position {
    pub(super) cursor: Cursor,
    pub(super) sweep: Option<Sweep>,
}

impl PartialEq for Position {
    fn eq(&self, other: &Self) -> bool {
        *self.cursor == *other.cursor && self.sweep == other.sweep
    }
}

impl From<Cursor> for Position {
    fn from(cursor: Cursor) -> Self {
        Self { cursor, sweep: None }
    }
}

impl Position {
    /// Reads the mark in a stored cursor, if the feed is known.
    pub(crate) fn marks_of(feed: Option<&BoxedFeed>) -> impl Fn(&str) -> Option<Mark> {
        move |text| Some(Self::decode(feed?, &text.into()).ok()?.mark())
    }

    /// Takes the full form, or a bare position with or without quotes. The error says why the feed could not use it.
    pub(crate) fn decode(feed: &BoxedFeed, stored: &Value) -> Result<Self, String> {
        let text = shown(stored);
        let text = text.trim();
        let unquoted = match serde_json::from_str::<String>(text) {
            Ok(inside) => inside,
            Err(_) => text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text).to_owned(),
        };
        match unquoted.trim() {
            "" | "null" => Err("it is empty".to_owned()),
            list if list.starts_with('[') => Err("it is a list, not a position".to_owned()),
            full if full.starts_with('{') => Self::parse(feed, full),
            _ if stored.is_boolean() || text.starts_with('"') && text == unquoted => {
                Err("it is not a position".to_owned())
            }
            position => feed.0.cursor_at(position).map(Self::from),
        }
    }

    fn parse(feed: &BoxedFeed, json: &str) -> Result<Self, String> {
        let mut members: Map<String, Value> = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let Some(sweep) = members.shift_remove(SWEEP).filter(|_| feed.0.declared().reread_timing().is_some()) else {
            return feed.0.parse(json).map(Self::from);
        };
        let cursor = feed.0.parse(&Value::from(members).to_string())?;
        let sweep: Option<Sweep> = serde_json::from_value(sweep).map_err(|error| error.to_string())?;
        sweep.iter().try_for_each(|sweep| sweep.check(cursor.mark()))?;
        Ok(Self { cursor, sweep })
    }

    pub(crate) fn encode(&self) -> Result<String, Fault> {
        let encode = || {
            let mut json = self.cursor.to_json()?;
            if let (Some(members), Some(sweep)) = (json.as_object_mut(), &self.sweep) {
                members.insert(SWEEP.to_owned(), serde_json::to_value(sweep)?);
            }
            serde_json::to_string(&json)
        };
        encode().map_err(|error| Fault::Failed(format!("the cursor cannot be stored: {error}")))
    }

    pub(crate) fn mark(&self) -> Mark {
        self.cursor.mark()
    }

    /// Whether it is a time, or stands in for a token by one.
    pub(crate) fn is_timed(&self) -> bool {
        self.mark().time().or(self.cursor.start_time()).is_some()
    }

    /// For one that a person has set. Below it, it keeps what the `replaced` one still had to do; that comes with the
    /// generation of the ledger that has its records.
    pub(super) fn after_edit(self, replaced: Option<(Self, String)>) -> Self {
        let cursor = self.cursor.after_edit(replaced.as_ref().map(|(replaced, _)| &*replaced.cursor as &dyn Any));
        let mut sweep = match replaced {
            Some((old, generation)) => Sweep::inherited(self.sweep, old.sweep, old.cursor.mark(), &generation),
            None => self.sweep,
        };
        sweep.iter_mut().for_each(|sweep| sweep.after_edit(cursor.mark()));
        Self { cursor, sweep }
    }
}

/// A stored cursor as a person would have typed it.
pub(crate) fn shown(stored: &Value) -> String {
    stored.as_str().map_or_else(|| stored.to_string(), str::to_owned)
}
