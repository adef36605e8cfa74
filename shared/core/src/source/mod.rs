//! What a source implements.

mod finding;
mod history;
pub mod window;

pub use self::finding::{Finding, Verdict};
pub use self::history::{Estimate, History};
