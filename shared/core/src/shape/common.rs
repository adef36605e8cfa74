//! Who, from where, what and with what result, under the same names in every entry's metadata.

use std::borrow::Cow;
use std::net::{IpAddr, SocketAddr};

use super::edit::{BLANK, is_masked, is_pseudonym};
use super::salesforce_id::long_form;
use super::{Edit, Shape, pseudonym};
use crate::decode::json::{Record, text_of};
use crate::model::{Glob, Level, Metadata};

pub(crate) const USER_ID: &str = "user_id";
pub(crate) const USER_NAME: &str = "user_name";
pub(crate) const SOURCE_IP: &str = "source_ip";
const ACTION: &str = "action";
pub(crate) const OUTCOME: &str = "outcome";
pub const COMMON_FIELDS: [&str; 5] = [USER_ID, USER_NAME, SOURCE_IP, ACTION, OUTCOME];

/// A longer value is no name of anything.
const LONGEST: usize = 256;
/// Loki takes 128 names of metadata, and a few are ours already.
const MOST_BESIDE: usize = 115;
/// Salesforce writes these where it has no user, and no address.
const NO_ID: &str = "000000000000000";
const NO_ADDRESS: &str = "Salesforce.com IP";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Success,
    Failure,
    /// A step such as an MFA prompt.
    Challenge,
}

/// Where one type of record has the common fields.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mapping {
    /// For each of the first four names, the fields of which the first with a value counts.
    pub fields: [Vec<String>; 4],
    pub default_action: Option<String>,
    /// Each field that may tell the outcome, with its values in the order in which they are tried.
    pub outcomes: Vec<(String, Vec<(Glob, Outcome)>)>,
    pub least_level: Level,
}

/// A mapping, fitted to a shape.
#[derive(Debug, Default)]
pub(crate) struct Common {
    /// All that are looked up. What follows names them by their places here.
    pub(super) fields: Vec<String>,
    /// For each name that is sent.
    candidates: Vec<(&'static str, Vec<usize>)>,
    default_action: Option<String>,
    outcomes: Vec<(usize, Vec<(Glob, Outcome)>)>,
    sends_outcome: bool,
    least_level: Level,
    is_salesforce: bool,
    /// `None` if no transform hides a value. Else the pseudonyms that stand for no address.
    hidden_addresses: Option<Vec<String>>,
}

impl Common {
    /// Unless `is_sent`, it only mends the level.
    pub(crate) fn new(mapping: Mapping, shape: &Shape, is_sent: bool) -> Self {
        let own_names = || shape.metadata_fields.iter().chain(shape.labels.iter().map(|rule| &rule.name));
        let is_free = |name: &str| {
            is_sent
                && shape.metadata_fields.len() <= MOST_BESIDE
                && own_names().all(|own| own.replace(|it: char| !it.is_ascii_alphanumeric(), "_") != name)
        };
        let is_edited = |field: &String| shape.edits_reaching(field).next().is_some();
        let default_action = mapping.default_action.filter(|_| !mapping.fields[3].iter().any(is_edited));
        let mut fields = Vec::new();
        let mut place_of = |field: String| {
            fields.push(field);
            fields.len() - 1
        };
        let sent = COMMON_FIELDS.into_iter().zip(mapping.fields).filter(|(name, _)| is_free(name));
        let candidates = sent.map(|(name, own)| (name, own.into_iter().map(&mut place_of).collect())).collect();
        // What a transform has made of a status says nothing.
        let telling = mapping.outcomes.into_iter().filter(|(field, _)| !is_edited(field));
        let outcomes = telling.map(|(field, values)| (place_of(field), values)).collect();
        let of_no_address = shape.edits().filter_map(|(_, edit)| match edit {
            Edit::Hash(salt) => Some(pseudonym(salt.expose(), NO_ADDRESS)),
            _ => None,
        });
        Self {
            fields,
            candidates,
            default_action,
            outcomes,
            sends_outcome: is_free(OUTCOME),
            least_level: mapping.least_level,
            is_salesforce: shape.is_salesforce,
            hidden_addresses: shape.hides_values().then(|| of_no_address.collect()),
        }
    }

    /// Whether all five are sent, where a record has them.
    pub(crate) fn is_complete(&self) -> bool {
        self.sends_outcome && self.candidates.len() + 1 == COMMON_FIELDS.len()
    }

    pub(crate) fn fields_for(&self, name: &str) -> impl Iterator<Item = &str> {
        let places = self.candidates.iter().filter(move |(own, _)| *own == name).flat_map(|(_, places)| places);
        places.filter_map(|place| self.fields.get(*place)).map(String::as_str)
    }

    /// A field's value in a JSON record, by its place.
    pub(super) fn value_in<'a>(&self, record: &Record<'a>, place: usize) -> Option<Cow<'a, str>> {
        record.raw(self.fields.get(place)?).filter(|raw| *raw != "null" && !raw.starts_with(['{', '['])).map(text_of)
    }

    /// Adds `level`, which the source has judged so far, and the common fields. `value` gives a field by its place.
    pub(super) fn describe<'a>(
        &self,
        level: Level,
        value: impl Fn(usize) -> Option<Cow<'a, str>>,
        metadata: &mut Metadata,
    ) {
        let outcome = self.outcomes.iter().find_map(|(place, values)| {
            let found = value(*place).filter(|found| !found.is_empty())?;
            values.iter().find(|(glob, _)| glob.matches(&found)).map(|(_, outcome)| *outcome)
        });
        let (word, level) = match outcome {
            Some(Outcome::Success) => ("success", level),
            Some(Outcome::Failure) => ("failure", level.max(Level::Warn)),
            Some(Outcome::Challenge) => ("challenge", Level::Info),
            None => ("", level),
        };
        metadata.add("level", level.max(self.least_level).as_str());
        for (name, places) in &self.candidates {
            let is_added =
                places.iter().filter_map(|place| value(*place)).any(|it| self.add(name, it.trim_ascii(), metadata));
            if let (false, ACTION, Some(action)) = (is_added, *name, &self.default_action) {
                metadata.add(ACTION, action);
            }
        }
        if self.sends_outcome {
            metadata.add(OUTCOME, word);
        }
    }

    /// The common fields of a stored line.
    pub(crate) fn of_line(&self, record: &Record<'_>) -> Vec<(String, String)> {
        let mut metadata = Metadata::default();
        // A file's columns are found in any case.
        let in_any_case = |place: usize| {
            let field = self.fields.get(place)?;
            record.members().find(|(name, _)| name.trim().eq_ignore_ascii_case(field)).and_then(|it| record.text(it.0))
        };
        let value = |place| self.value_in(record, place).or_else(|| self.is_salesforce.then(|| in_any_case(place))?);
        self.describe(Level::Info, value, &mut metadata);
        metadata.pairs().skip(1).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// False if it is no value for this name.
    fn add(&self, name: &str, value: &str, metadata: &mut Metadata) -> bool {
        if value.is_empty() || value.len() > LONGEST || value == BLANK {
            return false;
        }
        match name {
            USER_ID if self.is_salesforce && value.starts_with(NO_ID) => return false,
            USER_ID if self.is_salesforce => {
                let long = long_form(value);
                metadata.add(name, long.as_ref().and_then(|long| str::from_utf8(long).ok()).unwrap_or(value));
            }
            USER_NAME if value.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) => {
                metadata.add(name, &value.to_lowercase());
            }
            SOURCE_IP => match address_in(value).or_else(|| self.is_a_hidden_address(value).then_some(value.into())) {
                Some(address) => metadata.add(name, &address),
                None => return false,
            },
            _ => metadata.add(name, value),
        }
        true
    }

    fn is_a_hidden_address(&self, value: &str) -> bool {
        self.hidden_addresses.as_ref().is_some_and(|of_none| {
            is_pseudonym(value) && !of_none.iter().any(|it| it == value) || value.ends_with('x') && is_masked(value)
        })
    }
}

/// In its one usual spelling, and without a port.
pub(crate) fn address_in(text: &str) -> Option<Cow<'_, str>> {
    match text.parse() {
        Ok(IpAddr::V4(_)) => Some(text.into()),
        bare => {
            let with_port = || text.parse::<SocketAddr>().ok().map(|socket| socket.ip());
            let address =
                bare.ok().or_else(with_port).or_else(|| text.strip_prefix('[')?.strip_suffix(']')?.parse().ok());
            Some(address?.to_canonical().to_string().into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_one_spelling_and_nothing_else_is_one() {
        for (text, address) in [
            ("203.0.113.7", Some("203.0.113.7")),
            ("203.0.113.7:51234", Some("203.0.113.7")),
            ("::ffff:203.0.113.7", Some("203.0.113.7")),
            ("2001:DB8:0:0:0:0:0:1", Some("2001:db8::1")),
            ("[2001:db8::1]:443", Some("2001:db8::1")),
            ("[2001:db8::1]", Some("2001:db8::1")),
            ("Salesforce.com IP", None),
            ("203.0.113.7, 10.0.0.1", None),
        ] {
            assert_eq!(address_in(text).as_deref(), address, "{text}");
        }
    }
}
