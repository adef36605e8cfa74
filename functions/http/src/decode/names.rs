//! Whether the fields that the config names are those that the items have.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Fault;

use super::surround::fields_of;
use super::{Field, Items};
use crate::api::{Api, plain};

/// Of how many items the names are looked at.
const SAMPLE: usize = 10;
const MOST_LISTED: usize = 20;
const NAMES_OF_AN_ID: [&str; 6] = ["id", "uuid", "guid", "uid", "eventid", "documentid"];
/// Small numbers read as times in 1970.
const EARLIEST_TIME: Timestamp = Timestamp::constant(1_000_000_000, 0);

impl Items<'_> {
    /// Fails for a setting that no item has ever matched. `seen` has the configured fields that one has had.
    pub(super) fn vet_names(&self, seen: &mut Vec<String>, has_had_times: bool, api: &Api) -> Result<(), Fault> {
        let config = &api.config;
        let records = || self.items.iter().filter(|item| item.is_record());
        let named = [&*config.timestamp_field, config.mark_fields(), &*config.id_field].concat();
        seen.retain(|field| named.contains(field));
        for field in &named {
            if !seen.contains(field)
                && records().any(|item| item.record.iter().any(|record| record.raw(field).is_some()))
            {
                seen.push(field.clone());
            }
        }
        if records().next().is_none() || named.iter().all(|field| seen.contains(field)) {
            return Ok(());
        }

        let is_unseen = |written: &&String| !seen.contains(written);
        let is_unmatched = |setting: &[String]| !setting.is_empty() && setting.iter().all(|field| is_unseen(&field));
        let fields = self.sample_fields();
        let slip = |key: &str, setting: &[String], is_meant: &dyn Fn(&str, &Field<'_>) -> bool| {
            let others = fields.iter().filter(|field| !setting.contains(&field.path));
            let mut pairs = setting.iter().filter(is_unseen).flat_map(|it| others.clone().map(move |real| (it, real)));
            pairs.find(|(written, real)| is_meant(written, real)).map_or(Ok(()), |(written, real)| {
                Err(Fault::Failed(format!("no item has `{written}` (did you mean `{}`?); correct `{key}`", real.path)))
            })
        };
        let is_a_time = |field: &Field<'_>| {
            config.read_time(&text_of(field.value)).and_then(|time| time.in_zone(&TimeZone::UTC)) > Some(EARLIEST_TIME)
        };

        let times = &*config.timestamp_field;
        slip("timestamp_field", times, &|written, real| {
            is_near(written, &real.path) && (is_a_time(real) || is_unmatched(times))
        })?;
        if is_unmatched(times) {
            let (written, elsewhere) = (times.join("` or `"), listed(fields.iter().filter(|it| is_a_time(it)), api));
            // A lone item with no time anywhere is at fault itself, if others have had one.
            if !(elsewhere.is_empty() && has_had_times && records().nth(1).is_none()) {
                let found = match elsewhere.is_empty() {
                    true => format!("only: {}", listed(&fields, api)),
                    false => format!("but there are times in: {elsewhere}"),
                };
                return Err(Fault::Failed(format!("no item has `{written}`, {found}; correct `timestamp_field`")));
            }
        }
        if config.watermark.from.is_some() {
            slip("watermark.from", config.mark_fields(), &|written, real| is_near(written, &real.path))?;
        }
        // Items that simply have no id are known by their content.
        slip("id_field", &config.id_field, &|written, real| match is_unmatched(&config.id_field) {
            true => is_near(written, &real.path) || NAMES_OF_AN_ID.contains(&&*plain(&real.path)),
            false => plain(written) == plain(&real.path),
        })
    }

    /// The names that the items have, for a message.
    pub(crate) fn names(&self, api: &Api) -> String {
        listed(&self.sample_fields(), api)
    }

    fn sample_fields(&self) -> Vec<Field<'_>> {
        self.items.first.iter().filter_map(|item| item.record.as_ref().ok()).take(SAMPLE).flat_map(fields_of).collect()
    }
}

/// Whether `written` is likely to be a slip for `real`.
pub(super) fn is_near(written: &str, real: &str) -> bool {
    let (written, real) = (plain(written), plain(real));
    strsim::damerau_levenshtein(&written, &real) <= (written.len() / 4).min(2)
}

/// Paths for a message. The names inside an object may be data, such as addresses, which a transform may hide.
pub(super) fn listed<'f, 'v: 'f>(fields: impl IntoIterator<Item = &'f Field<'v>>, api: &Api) -> String {
    let is_a_word =
        |path: &str| path.trim_start_matches('@').chars().all(|it| it.is_ascii_alphabetic() || "_-.".contains(it));
    let may_be_shown = |field: &Field<'_>| {
        api.may_quote || is_a_word(&field.path) && (field.parent.is_empty() || field.value.starts_with("[{"))
    };
    let mut paths = Vec::new();
    for field in fields.into_iter().filter(|field| may_be_shown(field)) {
        if paths.len() < MOST_LISTED && !paths.contains(&&*field.path) {
            paths.push(&*field.path);
        }
    }
    paths.join(", ")
}
