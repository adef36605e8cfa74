//! Event Log Objects, where every query covers at most 15 days, whether or not it says so.

use jiff::SignedDuration;

use crate::salesforce::error::ApiError;
use crate::salesforce::schema::{Row, Rules};
use crate::salesforce::settings::Settings;
use crate::salesforce::soql::{Condition, Context, Operator, Query};

pub(super) const TIME: &str = "Timestamp";
const WIDEST: SignedDuration = SignedDuration::from_hours(15 * 24);
const RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) struct EventLogObject;

impl Rules for EventLogObject {
    fn screen<'a>(&self, query: &Query, mut rows: Vec<&'a Row>, context: &Context) -> Result<Vec<&'a Row>, ApiError> {
        let on_time: Vec<_> = query.conjuncts().into_iter().filter(|condition| condition.mentions(TIME)).collect();
        let is_bound = |condition: &&Condition| matches!(condition, Condition::Compare { operator, .. } if *operator != Operator::NotEqual);
        if on_time.len() > 2 || !on_time.iter().all(is_bound) {
            return Err(ApiError::malformed("Timestamp takes at most two conditions, each with =, <, <=, > or >="));
        }
        let (from, to) = match query.bounds(TIME) {
            (Some(from), Some(to)) if to.duration_since(from) > WIDEST => {
                return Err(ApiError::malformed("The Timestamp range can't be longer than 15 days"));
            }
            (Some(from), Some(to)) => (from, to),
            (Some(from), None) => (from, from + WIDEST),
            (None, Some(to)) => (to - WIDEST, to),
            (None, None) => (context.now - WIDEST, context.now),
        };
        let seen = from.max(context.now - RETENTION)..=to;
        rows.retain(|row| row.time(TIME).is_some_and(|at| seen.contains(&at)));
        Ok(rows)
    }

    fn arrange(&self, rows: &mut [&Row], context: &Context) {
        context.shuffle(rows);
    }

    fn row_cap(&self, settings: &Settings) -> Option<usize> {
        settings.event_log_row_cap
    }

    fn has_ids(&self) -> bool {
        false
    }

    fn usual_delay(&self) -> SignedDuration {
        SignedDuration::from_mins(25)
    }
}
