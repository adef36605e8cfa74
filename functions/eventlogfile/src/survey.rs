//! Looks at an org's files without shipping them: for the doctor, and for a backfill's dry run.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tidemark_core::config::SourceSettings;
use tidemark_core::model::time::{TimeExt, show_duration};
use tidemark_core::model::{Fault, counted};
use tidemark_core::source::{Estimate, Finding, History};

use crate::body::path;
use crate::event_type::{Evidence, hint, look_up};
use crate::listing::Org;
use crate::log_file::{LogFile, day_of};

const PERMISSIONS: &str = "the user needs View Event Log Files and API Enabled, and the org needs Event Monitoring";
const FILES_PER_PAGE: u64 = 2000;

async fn wanted_files(org: &Org, since: Timestamp) -> Result<Vec<LogFile>, Fault> {
    org.now(Some(since)).await?;
    let is_named = |file: &LogFile| org.config.named_types().any(|name| name.eq_ignore_ascii_case(file.event_type()));
    org.files(since, |file| is_named(file) || org.config.discovers(file.event_type())).await
}

pub(crate) async fn examine(org: &Org) -> Vec<Finding> {
    let span = org.config.lookback().max(std::time::Duration::from_hours(72));
    let listed = async { wanted_files(org, org.client.likely_time().await?.minus(span)).await };
    let files = match listed.await {
        Ok(files) => files,
        Err(fault) if fault.to_string().contains("INVALID_TYPE") => {
            return vec![Finding::of("listing", Err(format!("{fault}: {PERMISSIONS}")))];
        }
        Err(fault) => return vec![Finding::of("listing", Err(fault))],
    };
    let (types, span) = (files.iter().map(LogFile::event_type).collect::<BTreeSet<_>>(), show_duration(span));
    let mut findings = vec![match files.len() {
        0 => Finding::warning(
            "entitlement",
            format!("no file in the last {span}; check `event_types` and `interval`; {PERMISSIONS}"),
        ),
        count => Finding::of(
            "listing",
            Ok::<_, Fault>(format!(
                "{} of {} in the last {span}",
                counted(count as u64, "file"),
                counted(types.len() as u64, "type")
            )),
        ),
    }];
    for name in org.config.named_types().filter(|name| !types.iter().any(|found| found.eq_ignore_ascii_case(name))) {
        let hint = match look_up(org, name).await {
            Ok(Evidence::Known) => String::new(),
            Ok(Evidence::None { .. }) => hint(name, types.iter().copied()),
            Err(fault) => {
                findings.push(Finding::of("event type", Err(fault)));
                continue;
            }
        };
        let detail = format!("no {name} file in the last {span}{hint}; most types need the Event Monitoring add-on");
        findings.extend((!files.is_empty()).then(|| Finding::warning("entitlement", detail)));
    }
    let Some(newest) = files.last() else { return findings };
    let download = org.client.download(&path(&org.client, &newest.into()), true).await;
    findings.push(Finding::of(
        "download",
        download.map(|_| format!("file {} can be read", newest.id)).map_err(Fault::from),
    ));
    findings
}

pub(crate) async fn estimate(org: &Org, history: History, oldest: Timestamp) -> Result<Vec<Estimate>, Fault> {
    let files = wanted_files(org, history.from).await?;
    let mut by_type: BTreeMap<&str, Vec<&LogFile>> = BTreeMap::new();
    files.iter().for_each(|file| by_type.entry(file.event_type()).or_default().push(file));
    let of_type = |(event_type, files): (&str, Vec<&LogFile>)| {
        let mut estimate = Estimate::default();
        // A Daily file is downloaded once more, in part, to see that it agrees with its day's Hourly files.
        let days = |is_daily| {
            files
                .iter()
                .filter(|file| file.is_daily == is_daily)
                .map(|file| day_of(file.log_date()))
                .collect::<BTreeSet<_>>()
        };
        let calls = files.len() + days(true).intersection(&days(false)).count();
        (estimate.feed, estimate.files, estimate.api_calls) =
            (event_type.to_owned(), Some(files.len() as u64), Some(calls as u64));
        estimate.bytes = Some(files.iter().map(|file| file.length()).fold(0, u64::saturating_add));
        estimate.too_old = Some(files.iter().filter(|file| file.log_date() < oldest).count() as u64);
        estimate
    };
    let mut listing = Estimate::default();
    (listing.feed, listing.api_calls) = ("(listing)".to_owned(), Some(files.len() as u64 / FILES_PER_PAGE + 1));
    Ok(by_type.into_iter().map(of_type).chain([listing]).collect())
}
