//! A source of type `limits`.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_tests::world::{Outcomes, World, days, mins};

const SOURCE: &str = "quota: {type: limits}";

#[test]
fn each_poll_gives_a_line_for_each_limit_and_one_that_is_nearly_used_up_warns() {
    let world = World::new(SOURCE);
    world.salesforce.configure(|settings| settings.daily_api_limit = 2);

    assert_eq!(world.run().delivered(), 2);
    world.advance(mins(5));
    assert_eq!(world.run().delivered(), 2);

    let mut seen = Vec::from_iter(world.loki.entries().iter().map(|entry| {
        assert_eq!(
            ["source", "event_type", "org"].map(|name| entry.label(name)),
            ["limits", "limits", "prod"].map(Some)
        );
        json!([entry.json()["limit"], entry.json()["used_percent"], entry.metadata["level"]]).to_string()
    }));
    seen.sort();
    let storage = r#"["DataStorageMB",4.3,"info"]"#;
    assert_eq!(seen, [r#"["DailyApiRequests",100.0,"warn"]"#, r#"["DailyApiRequests",50.0,"info"]"#, storage, storage]);
}

#[test]
fn a_user_who_may_not_see_them_is_told_which_permission_it_takes() {
    let world = World::new(SOURCE);
    world.salesforce.configure(|settings| settings.can_view_limits = false);

    let feed = world.run().feeds.remove(0);

    assert_eq!(feed.outcome, Outcome::Failed);
    assert!(feed.error.as_ref().unwrap().contains("View Setup and Configuration"), "{feed:?}");
}

#[test]
fn the_commands_take_it_and_the_archive_stands_in_for_its_past() {
    let mut world = World::in_real_time(SOURCE);
    world.config["archive"] = json!({"url": world.folder().join("archive")});
    world.config["loki"]["visible_after"] = json!("0s");
    world.loki.configure(|settings| settings.query_ingesters_within = days(30));

    for command in [&["check"][..], &["preview", "quota"], &["run"], &["status"], &["archive", "verify"]] {
        world.cli(command).assert_status(0);
    }

    assert!(world.cli(&["backfill", "quota", "--from", "1d"]).assert_status(2).stderr.contains("keeps no past limits"));
    world.loki.erase(|entry| entry.line.contains("DataStorageMB"));
    let to = (world.now() + mins(1)).to_string();
    let audit = world.cli(&["audit", "--from", "2h", "--to", &to, "--json"]).assert_status(1).json_lines().remove(0);
    assert_eq!(audit["feeds"][0]["in_archive"], 2, "{audit}");
}
