//! What a backfill would take, by a listing of the logs without their bodies.

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::source::{Estimate, History};
use tidemark_salesforce::keyset::{self, KeysetReader};
use tidemark_salesforce::{misfit, soql};

use crate::logs::{Logs, length_of};

pub(crate) async fn estimate(logs: &Logs, history: History, oldest: Timestamp) -> Result<Estimate, Fault> {
    let field = logs.time_field();
    let end = history.to.map(|to| format!(" AND {field} < {}", soql::second(to))).unwrap_or_default();
    let conditions = format!("{field} >= {}{end}", soql::second(history.from));
    let mut pages = logs.query(&conditions, &keyset::order_by(field), false);
    let (mut rows, mut bytes, mut too_old, mut listings) = (0, 0u64, 0, 0);
    while let Some(page) = pages.fetch().await? {
        listings += 1;
        for log in pages.rows(&page)?.into_iter().filter_map(|row| row.into_record().ok()) {
            (rows, bytes) = (rows + 1, bytes.saturating_add(length_of(&log)));
            too_old += u64::from(misfit::time_in(&log, "StartTime").is_ok_and(|started| started < oldest));
        }
    }
    // Each body takes a call.
    let [rows, bytes, too_old, api_calls] = [rows, bytes, too_old, listings + rows].map(Some);
    Ok(Estimate { feed: "ApexLog".to_owned(), rows, bytes, too_old, api_calls, ..Estimate::default() })
}
