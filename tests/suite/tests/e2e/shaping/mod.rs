//! Redaction, and the controls of cost.

mod labels;
mod leaks;
mod overlap;
mod rates;
mod rows;
mod sampling;
mod schema;
mod transforms;
