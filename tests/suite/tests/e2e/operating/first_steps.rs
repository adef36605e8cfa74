//! What a new user meets first: the demo, `init` and `completions`.

use std::fs;

use tempfile::TempDir;
use tidemark_tests::process::{binary, command, isolated};
use tidemark_tests::world::Finished;

use super::operator::Says;

#[test]
fn the_demo_flags_and_mends_a_poison_page_a_wild_watermark_and_a_silent_loss_and_loses_nothing() {
    Finished::of(&mut command("demo"))
        .says(&[
            "flag | pages_skipped",
            "crm: cleared pages_skipped.",
            "flag | held",
            "crm: cleared held.",
            "3 missing repaired",
            "0 missing complete",
            "demo-report.html Totals",
            "lost 0 shown twice 0",
        ])
        .assert_status(0);
}

#[test]
fn init_writes_a_config_that_passes_check_and_never_overwrites_one() {
    let folder = TempDir::new().unwrap();
    let tidemark = |verb| Finished::of(command("tidemark").current_dir(&folder).arg(verb));

    tidemark("run").assert_status(2).says(&["there is no tidemark.yaml", "tidemark init", "--config"]);
    tidemark("init").assert_status(0).says(&["Wrote", "tidemark check", "tidemark preview elf"]);
    tidemark("check").assert_status(0).says(&["SF_CLIENT_SECRET"]);
    tidemark("status").assert_status(1).says(&["never_ran"]);

    let path = folder.path().join("tidemark.yaml");
    fs::write(&path, "mine").unwrap();
    tidemark("init").assert_status(2).says(&["--config"]);
    assert_eq!(fs::read_to_string(path).unwrap(), "mine");
}

#[test]
fn bash_completes_commands_flags_and_the_sources_of_the_config_at_hand() {
    let folder = tempfile::tempdir().unwrap();
    Finished::of(command("tidemark").current_dir(folder.path()).arg("init")).assert_status(0);
    let other =
        "sources: {orders: {type: cosmos, endpoint: 'https://a.invalid', key: a2V5, database: a, container: b}}";
    fs::write(folder.path().join("other.yaml"), other).unwrap();
    let complete = |line: &str| {
        let script = r#"source <(tidemark completions bash); COMP_WORDS=(tidemark "$@"); COMP_CWORD=$#
            function=$(complete -p tidemark); function=${function#*-F }; ${function%% *} tidemark "${@: -1}"
            echo "${COMPREPLY[@]}""#;
        let mut bash = isolated("/bin/bash");
        bash.current_dir(folder.path()).env("PATH", binary("tidemark").parent().unwrap());
        Finished::of(bash.args(["-c", script, "bash"]).args(line.split(' '))).assert_status(0).stdout.trim().to_owned()
    };

    for (line, offered) in [
        ("back", "backfill"),
        ("quarantine rep", "replay"),
        ("backfill elf --dry", "--dry-run"),
        ("run e", "elf"),
        ("preview a", "audit"),
        ("state ack a", "audit audit:SetupAuditTrail"),
        ("-c other.yaml status o", "orders"),
        ("-c absent.yaml status o", ""),
    ] {
        assert_eq!(complete(line), offered, "{line}");
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        Finished::of(command("tidemark").args(["completions", shell])).assert_status(0).says(&["TIDEMARK_COMPLETE"]);
    }
}
