//! A config that the release took is still valid.
//!
//! `keys.txt` lists every key and every value of a choice in the release's schema, and then the other spellings that
//! it took. It lacks only `allow_overlap` outside Salesforce, which the release refused.
//! In a path, `*` is any name, `[]` any item of a list, and `<http>` a source of that type.

use std::fs;

use serde_json::Value;
use tidemark_core::config::yaml_as_json;
use tidemark_tests::world::World;

use super::frozen::fixture;

const CONFIGS: [&str; 2] = ["every-key.yaml", "bearer-token.yaml"];
const OTHER_SPELLINGS: &str = "# Other spellings\n";

fn frozen(name: &str) -> String {
    fs::read_to_string(fixture("config").join(name)).unwrap()
}

/// The keys that `step` does not lead to from `roots`, or at which `holds` does not find their value.
fn lacking<'a, 'k>(
    keys: &'k str,
    roots: &'a [Value],
    step: impl Fn(&'a Value, &str) -> Vec<&'a Value>,
    holds: impl Fn(&Value, &str) -> bool,
) -> Vec<&'k str> {
    let is_there = |key: &str| {
        let (path, value) = key.split_once(" = ").map_or((key, None), |(path, value)| (path, Some(value)));
        let found = path
            .split('.')
            .fold(Vec::from_iter(roots), |nodes, name| nodes.iter().flat_map(|it| step(it, name)).collect());
        found.iter().any(|node| value.is_none_or(|value| holds(node, value)))
    };
    assert!(keys.lines().count() >= 296);
    keys.lines().filter(|key| !is_there(key)).collect()
}

fn type_in(step: &str) -> Option<&str> {
    step.strip_prefix('<')?.strip_suffix('>')
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn in_config<'a>(node: &'a Value, step: &str) -> Vec<&'a Value> {
    let members = node.as_object().into_iter().flat_map(|members| members.values());
    match (step, type_in(step)) {
        (_, Some(kind)) => members.filter(|source| source["type"] == kind).collect(),
        ("*", _) => members.collect(),
        ("[]", _) => items(node).collect(),
        _ => node.get(step).into_iter().collect(),
    }
}

/// A schema, and each of the forms that it offers.
fn forms(schema: &Value) -> Vec<&Value> {
    ["anyOf", "oneOf"].iter().flat_map(|choice| items(&schema[choice])).flat_map(forms).chain([schema]).collect()
}

fn in_schema<'a>(schema: &'a Value, step: &str) -> Vec<&'a Value> {
    let inner = |form: &'a Value| match (step, type_in(step)) {
        (_, Some(kind)) => items(&form["additionalProperties"]["allOf"])
            .find(|rule| rule["if"]["properties"]["type"]["const"] == kind)
            .and_then(|rule| rule.get("then")),
        ("*", _) => form.get("additionalProperties"),
        ("[]", _) => form.get("items"),
        _ => form["properties"].get(step),
    };
    forms(schema).into_iter().filter_map(inner).collect()
}

#[test]
fn the_frozen_configs_have_every_key_and_every_choice_of_the_release() {
    let configs = CONFIGS.map(|name| yaml_as_json(name, frozen(name).as_bytes()).unwrap());
    let keys = frozen("keys.txt").replace(OTHER_SPELLINGS, "");

    assert_eq!(lacking(&keys, &configs, in_config, |node, value| node == value), [""; 0]);
}

#[test]
fn the_frozen_configs_are_valid() {
    for path in CONFIGS.map(|name| fixture("config").join(name)) {
        World::in_real_time("").cli(&["check", "--config", path.to_str().unwrap()]).assert_status(0);
    }
}

#[test]
fn the_schema_still_offers_every_key_and_every_choice() {
    let schema = serde_json::from_str(&World::in_real_time("").cli(&["schema"]).assert_status(0).stdout).unwrap();
    let keys = frozen("keys.txt");
    let offers = |node: &Value, value: &str| forms(node).iter().any(|form| items(&form["enum"]).any(|it| it == value));

    assert_eq!(lacking(keys.split_once(OTHER_SPELLINGS).unwrap().0, &[schema], in_schema, offers), [""; 0]);
}
