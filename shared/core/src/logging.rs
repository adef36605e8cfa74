//! Logs: JSON in Lambda, readable lines in a terminal. Both go to standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// `TIDEMARK_LOG` raises only our own level, since the libraries' debug output can hold credentials.
fn filter(usual: LevelFilter, reports: LevelFilter) -> Targets {
    let level = std::env::var("TIDEMARK_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(usual);
    Targets::new().with_default(LevelFilter::ERROR).with_target("tidemark", level).with_target("report", reports)
}

pub(crate) fn as_json() {
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false);
    let _ = tracing_subscriber::registry()
        .with(lines.with_writer(std::io::stderr))
        .with(filter(LevelFilter::INFO, LevelFilter::INFO))
        .try_init();
}

/// Leaves out the line for each feed's outcome, since the command prints a report. In a trial it leaves out the
/// warnings too, which would tell of things being held or set aside.
pub fn for_people(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, in_colour: bool, is_trial: bool) {
    let filter = filter(if is_trial { LevelFilter::ERROR } else { LevelFilter::INFO }, LevelFilter::OFF);
    let fields = tracing_subscriber::fmt::format::debug_fn(|output, field, value| {
        let name = if field.name() == "message" { String::new() } else { format!("{field}=") };
        write!(output, "{name}{}", crate::model::inert(&format!("{value:?}")))
    });
    let lines = tracing_subscriber::fmt::layer().fmt_fields(fields.delimited(" "));
    let lines = lines.without_time().with_target(false).with_ansi(in_colour);
    let _ = tracing_subscriber::registry().with(lines.with_writer(writer)).with(filter).try_init();
}
