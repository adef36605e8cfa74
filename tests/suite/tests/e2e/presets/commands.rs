//! `presets`, `init --preset` and `doctor`.

use serde_json::Value;
use tidemark_core::config::{Config, Preset};
use tidemark_core::source::{Finding, Verdict};
use tidemark_tests::world::{World, mins, secs};

use super::account::{Account, SOURCE, for_each};
use super::cases::cases;

#[test]
fn presets_lists_them_all_and_says_that_none_has_met_its_service() {
    let world = World::in_real_time("");

    let (text, json) = (world.cli(&["presets"]).assert_status(0), world.cli(&["presets", "--json"]).assert_status(0));

    assert!(Preset::names().all(|name| text.stdout.lines().any(|line| line.starts_with(&format!("{name} ")))));
    assert!(text.stdout.replace('\n', " ").contains("None has met its live service"));
    let listed: Vec<Value> = serde_json::from_str(&json.stdout).unwrap();
    assert!(listed.iter().map(|preset| preset["name"].as_str().unwrap()).eq(Preset::names()));
    let refusal = world.cli(&["presets", "githb_audit"]).assert_status(2).stderr;
    assert!(refusal.contains("did you mean `github_audit`"), "{refusal}");
}

#[test]
fn each_shows_its_set_up_a_config_that_passes_and_its_definition_and_has_a_starter() {
    let world = World::in_real_time("");
    for_each(Preset::names(), |name| {
        let shown = world.cli(&["presets", name]).assert_status(0).stdout;
        let pasted = shown.split_once("Config to paste:\n\n").unwrap().1.split("\n\n").next().unwrap();
        assert_eq!(Config::parse("pasted", pasted.as_bytes()).unwrap().source_names(), [*name]);
        assert!(shown.contains("Set-up:\n  1. ") && shown.contains("\n  watermark:"), "{shown}");

        let file = format!("{name}.yaml");
        world.cli(&["init", "--preset", name, "--config", &file]).assert_status(0);
        let checked = world.cli(&["check", "--config", &file]).assert_status(0);
        assert!(checked.stdout.ends_with(&format!("Sources: {name}\n")), "{}", checked.stdout);
    });
    world.cli(&["init", "--preset", "nope", "--config", "nope.yaml"]).assert_status(2);
    assert!(!world.folder().join("nope.yaml").exists());
}

#[test]
fn the_doctor_passes_each_and_names_a_stream_that_is_refused() {
    let findings = |account: &Account| {
        let mut found = Vec::new();
        let note =
            |subject: &str, finding: Finding| found.extend(subject.contains(&format!(" {SOURCE}")).then_some(finding));
        account.call(async |app, config| app.doctor(config, Some(SOURCE), async |_, _, _| Vec::new(), note).await);
        found
    };
    for_each(cases(), |case| {
        let account = Account::new(*case);
        account.add(30, mins(20), secs(1));
        let found = findings(&account);
        assert!(!found.is_empty() && found.iter().all(|it| it.verdict != Verdict::Failed), "{found:?}");
        account.assert_asked_well();
    });
    let account = Account::of(tidemark_standins::saas::Product::Entra);
    account.saas.traffic().fault_every(account.is_listing(), tidemark_standins::Fault::status(403, "no licence"));
    assert!(findings(&account).iter().any(|it| it.check == "sign_ins" && it.detail.contains("no licence")));
}
