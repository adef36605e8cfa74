//! `tidemark export`.

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::loki::is_query;
use tidemark_tests::world::{Finished, Outcomes, World, mins};

use super::{ANN, ANN_IN_FULL, okta_event, ship_json, week};
use crate::archive::Archived;

const HERS: [&str; 4] = ["ann-1", "ann-2", "ann-3", "ann-4"];

fn in_both(settings: &str) -> [World; 2] {
    [week(settings, Archived::add_archive), week(settings, |_| {})]
}

fn export(world: &World, arguments: &[&str]) -> Finished {
    world.cli(&[&["export", "--from", "7d"], arguments].concat())
}

/// In the order of the output.
fn marks(world: &World, arguments: &[&str]) -> Vec<String> {
    let (output, mark) = (export(world, arguments).assert_status(0), regex::Regex::new("(ann|bo)-[0-9]").unwrap());
    mark.find_iter(&output.stdout).map(|found| found.as_str().to_owned()).collect()
}

fn notes(finished: &Finished) -> String {
    Vec::from_iter(finished.stderr.split_whitespace()).join(" ")
}

#[test]
fn a_name_in_any_case_or_an_id_in_either_length_finds_all_of_a_user_in_order() {
    for world in in_both("") {
        for user in ["ANN@example.com", ANN, ANN_IN_FULL] {
            assert_eq!(marks(&world, &["--user", user]), HERS, "{user}");
        }
        assert_eq!(marks(&world, &["--user", ANN, "--ip", "::ffff:203.0.113.7"]), ["ann-1", "ann-3"]);
        assert_eq!(marks(&world, &["--ip", "198.51.100.9"]), ["bo-2"]);
        assert_eq!(marks(&world, &["audit", "--to", "25m"]), ["ann-3"]);
        assert_eq!(marks(&world, &[]).len(), 6);
        assert!(notes(&export(&world, &["--user", "ann@example.com"])).contains(ANN_IN_FULL));
    }
}

#[test]
fn a_record_that_was_sent_twice_comes_once_as_the_archive_has_it() {
    let [archived, in_loki] = in_both("").map(|world| {
        world.cli(&["state", "set", "elf", "2d"]).assert_status(0);
        assert_eq!(world.invoke("elf", None).unwrap().assert_caught_up().delivered(), 4);
        assert_eq!(marks(&world, &["--user", ANN]), HERS);
        (export(&world, &["--user", ANN]).json_lines(), world)
    });

    let mut stored = archived.1.archived();
    stored.iter_mut().for_each(|line| _ = line.as_object_mut().unwrap().remove("folder"));
    assert!(archived.0.iter().all(|line| stored.contains(line)));
    let parts = |line: &Value| [line["labels"].clone(), line["metadata"].clone()];
    assert_eq!(parts(&in_loki.0[0]), parts(&archived.0[0]));
}

#[test]
fn a_hashed_user_is_found_by_the_clear_value() {
    let hash = "transforms: [{action: hash, salt: pepper-pepper-pepper, fields: [USER_ID, USER_NAME, SOURCE_IP]}]";
    for world in in_both(hash) {
        for user in ["Ann@Example.com", ANN] {
            assert_eq!(marks(&world, &["--user", user]), HERS, "{user}");
        }
        assert_eq!(marks(&world, &["elf", "--user", "BO@example.com"]).len(), 2);
        assert_eq!(marks(&world, &["elf", "--ip", "198.51.100.9"]), ["bo-2"]);
        assert!(!export(&world, &["elf", "--user", ANN]).stdout.contains(ANN));
    }
}

#[test]
fn the_archive_is_searched_under_todays_transforms_and_without_stored_common_fields() {
    let mut world = week("common: false", Archived::add_archive);
    assert_eq!(marks(&world, &["--user", "ann@example.com"]), HERS);

    let hash = "transforms: [{action: hash, salt: pepper-pepper-pepper, fields: [USER_ID]}]";
    world.sources = world.sources.replace("common: false", hash);

    assert_eq!(marks(&world, &["elf", "--user", ANN]), ["ann-1", "ann-2"]);
    assert!(!export(&world, &["elf"]).stdout.contains(ANN));
}

#[test]
fn an_id_that_stands_for_many_or_is_another_vendors_brings_in_no_stranger() {
    let world = week("", |_| {});
    let event = |id, name| okta_event(world.now() - mins(10), id, name, "user.session.start", "FAILURE");
    let events = [event("unknown", "ann@example.com"), event("unknown", "bo-3@example.com"), event(ANN_IN_FULL, "")];
    ship_json(&world, &["okta"], &events);

    let lines = export(&world, &["--user", "ann@example.com"]).json_lines();

    assert_eq!(Vec::from_iter(lines.iter().skip(4).map(|line| &line["metadata"]["user_name"])), ["ann@example.com"]);
}

#[test]
fn a_name_of_several_ids_finds_nobody_else_and_an_id_of_two_vendors_is_refused() {
    let mut world =
        week("transforms: [{action: regex_replace, fields: [USER_NAME], pattern: '^[^@]+', replacement: x}]", |_| {});
    let hers = export(&world, &["--user", ANN]);
    assert!(hers.json_lines().len() == 4 && notes(&hers).contains("x@example.com is that of several ids"), "{hers:?}");

    world.sources += &format!("\n{}", super::OKTA.replacen("okta", "other", 1));
    for (source, name) in [("okta", "ann-5"), ("other", "bo-5")] {
        ship_json(
            &world,
            &[source],
            &[okta_event(world.now() - mins(10), "42", name, "user.session.start", "SUCCESS")],
        );
    }

    assert!(notes(&export(&world, &["--user", "42"]).assert_status(2)).contains("different users in okta, other"));
    assert!(!export(&world, &["okta", "--user", "42"]).assert_status(0).stdout.contains("bo-5"));
}

#[test]
fn a_change_of_the_config_hides_nothing_of_the_archive_without_a_word() {
    let hash =
        "transforms: [{action: hash, salt: pepper-pepper-pepper, fields: [SOURCE_IP]}], metadata_fields: [user_name]";
    let mut world = week(hash, Archived::add_archive);
    assert_eq!(marks(&world, &["elf", "--user", "ann@example.com"]), ["ann-1", "ann-2"]);
    assert!(notes(&export(&world, &["--ip", "203.0.113.7"])).contains("only under today's salt"));

    world.sources = world.sources.lines().next().unwrap().replace(hash, "");

    let said = notes(&export(&world, &["--ip", "203.0.113.7"]));
    assert!(
        said.contains("has a source `audit`") && said.to_lowercase().contains("through `hash source_ip`"),
        "{said}"
    );
}

#[test]
fn a_formula_stays_text_in_a_csv_and_what_was_typed_stays_text_in_a_query() {
    let world = week("", |_| {});

    let table = export(&world, &["--ip", "198.51.100.9", "--format", "csv"]).assert_status(0).stdout;

    let rows = csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).into_records();
    let rows = Vec::from_iter(rows.map(Result::unwrap));
    assert_eq!([&rows[0][5], &rows[1][5], &rows[1][8]], ["user_name", "'=cmd|' /c calc'!a0", "challenge"]);
    assert!(serde_json::from_str::<Value>(&rows[1][10]).is_ok() && rows.len() == 2);
    for typed in [r#"x" or user_id!="x"#, ".*", "`\\\n"] {
        assert_eq!(export(&world, &["--user", typed, "--format", "csv"]).assert_status(0).stdout.lines().count(), 1);
    }
    assert!(notes(&export(&world, &["--ip", "203.0.113"]).assert_status(2)).contains("no address"));
}

#[test]
fn it_says_what_it_could_not_search() {
    let [archived, in_loki] = in_both("transforms: [{action: mask, fields: [USER_NAME]}]");
    let said = notes(&export(&archived, &["--user", "ann@example.com", "--ip", "203.0.113.7"]).assert_status(0));
    for words in [
        "elf: a transform masks, drops or rewrites `USER_NAME`",
        "okta: it has never caught up",
        "no field of SetupAuditTrail",
    ] {
        assert!(said.contains(words), "{said}");
    }

    std::fs::remove_file(&archived.archive_files("data")[0]).unwrap();
    let partial = export(&archived, &[]).assert_status(1);
    assert!(
        notes(&partial).contains("INCOMPLETE: data/source=audit") && partial.json_lines().len() == 5,
        "{partial:?}"
    );

    assert!(notes(&in_loki.cli(&["export", "--from", "90d"]).assert_status(0)).contains("Loki keeps entries for 30d"));
    in_loki.loki.traffic().fault_every(is_query, Fault::status(401, "invalid scope requested"));
    assert!(notes(&export(&in_loki, &[]).assert_status(1)).contains("logs:read"));

    let mut late = week("", |_| {});
    late.add_archive();
    assert!(notes(&export(&late, &[])).contains("elf:Login: it has shipped records that the archive lacks"));
    (late.config["archive"], late.config["loki"]) = (json!(null), json!(null));
    assert!(notes(&export(&late, &[]).assert_status(2)).contains("nothing to export from"));
}
