//! Every config and every command that any page shows is one that Tidemark takes.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Map, Value, json};
use tempfile::TempDir;
use tidemark_tests::process::command;
use tidemark_tests::world::Finished;

use super::page::{Page, found};

/// What clap ends each of its errors with.
const BAD_USAGE: &str = "try '--help'";

/// In an empty folder, so that a command that is well formed stops for want of its config.
fn tidemark(words: &[&str]) -> Finished {
    Finished::of(command("tidemark").current_dir(TempDir::new().unwrap().path()).args(words))
}

/// A page may show only some top-level keys, or only sources, or only some keys of an `http` source.
fn completed(shown: Map<String, Value>, schema: &Value) -> Value {
    let mut crm = json!({
        "type": "http", "url": "https://crm.example.com/events", "items_field": "items", "timestamp_field": "time",
        "watermark": {"type": "timestamp", "param": "since"},
    });
    let mut config = if shown.keys().all(|key| schema["properties"].get(key).is_some()) {
        Value::Object(shown)
    } else if shown.values().all(|value| value["type"] == "http") {
        json!({"sources": shown})
    } else {
        crm.as_object_mut().unwrap().extend(shown);
        json!({})
    };
    let org = json!({"login_url": "https://example.my.salesforce.com", "client_id": "id", "client_secret": "secret"});
    let loki = json!({"url": "https://loki.example.com"});
    for (key, usual) in [("sources", json!({"crm": crm})), ("orgs", json!({"prod": org})), ("loki", loki)] {
        config.as_object_mut().unwrap().entry(key).or_insert(usual);
    }
    config
}

#[test]
fn each_config_passes_the_check() {
    let schema: Value = serde_json::from_str(&tidemark(&["schema"]).stdout).unwrap();
    let (folder, mut count, mut refused) = (TempDir::new().unwrap(), 0, Vec::new());
    for page in Page::all() {
        let is_ours = |text: &str| found(r"^# (\S+\.ya?ml)\n", text).is_empty();
        for block in page.blocks.iter().filter(|block| block.language == "yaml" && is_ours(&block.text)) {
            let shown = serde_saphyr::from_str(&block.text).unwrap_or_else(|error| panic!("{}: {error}", page.path));
            fs::write(folder.path().join("tidemark.yaml"), completed(shown, &schema).to_string()).unwrap();
            let check = Finished::of(command("tidemark").current_dir(&folder).arg("check"));
            refused.extend((check.status != Some(0)).then(|| format!("{}: {}{}", page.path, block.text, check.stderr)));
            count += 1;
        }
    }
    assert!(count > 60 && refused.is_empty(), "of {count} configs:\n{}", refused.join("\n"));
}

fn words_of(line: &str) -> Vec<&str> {
    found(r#"('[^']*'|"[^"]*"|\S+)"#, line).into_iter().map(|word| word.trim_matches(['\'', '"'])).collect()
}

#[test]
fn each_command_in_a_block_parses() {
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    let scripts = blocks.filter(|block| !["rust", "yaml", "json", "hcl", "sql"].contains(&&*block.language));
    let scripts = String::from_iter(scripts.flat_map(|block| [block.text, block.output.unwrap_or_default()]));
    let lines = BTreeSet::from_iter(found(r"(?m)(?:^ *|\$ |\$\(|bin/)tidemark ([^>|#\n…]+)", &scripts));

    let refused = Vec::from_iter(lines.iter().filter(|line| tidemark(&words_of(line)).stderr.contains(BAD_USAGE)));

    assert!(tidemark(&["run", "--wach"]).stderr.contains(BAD_USAGE));
    assert!(lines.len() > 60 && refused.is_empty(), "of {} commands: {refused:#?}", lines.len());
}

/// A sentence may leave out what a command requires, and `--help` lets that pass.
#[test]
fn each_command_in_a_sentence_exists_and_takes_the_options_that_it_is_given() {
    let prose = String::from_iter(Page::all().into_iter().map(|page| page.prose));
    let lines = BTreeSet::from_iter(found(r"`tidemark ([a-z][^`]*)`", &prose));
    // These two start the archive's signed text, and a file of the ledger.
    let commands = lines.iter().filter(|line| !line.starts_with("manifest 1") && !line.starts_with("ledger 1"));

    let help = |line: &str| tidemark(&[words_of(line), vec!["--help"]].concat());
    let refused = Vec::from_iter(commands.filter(|line| help(line).status != Some(0)));

    assert!(lines.len() > 20 && refused.is_empty(), "of {} commands: {refused:#?}", lines.len());
}

/// Each command below `path`, with its options.
fn commands_below(path: &str) -> Vec<(String, Vec<String>)> {
    let help = tidemark(&[words_of(path), vec!["--help"]].concat()).stdout;
    let Some((_, list)) = help.split_once("Commands:\n") else {
        let options = found(r"(?m)^      (--[a-z-]+)", &help).into_iter().map(str::to_owned);
        return vec![(path.trim().to_owned(), options.collect())];
    };
    let names = found(r"(?m)^  (\S+)", list.split("\n\n").next().unwrap());
    names
        .into_iter()
        .filter(|name| *name != "help")
        .flat_map(|name| commands_below(&format!("{path} {name}")))
        .collect()
}

#[test]
fn the_reference_has_each_command_and_each_option() {
    let (reference, commands) = (Page::read("docs/running.md").prose, commands_below(""));
    let (table, after) = reference.split_once("\n\nA `state` command").unwrap();
    for (name, options) in &commands {
        let usages = found(&format!(r"`({name}\b[^`]*)`"), table).join(" ");
        assert!(!usages.is_empty(), "`{name}` is not in the table");
        for option in options {
            let is_there = usages.contains(option) || option == "--reason" && after.contains(option);
            assert!(is_there, "`{name}` lacks {option}");
        }
    }
    assert!(commands.len() > 20 && commands.iter().any(|(_, options)| !options.is_empty()));
}
