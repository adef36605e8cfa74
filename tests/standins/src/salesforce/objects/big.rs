//! Big Objects, which can only be queried along their index.

use std::cmp::Reverse;

use crate::salesforce::error::ApiError;
use crate::salesforce::schema::{Row, Rules, Value};
use crate::salesforce::settings::Settings;
use crate::salesforce::soql::{Condition, Context, Operator, Query, Selection};

pub(super) const TIME: &str = "EventDate";
pub(super) const KEY: &str = "EventIdentifier";

/// How a Big Object orders the rows of one `EventDate`. Salesforce promises none of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TieOrder {
    /// By `EventIdentifier`, lowest first.
    Ascending,
    /// By `EventIdentifier`, highest first.
    Descending,
    /// In no order, and differently for each query.
    Scrambled,
}

pub(super) struct BigObject;

impl Rules for BigObject {
    fn screen<'a>(&self, query: &Query, rows: Vec<&'a Row>, context: &Context) -> Result<Vec<&'a Row>, ApiError> {
        let aggregates = |selection: &Selection| matches!(selection, Selection::Count | Selection::Aggregate { .. });
        if query.select.iter().any(aggregates) || !query.group_by.is_empty() {
            return Err(unsupported("Aggregate functions are not supported on big objects"));
        }
        match &query.order_by[..] {
            [] => {}
            [order] if order.field.eq_ignore_ascii_case(TIME) && order.descending => {}
            _ => return Err(unsupported("Unsupported order direction on filter column: only EventDate DESC")),
        }
        check_filter(query, context.settings)?;
        Ok(rows)
    }

    fn arrange(&self, rows: &mut [&Row], context: &Context) {
        fn key(row: &Row) -> &str {
            if let Value::Text(key) = row.get(KEY) { key } else { "" }
        }
        match context.settings.big_object_ties {
            TieOrder::Ascending => rows.sort_by_cached_key(|&row| key(row)),
            TieOrder::Descending => rows.sort_by_cached_key(|&row| Reverse(key(row))),
            TieOrder::Scrambled => context.shuffle(rows),
        }
        rows.sort_by_cached_key(|row| Reverse(row.time(TIME)));
    }

    fn row_cap(&self, settings: &Settings) -> Option<usize> {
        settings.big_object_row_cap
    }

    fn counts_pages(&self) -> bool {
        false
    }

    fn has_ids(&self) -> bool {
        false
    }
}

fn check_filter(query: &Query, settings: &Settings) -> Result<(), ApiError> {
    let (mut on_time, mut on_key) = (Vec::new(), Vec::new());
    for condition in query.conjuncts() {
        let (field, operator) = match condition {
            Condition::Compare { field, operator, .. } if *operator != Operator::NotEqual => (field, *operator),
            Condition::In { field, .. } if field.eq_ignore_ascii_case(KEY) => (field, Operator::Equal),
            _ => return Err(unsupported("Unsupported operator in a filter on a big object")),
        };
        match field {
            _ if field.eq_ignore_ascii_case(TIME) => on_time.push(operator),
            _ if field.eq_ignore_ascii_case(KEY) => on_key.push(operator),
            _ => return Err(unsupported(format!("Filters may not have any fields outside the index: {field}"))),
        }
    }
    if !settings.big_object_equality && on_time.contains(&Operator::Equal) {
        return Err(unsupported("EventDate can only be compared with <, <=, > or >="));
    }
    if !on_key.is_empty() && on_time != [Operator::Equal] {
        return Err(unsupported("Filters may not have any gaps within the composite key"));
    }
    if !(is_one_range(&on_time) && is_one_range(&on_key)) {
        return Err(unsupported("A field may have one value, or one bound on each side"));
    }
    Ok(())
}

fn is_one_range(operators: &[Operator]) -> bool {
    let count = |side: fn(Operator) -> bool| operators.iter().filter(|&&operator| side(operator)).count();
    count(Operator::bounds_below) <= 1 && count(Operator::bounds_above) <= 1
}

fn unsupported(message: impl Into<String>) -> ApiError {
    ApiError::new(400, "BIG_OBJECT_UNSUPPORTED_OPERATION", message)
}
