//! Running a parsed query over a table.

use std::cmp::Ordering;

use serde_json::{Value as Json, json};

use super::{Condition, Context, Function, Outcome, Query, Records, Selection, filter};
use crate::salesforce::error::ApiError;
use crate::salesforce::schema::{Field, Row, Schema, Table, Value};

struct Column<'a> {
    key: String,
    field: &'a Field,
    function: Option<Function>,
}

pub(super) fn evaluate(query: &Query, table: &Table, base: &str, context: &Context) -> Result<Outcome, ApiError> {
    let schema = &table.schema;
    let columns = columns(query, schema)?;
    let visible = table.rows.iter().filter(|row| row.visible_from <= context.now);
    let visible = visible.filter(|row| context.is_query_all || !row.is_recycled).collect();
    let mut rows = schema.rules.screen(query, visible, context)?;
    if let Some(condition) = &query.filter {
        let matches = filter::compile(condition, schema)?;
        rows.retain(|row| matches(row));
    }
    check_width(query, schema, context)?;
    schema.rules.arrange(&mut rows, context);
    sort(&mut rows, query, schema)?;

    let limit = query.limit.unwrap_or(usize::MAX);
    if columns.is_empty() {
        Ok(Outcome::Count(rows.len().min(limit)))
    } else if query.group_by.is_empty() && columns.iter().all(|column| column.function.is_none()) {
        let limit = limit.min(schema.rules.row_cap(context.settings).unwrap_or(usize::MAX));
        Ok(Outcome::Records(Records {
            object: schema.name.clone(),
            base: base.to_owned(),
            fields: columns.iter().map(|column| column.field.clone()).collect(),
            rows: rows.into_iter().take(limit).cloned().collect(),
            is_counted: schema.rules.counts_pages(),
        }))
    } else {
        let groups = group(rows, query, &columns, schema)?;
        Ok(Outcome::Groups(groups.iter().take(limit).map(|rows| aggregate(rows, &columns)).collect()))
    }
}

/// Times out a query that covers too much time. One that names its rows by `Id` is always quick.
fn check_width(query: &Query, schema: &Schema, context: &Context) -> Result<(), ApiError> {
    let (Some(widest), Some(field)) = (context.settings.widest_query, &schema.time_field) else { return Ok(()) };
    let names_rows = |condition: &&Condition| matches!(condition, Condition::In { .. }) && condition.mentions("Id");
    let from = query.filter.as_ref().and_then(|condition| condition.earliest(field));
    let to = query.bounds(field).1.unwrap_or(context.now).min(context.now);
    if from.is_some_and(|from| to.duration_since(from) <= widest) || query.conjuncts().iter().any(names_rows) {
        return Ok(());
    }
    Err(ApiError::new(400, "QUERY_TIMEOUT", "Your query request was running for too long."))
}

/// The columns to give, which for `COUNT()` are none.
fn columns<'a>(query: &Query, schema: &'a Schema) -> Result<Vec<Column<'a>>, ApiError> {
    let plain = |field: &'a Field| Column { key: field.name.clone(), field, function: None };
    let mut columns = Vec::new();
    let mut unnamed = 0;
    for selection in &query.select {
        match selection {
            Selection::Field(name) => columns.push(plain(schema.field(name)?)),
            Selection::Fields { all: true } if query.limit.is_none_or(|limit| limit > 200) => {
                return Err(ApiError::malformed("The SOQL FIELDS function must have a LIMIT of at most 200"));
            }
            Selection::Fields { all } => {
                let own = schema.fields.iter().filter(|field| !field.name.contains('.'));
                columns.extend(own.filter(|field| *all || !field.name.ends_with("__c")).map(plain));
            }
            Selection::Count if query.select.len() == 1 && query.group_by.is_empty() && query.order_by.is_empty() => {}
            Selection::Count => return Err(ApiError::malformed("COUNT() must be used alone")),
            Selection::Aggregate { function, field, alias } => {
                let key = alias.clone().unwrap_or_else(|| format!("expr{unnamed}"));
                unnamed += usize::from(alias.is_none());
                columns.push(Column { key, field: schema.field(field)?, function: Some(*function) });
            }
        }
    }
    for (index, column) in columns.iter().enumerate() {
        if columns[..index].iter().any(|earlier| earlier.key == column.key) {
            return Err(ApiError::malformed(format!("duplicate field selected: {}", column.key)));
        }
    }
    Ok(columns)
}

fn sort(rows: &mut [&Row], query: &Query, schema: &Schema) -> Result<(), ApiError> {
    for order in query.order_by.iter().rev() {
        let Field { name, kind, .. } = schema.field(&order.field)?;
        if !kind.is_comparable() {
            return Err(ApiError::invalid_field(format!("field '{name}' can not be sorted in a query call")));
        }
        let mut keyed: Vec<_> = rows.iter().map(|&row| (row.get(name), row)).collect();
        keyed.sort_by(|(a, _), (b, _)| {
            let reversed = if a.is_null() || b.is_null() { order.nulls_last } else { order.descending };
            if reversed { b.compare(a) } else { a.compare(b) }
        });
        rows.iter_mut().zip(keyed).for_each(|(place, (_, row))| *place = row);
    }
    Ok(())
}

fn group<'a>(
    rows: Vec<&'a Row>,
    query: &Query,
    columns: &[Column],
    schema: &Schema,
) -> Result<Vec<Vec<&'a Row>>, ApiError> {
    let keys = query.group_by.iter().map(|name| schema.field(name)).collect::<Result<Vec<_>, _>>()?;
    if let Some(Field { name, .. }) = keys.iter().find(|key| !key.kind.is_groupable()) {
        return Err(ApiError::invalid_field(format!("field '{name}' can not be grouped in a query call")));
    }
    let selected = columns.iter().filter(|column| column.function.is_none()).map(|column| &column.key);
    let mut named = selected.chain(query.order_by.iter().map(|order| &order.field));
    if let Some(name) = named.find(|name| !keys.iter().any(|key| key.name.eq_ignore_ascii_case(name))) {
        return Err(ApiError::malformed(format!("Field must be grouped or aggregated: {name}")));
    }
    if keys.is_empty() {
        return Ok(vec![rows]);
    }
    let together = |a: &Row, b: &Row| keys.iter().all(|key| a.get(&key.name).compare(b.get(&key.name)).is_eq());
    let mut groups: Vec<Vec<&Row>> = Vec::new();
    for row in rows {
        match groups.iter_mut().find(|group| together(group[0], row)) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    Ok(groups)
}

fn aggregate(rows: &[&Row], columns: &[Column]) -> Json {
    let order = |a: &&Value, b: &&Value| -> Ordering { a.compare(b) };
    let mut record = json!({ "attributes": { "type": "AggregateResult" } });
    for Column { key, field, function } in columns {
        let mut values = rows.iter().map(|row| row.get(&field.name)).filter(|value| !value.is_null());
        record[key] = match function {
            Some(Function::Count) => json!(values.count()),
            Some(Function::Min) => values.min_by(order).map_or(Json::Null, Value::to_json),
            Some(Function::Max) => values.max_by(order).map_or(Json::Null, Value::to_json),
            None => values.next().map_or(Json::Null, Value::to_json),
        };
    }
    record
}
