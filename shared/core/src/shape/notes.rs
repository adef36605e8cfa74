//! What the quarantine notes of the transforms that its entries have been through.

use std::collections::BTreeSet;

use super::{Edit, Shape, Transform};

impl Shape {
    /// One for each action and field, such as `hash user_name`. They say nothing of a salt.
    pub(crate) fn notes(&self) -> BTreeSet<String> {
        let edits = self.edits().map(|(field, edit)| note_of_edit(field, edit));
        edits.chain(self.transforms.iter().filter_map(note_of_drop_row)).collect()
    }

    /// The same in the order of the transforms, with a pseudonym of each salt.
    pub(crate) fn in_order(&self) -> Vec<String> {
        let of_edit = |field: &String, edit: &Edit| match edit {
            Edit::Hash(salt) => note_of_edit(field, edit) + &super::pseudonym(salt.expose(), "audit"),
            _ => note_of_edit(field, edit),
        };
        let of_transform = |transform: &Transform| match transform {
            Transform::Edit(fields, edit) => fields.iter().map(|field| of_edit(field, edit)).collect(),
            Transform::DropRow(_) => Vec::from_iter(note_of_drop_row(transform)),
        };
        self.transforms.iter().flat_map(of_transform).collect()
    }
}

pub(crate) fn note_of_edit(field: &str, edit: &Edit) -> String {
    let field = field.to_lowercase();
    match edit {
        Edit::Hash(_) => format!("hash {field}"),
        Edit::Mask => format!("mask {field}"),
        Edit::Drop => format!("drop_field {field}"),
        Edit::Replace(pattern, text) => format!("regex_replace {field} {}", digest(&format!("{pattern}\0{text}"))),
    }
}

pub(crate) fn note_of_drop_row(transform: &Transform) -> Option<String> {
    let Transform::DropRow(conditions) = transform else { return None };
    let conditions: Vec<_> = conditions.iter().map(|(field, glob)| format!("{field}\0{glob}")).collect();
    Some(format!("drop_row {}", digest(&conditions.join("\0"))))
}

/// `None` for a note that has no digest.
pub(crate) fn without_digest(note: &str) -> Option<&str> {
    let has_one = note.starts_with("regex_replace ") || note.starts_with("drop_row ");
    note.rsplit_once(' ').filter(|_| has_one).map(|(start, _)| start)
}

/// A pattern may spell out what it hides.
fn digest(text: &str) -> String {
    format!("{:08x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u32)
}
