//! `tidemark archive`.

use std::io::Read;
use std::path::PathBuf;

use indicatif::HumanBytes;
use jiff::Timestamp;
use tidemark_core::config::Config;
use tidemark_core::model::{Error, counted};
use tidemark_core::operate::{AcceptedBreak, Blemish, Inspection, Restoration, Restored, Verification};

use super::{Context, Exit};
use crate::args::{Archive, Restore};
use crate::output::{self, Report};

const OUT: Report = Report::Stdout;
const LARGEST_KEY_FILE: u64 = 64 << 10;

pub(super) async fn archive(context: &Context, command: Archive) -> Result<Exit, Error> {
    let (app, config) = (&context.app, &context.config().await?);
    match command {
        Archive::Key => {
            output::verbatim(app.archive_key(config).await?.as_bytes());
            Ok(Exit::Fine)
        }
        Archive::Verify { keys, since, json } => {
            let since = since.map(|text| context.moment("--since", &text)).transpose()?;
            let asked = Inspection { since, ..inspection_by(context, &keys)? };
            let found = app.archive_verify(config, asked).await?;
            if json {
                OUT.json(&found)
            } else {
                tell_verified(&found)
            }
            Ok(Exit::trouble_if(!found.ok))
        }
        Archive::Restore(args) => restore(context, config, &args).await,
    }
}

pub(super) fn inspection_by(context: &Context, keys: &crate::args::SigningKeys) -> Result<Inspection, Error> {
    let unsigned_until = keys.unsigned_until.as_ref().map(|it| context.moment("--unsigned-until", it)).transpose()?;
    let key_files = keys.public_keys.iter().map(read_key).collect::<Result<_, _>>()?;
    Ok(Inspection { key_files, since: None, unsigned_until })
}

fn read_key(path: &PathBuf) -> Result<(String, Vec<u8>), Error> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_KEY_FILE).read_to_end(&mut bytes));
    read.map_err(|error| Error::Usage(format!("cannot read {name}: {error}")))?;
    Ok((name, bytes))
}

fn tell_verified(found: &Verification) {
    tell_faults(&found.faults);
    for AcceptedBreak { name, at, who, reason, detail } in &found.breaks {
        let because = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        OUT.line(format_args!("break: {name}"));
        OUT.wrapped("  ", &format!("{detail}. Accepted by {who} at {at:.0}{because}."));
    }
    let [chains, manifests, objects, records] =
        [(found.chains, "chain"), (found.manifests, "manifest"), (found.objects, "object"), (found.records, "record")]
            .map(|(count, noun)| counted(count, noun));
    OUT.line(format_args!("{chains}, {manifests}, {objects}, {records}, {}.", HumanBytes(found.bytes)));
    let unsigned = match found.signatures_checked {
        true => "Manifests without the key's own signature, which a later one that has it names",
        false => "Manifests whose signatures were not checked, for want of a key",
    };
    let remarks = [
        (found.expired, "Objects that have expired"),
        (found.abandoned, "Objects that a stopped run left, whose records were read again"),
        (found.in_flight, "Objects that a run is writing, or was when it stopped"),
        (found.unsigned, unsigned),
        (found.without_checkpoint, "Chains with no checkpoint, so that a cut-off end might not show"),
    ];
    remarks.iter().filter(|(count, _)| *count > 0).for_each(|(count, what)| OUT.line(format_args!("{what}: {count}.")));
    match found.faults.len() as u64 {
        0 if found.chains == 0 => OUT.line("The archive is empty."),
        0 => OUT.line("No fault was found."),
        faults => OUT.line(format_args!("FAILED: {}.", counted(faults, "fault"))),
    }
}

fn tell_faults(faults: &[Blemish]) {
    for Blemish { name, problem } in faults {
        OUT.line(format_args!("fault: {name}"));
        OUT.wrapped("  ", problem);
    }
}

async fn restore(context: &Context, config: &Config, args: &Restore) -> Result<Exit, Error> {
    let to = args.to.as_ref().map(|text| context.moment("--to", text)).transpose()?;
    let span = context.moment("--from", &args.from)?..to.unwrap_or(Timestamp::MAX);
    if span.is_empty() {
        return Err(Error::Usage("--to must be later than --from".to_owned()));
    }
    let unsigned_until = args.unsigned_until.as_ref().map(|it| context.moment("--unsigned-until", it)).transpose()?;
    let (destination, after, mut all) = (args.destination.as_deref(), args.after.as_deref(), Vec::new());
    if after.is_some() && args.sources.len() != 1 {
        return Err(Error::Usage("--after is a place in one source; name that source".to_owned()));
    }
    for source in super::chosen_sources(config, &args.sources)? {
        let asked = Restoration { source, span: span.clone(), destination, unsigned_until, after };
        let restored = context.app.archive_restore(config, &asked).await?;
        if !args.json {
            tell_restored(&restored, &asked);
        }
        all.push(restored);
    }
    if args.json {
        OUT.json(&all);
    }
    Ok(Exit::trouble_if(!all.iter().all(Restored::is_whole)))
}

fn tell_restored(restored: &Restored, asked: &Restoration<'_>) {
    let Restored { source, records, delivered, dropped, too_old, refused, faults, error, stopped_after } = restored;
    let sent: String = delivered.iter().map(|(name, count)| format!(", {count} delivered to {name}")).collect();
    let dropped = if *dropped > 0 { format!(", {dropped} dropped") } else { String::new() };
    OUT.line(format_args!("{source}: {} in the span{sent}{dropped}", counted(*records, "record")));
    if *too_old > 0 {
        let advice = "raise it, `loki.slots` and the server's own limit, or query them where they are";
        OUT.wrapped("  ", &format!("{too_old} are older than `loki.max_age`; {advice}"));
    }
    refused.iter().for_each(|(reason, count)| OUT.wrapped("  ", &format!("{count} were not delivered: {reason}")));
    tell_faults(faults);
    if let Some((error, after)) = error.as_ref().zip(stopped_after.as_ref()) {
        OUT.wrapped("  ", &format!("It stopped: {error}. This goes on from there:"));
        let more = [
            Some(asked.span.end).filter(|to| *to < Timestamp::MAX).map(|to| format!(" --to {to}")),
            asked.destination.map(|name| format!(" --destination {name}")),
            asked.unsigned_until.map(|time| format!(" --unsigned-until {time}")),
        ];
        let (from, more) = (asked.span.start, String::from_iter(more.into_iter().flatten()));
        OUT.command(&format!("archive restore {source} --from {from}{more} --after {after}"));
    }
}
