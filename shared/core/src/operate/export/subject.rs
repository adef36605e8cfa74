//! Whose records are wanted, under each name and id that the logs have for them.

use std::collections::BTreeSet;

use super::{Export, Found};
use crate::config::SourceConfig;
use crate::model::Error;
use crate::shape::{Edit, SOURCE_IP, USER_ID, USER_NAME, address_in, is_masked, pseudonym, widened};

/// One vendor's id may be another person's at the next, so an id holds within a scope. All of Salesforce is one.
const SALESFORCE: &str = "Salesforce";
const TYPES_OF_SALESFORCE: [&str; 4] = ["eventlogfile", "eventlog_objects", "apexlog", "pubsub"];

/// What logs write where they know no user, beside zeros.
const NOBODY: [&str; 6] = ["unknown", "anonymous", "system", "not available", "n/a", "-1"];

/// A search: for each list that is not empty, one of its fields has its value.
pub(super) type Who = [Vec<(&'static str, String)>; 2];

#[derive(Default)]
pub(super) struct Subject {
    /// Each form of what was typed, which may be an id or a name.
    typed: BTreeSet<String>,
    /// Those of records that have a typed id, each with its scope.
    names: BTreeSet<(String, String)>,
    /// Those of records that have one of the user's names, each with its scope and that name.
    ids: BTreeSet<(String, String, String)>,
    addresses: BTreeSet<String>,
    /// How many names there were when the pairs were last looked for.
    paired: Option<usize>,
}

fn scope_of(found: &Found) -> &str {
    if TYPES_OF_SALESFORCE.contains(&found.get("source")) { SALESFORCE } else { found.get("event_type") }
}

fn is_nobody(value: &str) -> bool {
    value.bytes().all(|byte| b"0-".contains(&byte)) || NOBODY.iter().any(|word| word.eq_ignore_ascii_case(value))
}

/// The values themselves, and what each `hash` of the sources makes of them.
fn with_pseudonyms(values: Vec<String>, sources: &[SourceConfig]) -> BTreeSet<String> {
    let mut all = BTreeSet::from_iter(values.clone());
    for shape in sources.iter().map(|source| source.shape("")) {
        for (_, edit) in shape.edits() {
            if let Edit::Hash(salt) = edit {
                all.extend(values.iter().map(|value| pseudonym(salt.expose(), value)));
            }
        }
    }
    all
}

impl Subject {
    pub(super) fn new(asked: &Export<'_>, sources: &[SourceConfig]) -> Result<Self, Error> {
        let (mut users, mut addresses) = (Vec::new(), Vec::new());
        if let Some(user) = asked.user.map(str::trim) {
            if user.is_empty() {
                return Err(Error::Usage("--user is empty; give a login name, an email or an id".to_owned()));
            }
            users.extend([user.to_owned(), user.to_lowercase()].into_iter().chain(widened(user)));
        }
        if let Some(typed) = asked.address.map(str::trim) {
            let is_hidden = crate::shape::is_pseudonym(typed) || typed.ends_with('x') && is_masked(typed);
            let address = address_in(typed).or(is_hidden.then_some(typed.into()));
            let refusal = || Error::Usage(format!("--ip {typed}: this is no address; give one such as 203.0.113.7"));
            addresses.extend([address.ok_or_else(refusal)?.into_owned(), typed.to_owned()]);
        }
        let [typed, addresses] = [users, addresses].map(|values| with_pseudonyms(values, sources));
        Ok(Self { typed, addresses, ..Self::default() })
    }

    /// The search for records that have both a name and an id of the user's. A new name may lead to further ids.
    pub(super) fn yet_to_pair(&mut self) -> Option<Who> {
        let has_news = self.paired.replace(self.names.len()) != Some(self.names.len());
        (has_news && !self.typed.is_empty()).then(|| [self.of_the_user(), Vec::new()])
    }

    pub(super) fn learn(&mut self, found: &Found) {
        let (id, name) = (found.get(USER_ID), found.get(USER_NAME));
        if is_nobody(id) || is_nobody(name) || is_masked(name) {
            return;
        }
        if self.typed.contains(id) && !self.typed.contains(name) {
            self.names.insert((scope_of(found).to_owned(), name.to_owned()));
        } else if self.is_called(name) && !self.typed.contains(id) {
            self.ids.insert((scope_of(found).to_owned(), id.to_owned(), name.to_owned()));
        }
    }

    /// Forgets each name that another id has beside the typed one, as a transform may make of all names, and gives
    /// those. Fails if the typed id is of different users in different logs.
    pub(super) fn vet_pairs(&mut self) -> Result<BTreeSet<String>, Error> {
        let is_shared = |(scope, name): &&(String, String)| self.ids.iter().any(|it| it.0 == *scope && it.2 == *name);
        let shared = BTreeSet::from_iter(self.names.iter().filter(is_shared).map(|(_, name)| name.clone()));
        self.names.retain(|(_, name)| !shared.contains(name));
        self.ids.retain(|(.., name)| !shared.contains(name));
        let scopes = BTreeSet::from_iter(self.names.iter().map(|(scope, _)| scope.as_str()));
        let is_in_all = |name: &String| self.names.iter().filter(|it| it.1 == *name).count() == scopes.len();
        if self.names.is_empty() || self.names.iter().any(|(_, name)| is_in_all(name)) {
            return Ok(shared);
        }
        let logs = Vec::from_iter(scopes).join(", ");
        Err(Error::Usage(format!("--user is the id of different users in {logs}; name one source, or give a name")))
    }

    pub(super) fn who(&self) -> Who {
        [self.of_the_user(), self.addresses.iter().map(|address| (SOURCE_IP, address.clone())).collect()]
    }

    pub(super) fn has_done(&self, found: &Found) -> bool {
        let (id, name, scope) = (found.get(USER_ID), found.get(USER_NAME), scope_of(found));
        // Elsewhere an id may stand for many, such as all guests. Their names tell them apart.
        let goes_by_id = name.is_empty() || is_masked(name) || scope == SALESFORCE;
        let is_paired = || goes_by_id && self.ids.iter().any(|(own, other, _)| own == scope && other == id);
        (self.typed.is_empty() || self.typed.contains(id) || self.is_called(name) || is_paired())
            && (self.addresses.is_empty() || self.addresses.contains(found.get(SOURCE_IP)))
    }

    pub(super) fn aliases(&self) -> BTreeSet<String> {
        let ids = self.ids.iter().map(|(scope, id, _)| format!("{id} ({scope})"));
        ids.chain(self.names.iter().map(|(_, name)| name.clone())).collect()
    }

    fn is_called(&self, name: &str) -> bool {
        self.typed.contains(name) || self.names.iter().any(|(_, own)| own == name)
    }

    fn of_the_user(&self) -> Vec<(&'static str, String)> {
        let ids = self.typed.iter().chain(self.ids.iter().map(|(_, id, _)| id)).map(|id| (USER_ID, id.clone()));
        let names = self.typed.iter().chain(self.names.iter().map(|(_, name)| name));
        BTreeSet::from_iter(ids.chain(names.map(|name| (USER_NAME, name.clone())))).into_iter().collect()
    }
}
