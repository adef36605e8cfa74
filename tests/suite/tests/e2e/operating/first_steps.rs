//! What a new user meets first: the demo, `init` and `completions`.

use std::fs;

use tempfile::TempDir;
use tidemark_tests::process::command;
use tidemark_tests::world::Finished;

use super::operator::Says;

#[test]
fn the_demo_flags_and_mends_a_poison_page_and_a_wild_watermark_and_loses_nothing() {
    Finished::of(&mut command("demo"))
        .says(&[
            "flag | pages_skipped",
            "crm: cleared pages_skipped.",
            "flag | held",
            "crm: cleared held.",
            "lost 0 shown twice 0",
        ])
        .assert_status(0);
}

#[test]
fn init_writes_a_config_that_passes_check_and_never_overwrites_one() {
    let folder = TempDir::new().unwrap();
    let tidemark = |verb| Finished::of(command("tidemark").current_dir(&folder).arg(verb));

    tidemark("init").assert_status(0).says(&["Wrote", "tidemark check"]);
    tidemark("check").assert_status(0).says(&["SF_CLIENT_SECRET"]);
    tidemark("status").assert_status(1).says(&["never_ran"]);

    let path = folder.path().join("tidemark.yaml");
    fs::write(&path, "mine").unwrap();
    tidemark("init").assert_status(2).says(&["--config"]);
    assert_eq!(fs::read_to_string(path).unwrap(), "mine");
}

#[test]
fn completions_name_the_commands_in_each_shell() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Finished::of(command("tidemark").args(["completions", shell])).assert_status(0).stdout;
        assert!(["backfill", "replay", "dry-run"].iter().all(|word| script.contains(word)), "{script}");
    }
}
