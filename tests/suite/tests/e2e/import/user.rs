//! What someone who leaves sf2loki does.

use serde_json::{Value, json};
use tidemark_core::config::yaml_as_json;
use tidemark_tests::world::{Finished, World};

/// A `salesforce` block for one of the world's orgs, with `more` in YAML's flow style.
pub(crate) fn salesforce(world: &World, org: &str, more: &str) -> String {
    let [url, id, secret] = ["login_url", "client_id", "client_secret"].map(|key| &world.config["orgs"][org][key]);
    format!("{{login_url: {url}, auth_mode: client_credentials, client_id: {id}, client_secret: {secret}, {more}}}")
}

pub(crate) fn sink(world: &World, more: &str) -> String {
    format!("sink: {{loki: {{url: {}, {more}}}}}\n", world.config["loki"]["url"])
}

/// A config for the org `prod` alone, with `sources` in flow style.
pub(crate) fn single_org(world: &World, sources: &str) -> String {
    format!("salesforce: {}\nsources: {{{sources}}}\n{}", salesforce(world, "prod", ""), sink(world, ""))
}

pub(crate) fn import(world: &World, old_config: &str) -> Finished {
    world.write("sf2loki.yaml", old_config);
    world.cli(&["import", "sf2loki", "sf2loki.yaml"])
}

/// With every scalar as text.
pub(crate) fn printed(import: &Finished) -> Value {
    yaml_as_json("the printed config", import.stdout.as_bytes()).unwrap()
}

/// Imports a config, and makes the result the world's own, beside its store.
#[track_caller]
pub(crate) fn adopt(world: &mut World, old_config: &str) {
    let new = printed(&import(world, old_config).assert_status(0));
    let sources = new["sources"].as_object().unwrap().iter();
    world.sources = sources.map(|(name, source)| format!("{name}: {source}\n")).collect();
    for key in ["loki", "orgs"] {
        world.config[key] = new[key].clone();
    }
}

/// A world that runs on the import of [`single_org`].
#[track_caller]
pub(crate) fn switched(mut world: World, sources: &str) -> World {
    let old_config = single_org(&world, sources);
    adopt(&mut world, &old_config);
    world
}

/// Loads a state file, in which each of these values is a string.
pub(crate) fn load(world: &World, positions: Value) -> Finished {
    let as_text = |value: &Value| json!(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let file: Value = positions.as_object().unwrap().iter().map(|(key, value)| (key.clone(), as_text(value))).collect();
    world.write("state.json", file.to_string());
    world.cli(&["import", "sf2loki", "sf2loki.yaml", "--state", "state.json"])
}

#[track_caller]
pub(crate) fn assert_says(import: &Finished, words: &[&str]) {
    for words in words {
        assert!(import.stderr.contains(words), "`{words}` is not in:\n{}", import.stderr);
    }
}
