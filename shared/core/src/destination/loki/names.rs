//! Names for structured metadata that every Loki 3.x can query.
//!
//! Older releases store any name, and then fail each query that meets one which is no label name. Newer ones
//! rewrite names as they come, and may so make one of two.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Metadata;

/// The names that cannot be sent as they are, each with the one that takes its place.
#[derive(Default)]
pub(super) struct Renames(BTreeMap<String, String>);

impl Renames {
    /// It takes every name that an entry may have, so that a field has the same one whichever others are empty.
    pub(super) fn among<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        let names: BTreeSet<&str> = names.into_iter().map(String::as_str).collect();
        let mut names: Vec<(&str, String)> = names.into_iter().map(|name| (name, as_loki_writes(name))).collect();
        // Of those that Loki would merge, the one that needs the least change keeps the name.
        names.sort_by_key(|(name, form)| (*name != form.as_str(), !is_label_name(name)));
        let mut taken: BTreeSet<String> = names.iter().map(|(_, form)| form.clone()).collect();
        let (mut given, mut renames) = (BTreeSet::new(), BTreeMap::new());
        for (name, form) in names {
            if !given.insert(form.clone()) {
                let mut numbered = (2u32..).map(|number| as_loki_writes(&format!("{form}_{number}")));
                renames.extend(numbered.find(|free| taken.insert(free.clone())).map(|free| (name.to_owned(), free)));
            } else if !is_label_name(name) {
                renames.insert(name.to_owned(), form);
            }
        }
        Self(renames)
    }

    /// `None` if nothing is renamed.
    pub(super) fn apply(&self, metadata: &Metadata) -> Option<Metadata> {
        if self.0.is_empty() {
            return None;
        }
        let mut renamed = Metadata::default();
        metadata.pairs().for_each(|(name, value)| renamed.add(self.0.get(name).map_or(name, String::as_str), value));
        Some(renamed)
    }
}

fn is_label_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Each run of other characters than letters and digits becomes `_`, and a leading digit gains `key_`.
fn as_loki_writes(name: &str) -> String {
    let mut form = String::from(if name.starts_with(|first: char| first.is_ascii_digit()) { "key_" } else { "" });
    for character in name.chars() {
        if character.is_ascii_alphanumeric() {
            form.push(character);
        } else if !form.ends_with('_') {
            form.push('_');
        }
    }
    form
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]
        #[test]
        fn names_can_be_queried_stay_apart_in_any_loki_and_are_renamed_only_once(
            names in prop::collection::btree_set("[._é-]{0,2}[a2][a2._-]{0,3}", 0..12),
        ) {
            let renames = Renames::among(&names).0;
            let sent: Vec<String> = names.iter().map(|name| renames.get(name).unwrap_or(name).clone()).collect();
            prop_assert!(sent.iter().all(|name| is_label_name(name)));
            prop_assert_eq!(sent.iter().map(|name| as_loki_writes(name)).collect::<BTreeSet<_>>().len(), names.len());
            prop_assert!(Renames::among(&sent).0.is_empty());
        }
    }
}
