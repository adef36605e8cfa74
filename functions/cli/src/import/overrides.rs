//! `SF2LOKI_A__B` variables, which override sf2loki's file.

use serde_json::Value;

/// The blocks that say what is read, and where it goes.
const CONVERTED: [&str; 4] = ["orgs", "salesforce", "sink", "sources"];

/// Puts a reference to each such variable where it applies, so that no value is copied.
pub(super) fn lay_over(tree: &mut Value) -> Result<(), String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let mut variables: Vec<_> = variables.collect();
    variables.sort();
    for (name, value) in variables {
        let Some(path) = name.strip_prefix("SF2LOKI_").map(str::to_lowercase) else { continue };
        let refuse = |why: &str| match path.split("__").next() {
            Some(block) if CONVERTED.contains(&block) => {
                Err(format!("{name} {why}; write it into the file, and unset it"))
            }
            _ => Ok(()),
        };
        if let Ok(Value::Array(_) | Value::Object(_)) = serde_json::from_slice(value.as_encoded_bytes()) {
            refuse("holds a list or a mapping, and a reference stands for one value")?;
        }
        if !path.contains("__") {
            continue;
        }
        let setting = path
            .split("__")
            .try_fold(&mut *tree, |node, key| (node.is_object() || node.is_null()).then(|| &mut node[key]));
        match setting {
            Some(setting) => *setting = format!("${{{name}}}").into(),
            None => refuse("points into a list or a value")?,
        }
    }
    Ok(())
}
