//! SOQL: text to tokens to a query, which is checked against a schema and run over its rows.

mod evaluate;
mod filter;
mod lexer;
mod parser;

use jiff::Timestamp;
use serde_json::Value as Json;

use super::error::ApiError;
use super::org::Org;

pub(super) struct Query {
    pub select: Vec<Selection>,
    pub object: String,
    pub filter: Option<Condition>,
    pub group_by: Vec<String>,
    pub order_by: Vec<Order>,
    pub limit: Option<usize>,
}

pub(super) enum Selection {
    Field(String),
    /// `FIELDS(ALL)`, which needs a small limit, or `FIELDS(STANDARD)`.
    Fields {
        all: bool,
    },
    /// `COUNT()`.
    Count,
    Aggregate {
        function: Function,
        field: String,
        alias: Option<String>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Function {
    Count,
    Min,
    Max,
}

pub(super) enum Condition {
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Compare { field: String, operator: Operator, literal: Literal },
    In { field: String, literals: Vec<Literal> },
    Like { field: String, pattern: Vec<Piece> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Literal {
    Null,
    Boolean(bool),
    Number(f64),
    Text(Vec<Piece>),
    DateTime(Timestamp),
}

/// One character of a quoted string. `%` and `_` are wildcards to LIKE unless they were escaped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Piece {
    pub character: char,
    pub escaped: bool,
}

pub(super) struct Order {
    pub field: String,
    pub descending: bool,
    pub nulls_last: bool,
}

pub(super) enum Outcome {
    Records(Vec<Json>),
    /// Aggregate rows, which are never paged.
    Groups(Vec<Json>),
    Count(usize),
}

impl Query {
    pub(super) fn filters_on(&self, field: &str) -> bool {
        self.filter.as_ref().is_some_and(|condition| condition.mentions(field))
    }
}

impl Condition {
    fn mentions(&self, name: &str) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.mentions(name)),
            Self::Not(inner) => inner.mentions(name),
            Self::Compare { field, .. } | Self::In { field, .. } | Self::Like { field, .. } => {
                field.eq_ignore_ascii_case(name)
            }
        }
    }
}

/// Runs a query. `base` is `/services/data/vNN.0`, for the links in its records.
pub(super) fn run(soql: &str, org: &Org, base: &str, now: Timestamp) -> Result<Outcome, ApiError> {
    let query = parser::parse(lexer::tokenize(soql)?)?;
    let table = org.table(&query.object).ok_or_else(|| {
        let message = format!(
            "sObject type '{}' is not supported. If you are attempting to use a custom object, be sure to append the \
             '__c' after the entity name. Please reference your WSDL or the describe call for the appropriate names.",
            query.object
        );
        ApiError::new(400, "INVALID_TYPE", message)
    })?;
    evaluate::evaluate(&query, table, base, now)
}
