//! A WHERE clause, checked against the schema and turned into a test of a row.
//!
//! Checking comes first so that a bad query is refused even when the table is empty.

use super::{Condition, Literal, Operator, Piece};
use crate::salesforce::error::{ApiError, INVALID_FILTER};
use crate::salesforce::id;
use crate::salesforce::schema::{Field, FieldType, Row, Schema, Value, whole_second};

pub(super) type Filter<'a> = Box<dyn Fn(&Row) -> bool + 'a>;

pub(super) fn compile<'a>(condition: &'a Condition, schema: &'a Schema) -> Result<Filter<'a>, ApiError> {
    let compile_each =
        |parts: &'a [Condition]| parts.iter().map(|part| compile(part, schema)).collect::<Result<Vec<_>, _>>();
    Ok(match condition {
        Condition::All(parts) => {
            let parts = compile_each(parts)?;
            Box::new(move |row| parts.iter().all(|part| part(row)))
        }
        Condition::Any(parts) => {
            let parts = compile_each(parts)?;
            Box::new(move |row| parts.iter().any(|part| part(row)))
        }
        Condition::Not(inner) => {
            let inner = compile(inner, schema)?;
            Box::new(move |row| !inner(row))
        }
        Condition::Compare { field, operator, literal } => {
            let field = filterable(schema, field)?;
            let value = typed(literal, field, schema)?;
            let is_range = !matches!(operator, Operator::Equal | Operator::NotEqual);
            if is_range && matches!(value, Value::Null | Value::Boolean(_)) {
                return Err(invalid_operator(field));
            }
            Box::new(move |row| holds(row.get(&field.name), *operator, &value))
        }
        Condition::In { field, literals } => {
            let field = filterable(schema, field)?;
            let values = literals.iter().map(|literal| typed(literal, field, schema)).collect::<Result<Vec<_>, _>>()?;
            Box::new(move |row| values.iter().any(|value| holds(row.get(&field.name), Operator::Equal, value)))
        }
        Condition::Like { field, pattern } => {
            let field = filterable(schema, field)?;
            if !matches!(field.kind, FieldType::String | FieldType::Picklist) {
                return Err(invalid_operator(field));
            }
            Box::new(move |row| match row.get(&field.name) {
                Value::Text(text) => is_like(&text.chars().collect::<Vec<_>>(), pattern),
                _ => false,
            })
        }
    })
}

fn filterable<'a>(schema: &'a Schema, name: &str) -> Result<&'a Field, ApiError> {
    Some(schema.field(name)?)
        .filter(|field| field.filterable)
        .ok_or_else(|| ApiError::invalid_field(format!("field '{name}' can not be filtered in a query call")))
}

fn invalid_operator(field: &Field) -> ApiError {
    ApiError::new(400, INVALID_FILTER, format!("invalid operator on {} field", field.kind.api_name()))
}

fn typed(literal: &Literal, field: &Field, schema: &Schema) -> Result<Value, ApiError> {
    let text = |pieces: &[Piece]| pieces.iter().map(|piece| piece.character).collect::<String>();
    Ok(match (field.kind, literal) {
        (_, Literal::Null) => Value::Null,
        (FieldType::Boolean, Literal::Boolean(value)) => Value::Boolean(*value),
        (FieldType::Int, Literal::Number(value)) if value.fract() == 0.0 => Value::Int(*value as i64),
        (FieldType::Double, Literal::Number(value)) => Value::Double(*value),
        (FieldType::DateTime, Literal::DateTime(at)) if schema.whole_seconds => Value::DateTime(whole_second(*at)),
        (FieldType::DateTime, Literal::DateTime(at)) => Value::DateTime(*at),
        (FieldType::String | FieldType::Picklist, Literal::Text(pieces)) => Value::Text(text(pieces)),
        (FieldType::Id | FieldType::Reference, Literal::Text(pieces)) => {
            let id = text(pieces);
            let invalid = || ApiError::new(400, INVALID_FILTER, format!("invalid ID field: {id}"));
            Value::Id(id::canonical(&id).ok_or_else(invalid)?)
        }
        (kind, _) => {
            let quoted = matches!(kind, FieldType::String | FieldType::Picklist | FieldType::Id | FieldType::Reference);
            return Err(ApiError::malformed(format!(
                "value of filter criterion for field '{}' must be of type {} and should {}be enclosed in quotes",
                field.name,
                kind.api_name(),
                if quoted { "" } else { "not " },
            )));
        }
    })
}

fn holds(actual: &Value, operator: Operator, expected: &Value) -> bool {
    let order = actual.compare(expected);
    match operator {
        Operator::Equal => order.is_eq(),
        Operator::NotEqual => order.is_ne(),
        _ if actual.is_null() => false,
        Operator::Less => order.is_lt(),
        Operator::LessOrEqual => order.is_le(),
        Operator::Greater => order.is_gt(),
        Operator::GreaterOrEqual => order.is_ge(),
    }
}

fn is_like(text: &[char], pattern: &[Piece]) -> bool {
    let Some((piece, rest)) = pattern.split_first() else { return text.is_empty() };
    match (piece.character, piece.escaped, text) {
        ('%', false, _) => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        ('_', false, [_, tail @ ..]) => is_like(tail, rest),
        (wanted, _, [found, tail @ ..]) => found.to_lowercase().eq(wanted.to_lowercase()) && is_like(tail, rest),
        (_, _, []) => false,
    }
}
