//! Searching Loki, by the common fields.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;

use super::subject::Who;
use super::{Export, Exported, Found, event_types_of, usual_types_of};
use crate::config::{Config, Need, SourceConfig};
use crate::destination::{Hit, OwnLabels, Reader};
use crate::engine::{App, NO_HURRY, Progress};
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Entry, Error, Labels, quoted};

/// Added for Loki's sake, or by Loki itself.
const NOT_THE_RECORDS: [&str; 4] = ["slot", "__stream_shard__", "__time_shard__", "detected_level"];

pub(super) struct Shown {
    reader: Reader,
    selectors: Vec<String>,
    span: Range<Timestamp>,
    /// Loki keeps the empty result of a filtered query, even once its rows have come. This makes each query a new one.
    nonce: String,
}

#[derive(Default, Deserialize)]
struct Beside {
    #[serde(default, rename = "structuredMetadata")]
    metadata: BTreeMap<String, String>,
}

fn any_of<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    quoted(&format!("(?i){}", Vec::from_iter(values.into_iter().map(regex::escape)).join("|")))
}

impl Shown {
    pub(super) async fn open(
        app: &App,
        config: &Config,
        sources: &[SourceConfig],
        asked: &Export<'_>,
        result: &mut Exported,
    ) -> Result<Self, Error> {
        let (settings, now) =
            (app.resolve_at_leisure(config, &[Need::LokiRead, Need::Outline]).await?, app.runtime().now());
        let nowhere =
            || Error::Usage("there is nothing to export from; add an `archive:` or a `loki:` block".to_owned());
        let (reader, loki) =
            app.reader(&settings, now.plus(NO_HURRY))?.zip(settings.loki.as_ref()).ok_or_else(nowhere)?;
        result.from = "Loki";

        let job = OwnLabels::new(Some(loki)).without_slot(&Labels::new()).remove("job").unwrap_or_default();
        let of_source = |source: &SourceConfig| {
            let mut matchers = format!("source={}", quoted(source.type_name()));
            if let Some(types) = settings.source(&source.name).and_then(event_types_of) {
                matchers += &format!(", event_type=~{}", any_of(types.iter().map(String::as_str)));
            }
            if let Some((org, _)) = settings.org_of(source).filter(|_| settings.orgs.len() > 1) {
                matchers += &format!(", org={}", quoted(org));
            }
            matchers
        };
        let matchers = match asked.sources.is_empty() {
            // Those of sources that are gone, and of files that were shipped by hand, too.
            true => vec![format!("source=~{}", any_of(crate::config::type_names()))],
            false => sources.iter().map(of_source).collect(),
        };
        let selectors = matchers.iter().map(|matchers| format!("{{job={}, {matchers}}}", quoted(&job))).collect();

        let kept_since = now.minus(loki.retention());
        if asked.span.start < kept_since {
            let kept = show_duration(loki.retention());
            result
                .blind_spots
                .insert(format!("Loki keeps entries for {kept}, so those before {kept_since:.0} may be gone."));
        }
        if asked.user.or(asked.address).is_some() {
            let lacks_them = |source: &&SourceConfig| {
                let is_complete = |event_type: &String| source.shape(event_type).common.is_complete();
                !loki.structured_metadata() || !usual_types_of(source).iter().all(is_complete)
            };
            let say = |it: &SourceConfig| {
                format!("{}: the config keeps common fields of it from Loki, which is searched by those.", it.name)
            };
            result.blind_spots.extend(sources.iter().filter(lacks_them).map(say));
            result.blind_spots.insert("Loki finds no entry that was shipped without common fields.".to_owned());
        }
        let span = asked.span.start.max(Timestamp::UNIX_EPOCH)..asked.span.end.min(now.plus(Duration::from_hours(1)));
        Ok(Self { reader, selectors, span, nonce: app.runtime().unique_id() })
    }

    pub(super) async fn search(
        &self,
        who: &Who,
        result: &mut Exported,
        each: &mut (dyn FnMut(Found, Progress) + Send),
    ) {
        let one_of = |choices: &Vec<(&str, String)>| {
            let choices = choices.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
            format!(" | {}", Vec::from_iter(choices).join(" or "))
        };
        let mut filters = String::from_iter(who.iter().filter(|choices| !choices.is_empty()).map(one_of));
        if !filters.is_empty() {
            filters += &format!(" | tm_export!={}", quoted(&self.nonce));
        }
        let seconds = |time: Timestamp| time.elapsed_since(self.span.start).as_secs();
        for selector in &self.selectors {
            let mut is_readable = true;
            let mut take = |hit: Hit<'_>| match found_in(&hit) {
                Some(found) => {
                    let seconds = Some((seconds(found.timestamp), seconds(self.span.end)));
                    each(found, Progress { records: 0, bytes: None, seconds });
                }
                None => is_readable = false,
            };
            let trouble = match self.reader.search(&format!("{selector}{filters}"), self.span.clone(), &mut take).await
            {
                Ok(true) if is_readable => continue,
                Ok(_) => "it has warned, or answered oddly, and so may have left entries out".to_owned(),
                Err(unread) => unread.to_string(),
            };
            result.faults.insert(format!("Loki was not searched in full for {selector}: {trouble}."));
        }
    }
}

fn found_in(hit: &Hit<'_>) -> Option<Found> {
    let beside = hit.beside.map_or(Ok(Beside::default()), |json| serde_json::from_str(json.get())).ok()?;
    let mut both: [BTreeMap<String, String>; 2] = [serde_json::from_str(hit.labels?.get()).ok()?, beside.metadata];
    both.iter_mut().for_each(|pairs| pairs.retain(|name, _| !NOT_THE_RECORDS.contains(&name.as_str())));
    let ([labels, metadata], timestamp) = (both, Timestamp::from_nanosecond(hit.nanos.into()).ok()?);
    Some(Found::new(None, Entry { timestamp, labels, metadata, line: hit.line.to_owned() }))
}
