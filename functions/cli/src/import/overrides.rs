//! `SF2LOKI_A__B` variables, which override sf2loki's file.

use serde_json::Value;

use super::block::Notes;

/// Puts a reference to each such variable where it applies, so that no value is copied.
pub(super) fn lay_over(tree: &mut Value, notes: &Notes) {
    let mut names: Vec<String> = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    names.sort();
    for name in names {
        let Some(path) = name.strip_prefix("SF2LOKI_").filter(|path| path.contains("__")) else { continue };
        let path = path.to_lowercase();
        let setting = path
            .split("__")
            .try_fold(&mut *tree, |node, key| (node.is_object() || node.is_null()).then(|| &mut node[key]));
        match setting {
            Some(setting) => *setting = format!("${{{name}}}").into(),
            None => notes.add(&name, "left out, since it points into a list or a value; write it into the file"),
        }
    }
}
