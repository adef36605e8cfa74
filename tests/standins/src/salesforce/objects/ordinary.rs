//! Ordinary objects, which take any SOQL.

use crate::salesforce::error::ApiError;
use crate::salesforce::schema::{Row, Rules, Value};
use crate::salesforce::soql::{Context, Query, Selection};

pub(super) struct Ordinary {
    /// Whether `COUNT()` is the only aggregate, as on SetupAuditTrail.
    pub only_counts: bool,
    pub refuses_query_all: bool,
    /// The one `UserId` whose rows can be seen. A query gives no sign of the others.
    pub only_rows_of: Option<String>,
}

impl Rules for Ordinary {
    fn screen<'a>(&self, query: &Query, rows: Vec<&'a Row>, context: &Context) -> Result<Vec<&'a Row>, ApiError> {
        if self.refuses_query_all && context.is_query_all {
            return Err(ApiError::new(400, "INVALID_OPERATION", format!("{} does not support queryAll", query.object)));
        }
        let aggregates = query.select.iter().any(|selection| matches!(selection, Selection::Aggregate { .. }));
        if self.only_counts && (aggregates || !query.group_by.is_empty()) {
            return Err(ApiError::malformed(format!("{} does not support aggregate queries", query.object)));
        }
        let is_seen = |row: &&Row| {
            self.only_rows_of.as_ref().is_none_or(|user| matches!(row.get("UserId"), Value::Id(id) if id == user))
        };
        Ok(rows.into_iter().filter(is_seen).collect())
    }
}
