//! Notices that files expired unread. Salesforce does not say how long an org keeps them, but its listing shows it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::time::TimeExt;
use tidemark_core::{Fault, Feed, Steps};

use crate::cursor::Cursor;
use crate::listing::Org;
use crate::log_file::{DAY, LogFile};

/// What developer and trial orgs keep. No org keeps less.
pub(crate) const SHORTEST_RETENTION: std::time::Duration = DAY;

/// A file that the org once listed. That it is gone tells an org that removes files from a young or a quiet one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Witness {
    #[serde(rename = "at")]
    created: Timestamp,
    /// The LogDate of a Daily file, which also goes when it is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    day: Option<Timestamp>,
}

impl Witness {
    pub(crate) fn hourly(created: Timestamp) -> Self {
        Self { created, day: None }
    }

    pub(crate) async fn among_listed(org: &Org) -> Option<Self> {
        let file = org.oldest_listed(|_| org.history.is_none()).await?;
        Some(Self { created: file.created_date, day: file.is_daily.then(|| file.log_date()) })
    }
}

/// Raises `gap` if the org has removed all that it had when the cursor was last moved, and so perhaps more.
pub(crate) async fn flag_expired_files<F: Feed>(
    org: &Org,
    cursor: &Cursor,
    steps: &mut Steps<'_, F>,
) -> Result<(), Fault> {
    let (now, last) = (steps.now(), cursor.last_created);
    // That one older than `retention` is gone proves nothing new.
    let witness = cursor.witness.filter(|witness| now.elapsed_since(witness.created) < org.config.retention());
    let Some(witness) = witness.filter(|_| now.elapsed_since(last) > SHORTEST_RETENTION) else { return Ok(()) };
    let known_until = last.max(witness.created);
    let is_left =
        |file: &LogFile| file.created_date <= known_until || file.is_daily && Some(file.log_date()) == witness.day;
    if org.oldest_listed(is_left).await.is_none()
        && let Some(oldest) = org.oldest_kept().await?.filter(|oldest| *oldest > known_until)
    {
        steps.gap(format!(
            "the cursor was at {last}, but the org has removed every file from before {oldest}; it keeps them for a \
             shorter time than the polls were stopped"
        ));
    }
    Ok(())
}
