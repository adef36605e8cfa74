//! Redaction, sampling and labels: what the config makes of a record.

use std::borrow::Cow;

use wildmatch::WildMatch;

use super::edit::Veil;
use super::hidden::{Editor, Hidden};
use super::leaves::Site;
use super::path::visit;
use super::{Common, Edit};
use crate::decode::json::text_of;
use crate::model::KEY_SEPARATOR;

/// The name by which transforms know a text that goes with a record.
pub(super) const BODY: &str = "body";

/// How one event type's records become entries.
#[derive(Debug, Default)]
pub(crate) struct Shape {
    pub transforms: Vec<Transform>,
    /// Those of their fields that are meant as written.
    pub exact_fields: Vec<String>,
    pub is_salesforce: bool,
    pub metadata_fields: Vec<String>,
    pub labels: Vec<LabelRule>,
    pub sample: Option<f64>,
    pub common: Common,
}

#[derive(Clone, Debug)]
pub(crate) enum Transform {
    Edit(Vec<String>, Edit),
    DropRow(Vec<(String, WildMatch)>),
}

#[derive(Clone, Debug)]
pub(crate) struct LabelRule {
    pub name: String,
    pub field: String,
    pub allowed: Vec<String>,
}

impl LabelRule {
    pub(crate) fn value(&self, found: Option<&str>) -> &str {
        self.chosen(self.choose(found))
    }

    /// The number of an allowed value, or one past them.
    pub(super) fn choose(&self, found: Option<&str>) -> usize {
        self.allowed.iter().take_while(|allowed| Some(allowed.as_str()) != found).count()
    }

    pub(super) fn chosen(&self, choice: usize) -> &str {
        self.allowed.get(choice).map_or("other", String::as_str)
    }
}

/// A JSON record after its transforms.
pub(crate) struct Redacted {
    pub json: String,
    pub is_dropped: bool,
    /// Whether two records with different keys may now have the same line.
    pub has_lost_key: bool,
    pub hidden: Hidden,
    /// What releases that edited only the named fields made of it, if that is not the same. Old ledgers know it so.
    pub former_json: Option<String>,
}

/// A JSON record in which only the named fields are edited.
struct Edited {
    json: String,
    is_dropped: bool,
    has_lost_key: bool,
}

impl Shape {
    /// Whether a transform keeps some value from leaving as it is.
    pub(crate) fn hides_values(&self) -> bool {
        self.transforms.iter().any(|transform| matches!(transform, Transform::Edit(..)))
    }

    pub(crate) fn is_lossy(&self) -> bool {
        self.edits().any(|(_, edit)| edit.veil() == Veil::Lossy)
    }

    pub(crate) fn hides(&self, field: &str) -> bool {
        self.edits().any(|(path, _)| path.eq_ignore_ascii_case(field))
    }

    /// Each field that is edited, with its edit.
    pub(crate) fn edits(&self) -> impl Iterator<Item = (&str, &Edit)> {
        let edits = self.transforms.iter().filter_map(|transform| match transform {
            Transform::Edit(fields, edit) => Some((fields, edit)),
            Transform::DropRow(_) => None,
        });
        edits.flat_map(|(fields, edit)| fields.iter().map(move |field| (field.as_str(), edit)))
    }

    /// The edits that change `field`, by naming it or an object that holds it.
    pub(crate) fn edits_reaching<'a>(&'a self, field: &str) -> impl Iterator<Item = &'a Edit> + use<'a> {
        let within = format!("{}.", field.to_lowercase());
        let reaches = move |named: &str| within.starts_with(&format!("{}.", named.to_lowercase()));
        self.edits().filter(move |(named, _)| reaches(named)).map(|(_, edit)| edit)
    }

    /// The first that a `hash` has.
    pub(crate) fn salt(&self) -> Option<&str> {
        self.transforms.iter().find_map(|transform| match transform {
            Transform::Edit(_, Edit::Hash(salt)) => Some(salt.expose()).filter(|salt| !salt.is_empty()),
            _ => None,
        })
    }

    /// Edits the named fields, and then each copy of what that hid. `body` is a text that goes with the record, and
    /// answers to that name.
    pub(crate) fn redact(&self, json: String, key: Option<&str>, body: &mut Cow<'_, str>) -> Redacted {
        let mut editor = Editor::new(self.is_salesforce);
        let Edited { json: edited, is_dropped, has_lost_key } = edit(&self.transforms, &json, key, body, &mut editor);
        let with_short_ids = editor
            .has_widened_an_id
            .then(|| edit(&self.transforms, &json, None, &mut "".into(), &mut Editor::new(false)).json);
        let hidden = editor.finish();
        if let Some(replaced) = hidden.copies.replace(body, Site::Value(BODY)) {
            *body = replaced.into();
        }
        let (json, former_json) = match hidden.copies.replace_in_json(&edited) {
            Some(replaced) => (replaced, with_short_ids.or(Some(edited))),
            None => (edited, with_short_ids),
        };
        Redacted { former_json: former_json.filter(|former| *former != json), json, is_dropped, has_lost_key, hidden }
    }

    /// For each transform, whether it changes or drops this record.
    pub(crate) fn effects(&self, mut json: String, body: &str) -> Vec<bool> {
        let mut body = Cow::from(body);
        let effect = |transform| {
            let (text, editor) = (body.clone(), &mut Editor::new(false));
            let edited = edit(std::slice::from_ref(transform), &json, None, &mut body, editor);
            std::mem::replace(&mut json, edited.json) != json || edited.is_dropped || text != body
        };
        self.transforms.iter().map(effect).collect()
    }

    /// A record after the transforms, even if they drop it.
    pub(crate) fn transformed(&self, json: &str) -> String {
        edit(&self.transforms, json, None, &mut Cow::from(""), &mut Editor::new(false)).json
    }
}

fn edit(
    transforms: &[Transform],
    json: &str,
    key: Option<&str>,
    body: &mut Cow<'_, str>,
    editor: &mut Editor,
) -> Edited {
    let (mut json, mut is_dropped, mut has_lost_key) = (json.to_owned(), false, false);
    for transform in transforms {
        match transform {
            Transform::DropRow(conditions) => {
                is_dropped |= conditions.iter().all(|(path, glob)| {
                    let mut is_met = path.eq_ignore_ascii_case(BODY) && !body.is_empty() && glob.matches(body);
                    visit(&json, path, &mut |value| {
                        is_met |= glob.matches(&text_of(if value == "null" { "" } else { value }));
                        Some(value.to_owned())
                    });
                    is_met
                });
            }
            Transform::Edit(paths, edit) => {
                for path in paths {
                    if path.eq_ignore_ascii_case(BODY) && !body.is_empty() {
                        let text = std::mem::take(body);
                        let edited = if text.len() > json.len() {
                            editor.apply_to_long(edit, text)
                        } else {
                            editor.apply(edit, BODY, text)
                        };
                        *body = edited.unwrap_or_default();
                    }
                    json = visit(&json, path, &mut |value| {
                        let edited = editor.apply_to_json(edit, path, value);
                        let is_lossy = !matches!(edit, Edit::Hash(_)) && edited.as_deref() != Some(value);
                        let holds =
                            |key: &str| text_of(value) == key || value.starts_with(['{', '[']) && value.contains(key);
                        has_lost_key |= is_lossy && key.is_some_and(|key| key.split(KEY_SEPARATOR).any(holds));
                        edited
                    });
                }
            }
        }
    }
    Edited { json, is_dropped, has_lost_key }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    fn edited(edit: Edit, path: &str, json: &str) -> String {
        let shape = Shape { transforms: vec![Transform::Edit(vec![path.into()], edit)], ..Shape::default() };
        shape.redact(json.into(), None, &mut "".into()).json
    }

    #[test]
    fn a_text_answers_to_body_in_any_case() {
        let shape = Shape { transforms: vec![Transform::Edit(vec!["Body".into()], Edit::Mask)], ..Shape::default() };
        let mut body = "a log".into();
        shape.redact("{}".into(), None, &mut body);
        assert_eq!(body, "***");
    }

    #[test]
    fn a_path_reaches_through_objects_and_arrays_and_leaves_the_rest() {
        let json = r#"{"n":1.10,"A":[{"b.c":"x"},{"b":{"c":[7,null]}}],"a":{"b":{"c":""}}}"#;
        let masked = r#"{"n":1.10,"A":[{"b.c":"***"},{"b":{"c":["***",null]}}],"a":{"b":{"c":""}}}"#;
        assert_eq!(edited(Edit::Mask, "a.b.c", json), masked);
        assert_eq!(edited(Edit::Drop, "a.1", r#"{"a":[1,2,3]}"#), r#"{"a":[1,3]}"#);
        assert_eq!(edited(Edit::Drop, "a.2fa", r#"{"a":[{"2fa":1}]}"#), r#"{"a":[{}]}"#);
        let digits = Edit::Replace(Regex::new(r"(\d)\d+").unwrap(), "${1}#".into());
        assert_eq!(edited(digits, "a", r#"{"a":{"b":"x123","c":7}}"#), r#"{"a":{"b":"x1#","c":7}}"#);
    }
}
