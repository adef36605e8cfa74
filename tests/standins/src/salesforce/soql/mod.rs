//! SOQL: text to tokens to a query, which is checked against a schema and run over its rows.

mod evaluate;
mod filter;
mod lexer;
mod parser;
mod records;

use jiff::Timestamp;
use serde_json::Value as Json;

pub(super) use self::records::Records;
use super::error::ApiError;
use super::org::Org;
use super::schema::Row;
use super::settings::Settings;

/// The circumstances of one query.
pub(super) struct Context<'a> {
    pub settings: &'a Settings,
    pub now: Timestamp,
    pub is_query_all: bool,
    /// Differs from one query to the next.
    seed: u64,
}

impl Context<'_> {
    pub(super) fn shuffle(&self, rows: &mut [&Row]) {
        fastrand::Rng::with_seed(self.seed).shuffle(rows);
    }
}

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
    Records(Records),
    /// Aggregate rows, which are never paged.
    Groups(Vec<Json>),
    Count(usize),
}

impl Query {
    pub(super) fn filters_on(&self, field: &str) -> bool {
        self.filter.as_ref().is_some_and(|condition| condition.mentions(field))
    }

    /// The conditions that every row must meet: the WHERE clause, split at each AND.
    pub(super) fn conjuncts(&self) -> Vec<&Condition> {
        self.filter.iter().flat_map(Condition::conjuncts).collect()
    }

    /// The earliest and latest times that the conjuncts leave to `name`.
    pub(super) fn bounds(&self, name: &str) -> (Option<Timestamp>, Option<Timestamp>) {
        let side = |is_on_side: fn(Operator) -> bool| {
            self.conjuncts().into_iter().filter_map(move |condition| match condition {
                Condition::Compare { field, operator, literal: Literal::DateTime(at) } => {
                    (field.eq_ignore_ascii_case(name) && is_on_side(*operator)).then_some(*at)
                }
                _ => None,
            })
        };
        (side(Operator::bounds_below).max(), side(Operator::bounds_above).min())
    }
}

impl Operator {
    pub(super) fn bounds_below(self) -> bool {
        matches!(self, Self::Equal | Self::Greater | Self::GreaterOrEqual)
    }

    pub(super) fn bounds_above(self) -> bool {
        matches!(self, Self::Equal | Self::Less | Self::LessOrEqual)
    }
}

impl Condition {
    fn conjuncts(&self) -> Vec<&Self> {
        if let Self::All(parts) = self { parts.iter().flat_map(Self::conjuncts).collect() } else { vec![self] }
    }

    /// The earliest time that a row meeting this condition can have in `name`, through any AND and OR.
    fn earliest(&self, name: &str) -> Option<Timestamp> {
        match self {
            Self::All(parts) => parts.iter().map(|part| part.earliest(name)).max()?,
            Self::Any(parts) => parts.iter().map(|part| part.earliest(name)).min()?,
            Self::Compare { field, operator, literal: Literal::DateTime(at) } => {
                (field.eq_ignore_ascii_case(name) && operator.bounds_below()).then_some(*at)
            }
            _ => None,
        }
    }

    pub(super) fn mentions(&self, name: &str) -> bool {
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
pub(super) fn run(soql: &str, org: &Org, base: &str, is_query_all: bool, now: Timestamp) -> Result<Outcome, ApiError> {
    let query = parser::parse(lexer::tokenize(soql)?)?;
    let table = org.table(&query.object, base).ok_or_else(|| {
        let message = format!(
            "sObject type '{}' is not supported. If you are attempting to use a custom object, be sure to append the \
             '__c' after the entity name. Please reference your WSDL or the describe call for the appropriate names.",
            query.object
        );
        ApiError::new(400, "INVALID_TYPE", message)
    })?;
    evaluate::evaluate(
        &query,
        table,
        base,
        &Context { settings: &org.settings, now, is_query_all, seed: org.queries_run },
    )
}
