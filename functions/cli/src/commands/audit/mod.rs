//! `tidemark audit`.

mod remote;
pub(super) mod report;

use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use tidemark_core::model::audit::{Counts, Found, Verdict};
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{Audit, FeedAudit, Inquiry};

use super::{Context, Exit};
use crate::args;
use crate::output::{self, Report, quoted, shortened};

const OUT: Report = Report::Stdout;
const MOST_TIMES: usize = 8;

pub(super) async fn audit(context: &Context, args: args::Audit) -> Result<Exit, Error> {
    let (app, config) = (&context.app, &context.config().await?);
    let inquiry = Inquiry {
        sources: &super::chosen_sources(config, &args.sources)?,
        feed: args.feed.as_deref(),
        from: context.moment("--from", &args.from)?,
        to: args.to.as_ref().map(|text| context.moment("--to", text)).transpose()?,
        repairs: args.repair,
    };
    let (audit, doubt) = match &args.report {
        None if args.remote.is_asked => match Box::pin(remote::audit(app, config, inquiry, &args)).await? {
            Some(audit) => (audit, None),
            None => return Ok(Exit::Trouble),
        },
        None => (app.audit(config, inquiry).await?, None),
        Some(path) => {
            let keys = super::archive::inspection_by(context, &args.keys)?;
            // Before hours of reading, and without emptying a report that is there.
            let existed = path.exists();
            std::fs::File::options().create(true).append(true).open(path).map_err(|error| unwritable(path, &error))?;
            let evidence = app
                .evidence(config, inquiry, keys)
                .await
                .inspect_err(|_| _ = (!existed).then(|| std::fs::remove_file(path)))?;
            std::fs::write(path, report::page(&evidence)).map_err(|error| unwritable(path, &error))?;
            (evidence.audit, report::doubt(evidence.archive.as_ref()))
        }
    };
    match args.json {
        true => OUT.json(&audit),
        false => tell(&audit, &args),
    }
    doubt.iter().for_each(|doubt| output::error(format_args!("{doubt} The report says why.")));
    let is_fine =
        |feed: &FeedAudit| feed.verdict == Verdict::Complete || feed.verdict == Verdict::Repaired && args.repair;
    Ok(Exit::trouble_if(!audit.feeds.iter().all(is_fine) || doubt.is_some()))
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    Error::Usage(format!("cannot write the report {}: {error}; name a file in a folder that exists", path.display()))
}

fn tell(audit: &Audit, args: &args::Audit) {
    let Some(FeedAudit { from, to, .. }) = audit.feeds.first() else { return };
    OUT.line(format_args!("From {from} to {to}:"));
    let header = ["FEED", "SOURCE", "LEFT OUT", "ARCHIVE", "LOKI", "QUARANTINE", "MISSING", "REPAIRED", "VERDICT"];
    let rows = audit.feeds.iter().map(|feed| {
        let Counts { at_source, left_out, in_archive, in_loki, in_quarantine, missing, repaired } = feed.counts;
        let [a, b, c, d, e, f, g] =
            [at_source, left_out, in_archive, in_loki, in_quarantine, Some(missing), Some(repaired)]
                .map(|count| count.map_or_else(|| "-".to_owned(), |count| count.to_string()));
        [shortened(&feed.key, 22), a, b, c, d, e, f, g, feed.verdict.as_str().to_owned()]
    });
    output::table([header.map(String::from)].into_iter().chain(rows).collect());

    // Many feeds often have the same to say.
    let mut groups = Vec::<(Vec<&str>, Vec<String>)>::new();
    for (key, remarks) in audit.feeds.iter().map(|feed| (&*feed.key, remarks_on(feed))).filter(|it| !it.1.is_empty()) {
        match groups.iter_mut().find(|(_, same)| *same == remarks) {
            Some((keys, _)) => keys.push(key),
            None => groups.push((vec![key], remarks)),
        }
    }
    for (keys, remarks) in groups {
        OUT.blank();
        OUT.wrapped("", &format!("{}:", keys.join(", ")));
        remarks.iter().for_each(|remark| OUT.wrapped("  - ", remark));
    }
    OUT.blank();
    conclude(audit, args, *from..*to);
    args.report.iter().for_each(|path| OUT.line(format_args!("The report is in {}.", path.display())));
}

fn remarks_on(feed: &FeedAudit) -> Vec<String> {
    let mut all = Found::default();
    feed.cells.iter().for_each(|cell| all.add(&cell.found));
    let lacking = Vec::from_iter(feed.cells.iter().filter(|cell| cell.found.counts.missing > 0));
    let times = lacking.iter().take(MOST_TIMES).map(|cell| {
        format!("{} missing from {} to {}", counted(cell.found.counts.missing, "record"), cell.from, cell.to)
    });
    let more = Some(lacking.len().saturating_sub(MOST_TIMES) as u64).filter(|more| *more > 0);
    let more = more.map(|hours| format!("and more in {}", counted(hours, "later hour")));
    let between = feed.details.missing_between.filter(|[first, last]| first != last);
    let between = between.map(|[first, last]| format!("the first is of {first:.3}, and the last of {last:.3}"));
    let examples = feed.details.examples.iter().map(|(time, line)| format!("for example, at {time:.3}: {line}"));
    let late = feed.late.as_ref().map(ToString::to_string);
    times
        .chain(more)
        .chain(between)
        .chain(examples)
        .chain(late)
        .chain(all.reasons())
        .chain(feed.details.errors.clone())
        .collect()
}

fn conclude(audit: &Audit, args: &args::Audit, span: Range<Timestamp>) {
    let total = |count: fn(&Counts) -> u64| audit.feeds.iter().map(|feed| count(&feed.counts)).sum::<u64>();
    let (missing, repaired) = (total(|counts| counts.missing), total(|counts| counts.repaired));
    let words = args
        .sources
        .iter()
        .map(|source| quoted(source))
        .chain(args.feed.iter().map(|it| format!("--feed {}", quoted(it))));
    let again =
        format!("audit {}--from {} --to {}", String::from_iter(words.map(|word| word + " ")), span.start, span.end);
    match audit.feeds.iter().map(|feed| feed.verdict).max() {
        Some(Verdict::Missing) if args.repair => {
            OUT.line(format_args!("MISSING: {}, of which {repaired} have been sent.", counted(missing, "record")));
        }
        Some(Verdict::Missing) => {
            OUT.line(format_args!("MISSING: {}. To send them:", counted(missing, "record")));
            OUT.command(&format!("{again} --repair"));
        }
        Some(Verdict::Repaired) => {
            OUT.line(format_args!(
                "Repaired: {}. Once Loki shows them, this confirms it:",
                counted(repaired, "record")
            ));
            OUT.command(&again);
        }
        Some(Verdict::Pending) => OUT.line("Nothing is known to be missing, but it is too early to tell for all."),
        Some(Verdict::Unchecked) | None => OUT.line("Nothing is known to be missing, but not all could be checked."),
        Some(Verdict::Complete) => OUT.line("Complete: no record is missing."),
    }
}
