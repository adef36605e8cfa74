use std::path::Path;

use tidemark_core::config::{Config, HttpSource, SourceConfig};
use tidemark_core::engine::Outcome;
use tidemark_core::model::Error;
use tidemark_core::source::BoxedFeed;
use tidemark_eventlogfile::{Locale, saved_file};
use tidemark_http::saved_json;

use super::{Context, Exit};
use crate::args::Ship;
use crate::output::{self, Report};

const TYPE: &str = "eventlogfile";

pub(super) async fn ship(context: &Context, args: Ship) -> Result<Exit, Error> {
    let config = if context.has_config() { context.config().await? } else { Config::parse("the defaults", b"")? };
    let report = context.report_beside(&config);
    let source = match (args.source.as_deref(), &config.sources_of_type(TYPE)[..]) {
        (Some(name), _) | (None, &[name]) => Some(name),
        (None, []) => None,
        (None, several) => {
            let names = several.join(", ");
            return Err(Error::Usage(format!("whose settings apply? Choose one of {names} with --source")));
        }
    };

    if config.has_archive() && !config.receivers().is_empty() {
        Report::Stderr.line("note: `ship` does not archive. What is too old or too long goes to the quarantine.");
    }
    let (locale, mut exit) = (Locale { order: args.date_order, zone: args.timezone.clone() }, Exit::Fine);
    for path in &args.files {
        let name = path.display();
        if let Err(error) = std::fs::metadata(path) {
            exit = Exit::after(unreadable(path, &error));
            continue;
        }
        let feed = |source: &SourceConfig| feed_of(path, source, &args, &locale);
        let key = path.file_name().unwrap_or_default().to_string_lossy();
        let shipped = context.app.ship(&config, (TYPE, source), &key, feed).await?;
        report.line(format_args!("{name}: {}", output::counts(&shipped)));
        if shipped.outcome != Outcome::CaughtUp {
            output::error(format_args!("{name}: {}", shipped.error.as_deref().unwrap_or("it was not read to its end")));
        }
        exit = exit.max(Exit::trouble_if(shipped.outcome != Outcome::CaughtUp || shipped.quarantined > 0));
    }
    Ok(exit)
}

fn feed_of(path: &Path, source: &SourceConfig, args: &Ship, locale: &Locale) -> Result<BoxedFeed, Error> {
    let has_csv_options = args.event_type.is_some() || locale.order.is_some() || locale.zone.is_some();
    let refusal = match source.settings::<HttpSource>() {
        Some(_) if has_csv_options => {
            "--event-type, --date-order and --timezone are for a CSV; for JSON, use --feed and the source's keys"
        }
        Some(_) => return saved_json(path, source, args.feed.as_deref()),
        None if source.type_name() != TYPE => {
            &format!("the source `{}` is not of type {TYPE}, for a CSV, or http, for JSON", source.name)
        }
        None if args.feed.is_some() => "--feed is for JSON; for a CSV, use --event-type",
        None => return saved_file(path, args.event_type.as_deref(), locale).map_err(|error| unreadable(path, &error)),
    };
    Err(Error::Usage(refusal.to_owned()))
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    Error::Usage(format!("cannot read {}: {error}", path.display()))
}
