//! Which transforms an object's entries have been through, and which are still to do.

use std::collections::BTreeSet;

use super::Stored;
use crate::config::SourceConfig;
use crate::shape::{Edit, Shape, Transform, is_masked, is_pseudonym, note_of_drop_row, note_of_edit};
use crate::storage::quarantine::Origin;

/// See [`Shape::notes`].
pub(super) struct Applied(pub BTreeSet<String>);

/// Whether `source` may have a transform that an object's entries have not been through.
pub(crate) fn is_behind(origin: &Origin, source: &SourceConfig) -> bool {
    origin.transforms.as_ref().map_or(source.has_transforms(), |applied| !source.shape("").notes().is_subset(applied))
}

impl Applied {
    /// The fields that the source's transforms have already been to, and may have removed.
    pub(super) fn fields_among(&self, source: &SourceConfig) -> Vec<String> {
        let shape = source.shape("");
        shape
            .edits()
            .filter(|(field, edit)| self.0.contains(&note_of_edit(field, edit)))
            .map(|it| it.0.to_owned())
            .collect()
    }

    /// For an object that has no note: the edits whose result all of a field's values look like.
    pub(super) fn judged_from(records: &[Stored], shape: &Shape) -> Self {
        let looks_done = |(field, edit): &(&str, &Edit)| {
            let values: Vec<String> = records.iter().flat_map(|record| record.values(field)).collect();
            match edit {
                // A card's number has sixteen digits too.
                Edit::Hash(_) => {
                    values.iter().all(|value| is_pseudonym(value))
                        && values.iter().any(|value| value.contains(char::is_alphabetic))
                }
                Edit::Replace(pattern, replacement) => values.iter().all(|value| {
                    let replaced = || value.match_indices(&**replacement).map(|(at, text)| at..at + text.len());
                    pattern.find_iter(value).all(|it| replaced().any(|at| at.start <= it.start() && it.end() <= at.end))
                }),
                Edit::Mask | Edit::Drop => false,
            }
        };
        Self(shape.edits().filter(looks_done).map(|(field, edit)| note_of_edit(field, edit)).collect())
    }

    /// The values in `record` that are the result of a `hash` or a `mask`, each with that edit.
    pub(super) fn results<'a>(&self, record: &Stored, shape: &'a Shape) -> Vec<(String, &'a Edit)> {
        let is_result = |(field, edit): &(&str, &Edit)| match edit {
            Edit::Hash(_) => self.0.contains(&note_of_edit(field, edit)),
            Edit::Mask => record.values(field).iter().all(|value| is_masked(value)),
            Edit::Drop | Edit::Replace(..) => false,
        };
        let values = |(field, edit): (&str, &'a Edit)| record.values(field).into_iter().map(move |value| (value, edit));
        shape.edits().filter(is_result).flat_map(values).collect()
    }

    /// What is left to do to `record`.
    pub(super) fn rest_of(&self, shape: &Shape, record: &Stored) -> Vec<Transform> {
        let hashed = self.0.iter().filter_map(|note| note.strip_prefix("hash "));
        let pseudonyms: Vec<String> = hashed.flat_map(|field| record.values(field)).collect();
        let is_done = |field: &str, edit: &Edit| {
            let values = record.values(field);
            match edit {
                Edit::Drop => false,
                _ if self.0.contains(&note_of_edit(field, edit)) => true,
                // A pseudonym also stands wherever the record repeated the value.
                Edit::Hash(_) => values.iter().all(|value| pseudonyms.contains(value)),
                Edit::Mask => values.iter().all(|value| is_masked(value)),
                Edit::Replace(..) => false,
            }
        };
        // From the last to the first: what comes before a `hash` or a `mask` that was done needs the lost original.
        let (mut rest, mut lost) = (Vec::new(), Vec::<(String, bool)>::new());
        for transform in shape.transforms.iter().rev() {
            match transform {
                Transform::DropRow(conditions) => {
                    let is_hashed = |field: &str| lost.contains(&(field.to_lowercase(), true));
                    let was_applied = note_of_drop_row(transform).is_some_and(|note| self.0.contains(&note));
                    if !was_applied && !conditions.iter().any(|(field, _)| is_hashed(field)) {
                        rest.push(transform.clone());
                    }
                }
                Transform::Edit(fields, edit) => {
                    let is_lost = |field: &str| lost.iter().any(|(lost, _)| *lost == field.to_lowercase());
                    let (done, due): (Vec<_>, Vec<_>) =
                        fields.iter().cloned().partition(|field| is_lost(field) || is_done(field, edit));
                    if matches!(edit, Edit::Hash(_) | Edit::Mask) {
                        let had_value = done.iter().filter(|field| !record.values(field).is_empty());
                        lost.extend(had_value.map(|field| (field.to_lowercase(), matches!(edit, Edit::Hash(_)))));
                    }
                    rest.push(Transform::Edit(due, edit.clone()));
                }
            }
        }
        rest.reverse();
        rest
    }
}
