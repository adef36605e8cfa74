//! The module's inputs and outputs, read as `tofu fmt` lays them out.

use std::fs;

use serde_json::{Value, json};

use super::frozen::{assert_frozen, fixture};

fn declarations() -> Vec<Value> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../infra")).unwrap();
    let files = files.map(|file| file.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "tf"));
    let text: String = files.map(|path| fs::read_to_string(path).unwrap() + "\n").collect();
    let (mut found, mut lines) = (Vec::new(), text.lines());
    while let Some(line) = lines.next() {
        let [kind @ ("variable " | "output "), name, " {"] = line.split('"').collect::<Vec<_>>()[..] else { continue };
        let body: Vec<&str> = lines.by_ref().take_while(|line| *line != "}").collect();
        let setting = |name: &str| {
            body.iter().find_map(|line| line.strip_prefix("  ")?.strip_prefix(name)?.trim_start().strip_prefix("= "))
        };
        found.push(match (kind, setting("default")) {
            ("output ", _) => json!({"output": name}),
            (_, None) => json!({"variable": name, "type": setting("type"), "required": true}),
            (_, default) => json!({"variable": name, "type": setting("type"), "required": false, "default": default}),
        });
    }
    found.sort_by_key(Value::to_string);
    found
}

#[test]
fn every_variable_and_output_is_as_it_was_and_no_new_variable_is_required() {
    let frozen = fs::read_to_string(fixture("terraform.jsonl")).unwrap_or_default();
    let is_old =
        |it: &Value| ["variable", "output"].iter().any(|kind| frozen.contains(&format!("{kind}\":{}", it[kind])));
    let mut today = declarations();

    today.retain(|it| is_old(it) || it["required"] == true);

    assert_frozen("terraform.jsonl", &today);
}
