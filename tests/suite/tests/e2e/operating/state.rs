//! `tidemark state`.

use serde_json::json;
use tidemark_core::operate::Flag;
use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_tests::world::{Outcomes, Storage, World, days, mins};

use super::operator::{CRM, Crm, Operator, Says};
use crate::elf::{Files, LOGIN, logins, source};

fn set(world: &World, key: &str, value: &str) -> Result<String, String> {
    let moved = world.call(async |app, config| app.state_set(config, key, value).await);
    moved.map(|moved| moved[0].effect.clone()).map_err(|error| error.to_string())
}

#[test]
fn show_prints_the_checkpoints_that_match() {
    for storage in Storage::BOTH {
        let world = World::in_real_time(&source("event_types: [API, Login, Logout]")).stored_in(storage);
        world.cli(&["state", "show"]).assert_status(0).says(&["There are no checkpoints."]);
        world.run().assert_caught_up();

        world.cli(&["state", "show", LOGIN]).assert_status(0).says(&["elf:Login cursor: {", "last_success: "]);
        world.cli(&["state", "show", "crm*"]).assert_status(0).says(&["No checkpoint matches `crm*`."]);
        let shown = world.cli(&["state", "show", "elf:Log*", "--json"]).assert_status(0).json_lines().remove(0);

        assert_eq!(shown.as_array().unwrap().iter().map(|it| &it["key"]).collect::<Vec<_>>(), [LOGIN, "elf:Logout"]);
        assert_eq!(shown[0]["cursor"], world.checkpoints.get(LOGIN)["cursor"]);
    }
}

#[test]
fn set_prints_old_and_new_and_what_it_says_will_be_sent_or_passed_over_is() {
    for storage in Storage::BOTH {
        let mut world = World::in_real_time("").stored_in(storage);
        let crm = Crm::join(&mut world);
        crm.add(&world, 1..=30);
        world.run().assert_caught_up();
        crm.add(&world, 31..=50);

        let forward = ["old: {\"mark\":\"30\"", "new: {\"mark\":\"40\"", "from 30 up to 40 will be passed over"];
        world.cli(&["state", "set", CRM, "40"]).assert_status(0).says(&forward);
        assert_eq!(world.run().assert_caught_up().delivered(), 10);

        world.cli(&["state", "set", CRM, "20"]).assert_status(0).says(&["from 20 to 50 will be sent again"]);
        assert_eq!(world.run().assert_caught_up().delivered(), 30);
        world.assert_shown("id", (1..=50).map(|id| id.to_string()));
        assert_eq!(world.flags(CRM), []);
    }
}

#[test]
fn set_refuses_what_the_feeds_type_cannot_use_and_writes_nothing() {
    let sources = "\naudit: {type: eventlog_objects, objects: [SetupAuditTrail]}\ndebug: {type: apexlog}";
    let mut world = World::new(&(logins("") + sources));
    let _crm = Crm::join(&mut world);
    for (source, key, wrong_type, good) in [
        ("elf", LOGIN, "1200", "2026-07-01T09:00:00Z"),
        ("audit", "audit:SetupAuditTrail", "1200", "2026-07-01T11:00:00+02:00"),
        ("debug", "debug", "1200", "2026-07-01T09:00:00.250Z"),
        (CRM, CRM, "2026-07-01T09:00:00Z", "1200"),
    ] {
        world.invoke(source, None).unwrap().assert_caught_up();
        let before = world.checkpoints.get(key);
        for value in ["", "junk", "{}", "[]", "null", r#"{"last_created":"junk"}"#, "2036-01-01T00:00:00Z", wrong_type]
        {
            let refusal = set(&world, key, value).expect_err(value);
            assert!(refusal.contains("Nothing was changed"), "{refusal}");
        }
        assert_eq!(world.checkpoints.get(key), before);

        for value in [good, before["cursor"].as_str().unwrap()] {
            set(&world, key, value).unwrap();
            world.invoke(source, None).unwrap().assert_caught_up();
            assert_eq!(world.flags(key), []);
        }
    }
}

#[test]
fn set_and_delete_win_over_a_running_poll() {
    for (storage, is_set) in Storage::BOTH.into_iter().flat_map(|storage| [(storage, true), (storage, false)]) {
        let mut world = World::new(&logins("lookback: 4h")).stored_in(storage);
        let (early, late) = (world.add_hourly("Login", 9, 5), world.add_hourly("Login", 3, 5));
        let pushed = world.loki.traffic().fault_next(1, is_push, Fault::delay(std::time::Duration::from_millis(200)));
        let running = world.begin(mins(5)).until(|| pushed.hits() == 1);

        if is_set {
            set(&world, LOGIN, "2026-07-01T00:00:00Z").unwrap();
        } else {
            world.call(async |app, config| app.state_delete(config, LOGIN).await).unwrap();
            world.sources = logins("lookback: 12h");
        }
        let repaired = world.checkpoints.get(LOGIN);
        running.finish().assert_failed("");

        assert_eq!(world.checkpoints.get(LOGIN), repaired);
        assert_eq!(world.health_of(LOGIN).consecutive_failures, 0);
        world.run().assert_caught_up();
        world.assert_shows(&[&early, &late]);
    }
}

#[test]
fn set_places_a_feed_that_never_ran_without_its_secrets() {
    let mut world = World::new(&source("event_types: ['*']"));
    let file = world.add_hourly("Login", 40, 5);
    let secret = std::mem::replace(&mut world.config["orgs"]["prod"]["client_secret"], json!("${NEVER_SET}"));

    set(&world, LOGIN, &(world.now() - days(2)).to_string()).unwrap();

    world.config["orgs"]["prod"]["client_secret"] = secret;
    world.run().assert_caught_up();
    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_mistyped_key_suggests_the_nearest() {
    let world = World::in_real_time(&source("event_types: ['*']"));
    world.add_hourly("Login", 3, 1);
    world.run().assert_caught_up();
    for (verb, key) in [("show", "elf:Logn"), ("delete", "elf:login"), ("confirm", "efl:Login"), ("ack", "elf.Login")] {
        world.cli(&["state", verb, key]).assert_status(2).says(&["did you mean `elf:Login`"]);
    }
    for key in ["elf:Logn", "elff:Login"] {
        world.cli(&["state", "set", key, "2026-01-01T00:00:00Z"]).assert_status(2).says(&["did you mean `elf:Login`"]);
        assert!(world.checkpoints.get(key).is_null());
    }
}

#[test]
fn delete_prints_the_old_cursor_and_the_feed_starts_afresh() {
    for storage in Storage::BOTH {
        let world = World::in_real_time(&logins("")).stored_in(storage);
        world.add_hourly("Login", 3, 5);
        world.run().assert_caught_up();

        world.cli(&["state", "delete", LOGIN]).assert_status(0).says(&["old: {", "configured start"]);

        assert_eq!(world.flags(LOGIN), [Flag::NeverRan]);
        assert_eq!(world.run().assert_caught_up().delivered(), 5);
    }
}

#[test]
fn confirm_and_ack_answer_a_jump_once_on_either_store() {
    for storage in Storage::BOTH {
        for (verb, first, again, status) in
            [("confirm", "jump to 999999999 is accepted", "not held", 2), ("ack", "cleared held", "no flag", 0)]
        {
            let mut world = World::in_real_time("").stored_in(storage);
            let crm = Crm::join(&mut world);
            crm.hold(&world);

            world.cli(&["state", verb, CRM]).assert_status(0).says(&[first]);

            assert_eq!(world.run().assert_caught_up().delivered(), 0);
            world.cli(&["state", verb, CRM]).assert_status(status).says(&[again]);
        }
    }
}
