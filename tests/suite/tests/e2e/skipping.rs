//! When a file that cannot be read is passed, and what is kept of it.

use serde_json::Value;
use tidemark_core::engine::Outcome;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{api_error, is_download, maintenance_page};
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, Storage, World, hours, mins, secs};

use crate::archive::Archived;
use crate::elf::{Files, ID, LOGIN, is_download_of, logins};

const BROKEN: &str = "\"EVENT_TYPE\",\"REQUEST_ID\"\n\"Login\",\"sound\"\n\"Login\",\"never closed\n";
const AT_ONCE: &str = "skip_after_failures: 1, skip_after: 0";

fn pages_skipped(world: &World) -> Value {
    world.checkpoints.get(LOGIN)["pages_skipped"].clone()
}

#[track_caller]
fn assert_nothing_skipped(world: &World) {
    assert_eq!(pages_skipped(world), 0);
    assert_eq!(world.quarantine.objects(), [] as [Value; 0]);
}

#[test]
fn a_broken_file_is_skipped_at_its_36th_failure_with_its_bytes_in_the_quarantine() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        let id = world.add_text(3, BROKEN);
        for _ in 0..35 {
            world.run().assert_failed("quote");
            world.advance(mins(15));
        }
        assert_nothing_skipped(&world);

        world.run().assert_caught_up();

        assert_eq!(pages_skipped(&world), 1);
        let [kept] = &world.quarantine.objects()[..] else { panic!("not one object") };
        assert!(kept["version"] == 1 && kept["feed"] == LOGIN && kept["bytes"] == BROKEN, "{kept}");
        assert!(kept["position"].as_str().unwrap().contains(&id), "{kept}");
        assert!(kept["reason"].as_str().unwrap().contains("quote"), "{kept}");
        world.assert_shown(ID, ["sound"]);
        world.assert_nothing_sent_twice();
    }
}

#[test]
fn enough_failures_skip_nothing_until_six_minutes_have_passed() {
    let world = World::new(&logins("skip_after_failures: 2"));
    world.add_text(3, BROKEN);
    for pause in [secs(1), secs(1), mins(6) - secs(3), secs(1)] {
        world.run().assert_failed("quote");
        assert_nothing_skipped(&world);
        world.advance(pause);
    }

    world.run().assert_caught_up();

    assert_eq!(pages_skipped(&world), 1);
}

#[test]
fn success_elsewhere_does_not_reset_the_count_and_pages_skipped_only_rises() {
    let world = World::new(&logins("skip_after_failures: 3, skip_after: 0"));
    for skipped in 1..=2 {
        world.add_text(1, BROKEN);
        for run in 1..=4 {
            world.add_fresh("Login", 2, 5);
            world.advance(hours(1));

            let reply = world.run();

            reply.assert_all(if run < 3 { Outcome::Failed } else { Outcome::CaughtUp });
            assert!(reply.delivered() >= 5);
            assert_eq!(pages_skipped(&world), if run < 3 { skipped - 1 } else { skipped });
        }
    }
    assert_eq!(world.quarantine.objects().len(), 2);
}

#[test]
fn success_at_the_position_resets_its_count() {
    let world = World::new(&logins("skip_after_failures: 3, skip_after: 0"));
    world.salesforce.configure(|settings| settings.gzip = false);
    let file = world.add_hourly("Login", 3, 100);
    let gone = Fault::answer(api_error(404, "NOT_FOUND", "The requested resource does not exist"));

    // The third download gets further into the file than any before it.
    for fault in [gone.clone(), gone.clone(), Fault::cut_after(20_000), gone.clone(), gone] {
        world.salesforce.traffic().fault_next(1, is_download, fault);
        world.run().assert_failed(&file.id);
    }
    world.run().assert_caught_up();

    assert_nothing_skipped(&world);
    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_file_that_fails_while_its_neighbours_are_served_is_skipped() {
    let world = World::new(&logins("skip_after_failures: 2, skip_after: 0"));
    let (failing, neighbour) = (world.add_hourly("Login", 4, 5), world.add_hourly("Login", 3, 5));
    world.salesforce.traffic().fault_every(is_download_of(&failing.id), Fault::status(500, "oops"));

    world.run().assert_failed("500");
    world.run().assert_caught_up();

    assert_eq!(pages_skipped(&world), 1);
    world.assert_delivered_once(&[&neighbour]);
}

#[test]
fn a_file_that_is_gone_is_skipped_with_what_is_needed_to_fetch_it_again() {
    let world = World::new(&logins("skip_after_failures: 2, skip_after: 0"));
    let file = world.add_hourly("Login", 3, 5);
    let (org, id) = (world.salesforce.clone(), file.id.clone());
    world.salesforce.traffic().before_nth(1, is_download, move || org.delete_file(&id));

    world.run().assert_failed("404");
    world.run().assert_caught_up();

    assert_eq!(pages_skipped(&world), 1);
    let refetch = world.quarantine.objects()[0]["refetch"].to_string();
    assert!(refetch.contains(&format!("EventLogFile/{}/LogFile", file.id)), "{refetch}");
}

#[test]
fn a_row_over_32_mb_is_refused_and_its_file_is_kept_whole() {
    let world = World::new(&logins(AT_ONCE));
    let content = format!("\"EVENT_TYPE\"\n\"{}\"\n", "x".repeat(33 << 20));
    world.add_text(3, &content);

    world.run().assert_caught_up();

    let mut parts = world.quarantine.objects();
    parts.sort_by_key(|part| part["part"].as_u64());
    assert!(parts[0]["reason"].as_str().unwrap().contains("32 MB"));
    assert!(parts.iter().map(|part| part["bytes"].as_str().unwrap()).collect::<String>() == content);
}

#[test]
fn network_auth_and_throttling_never_count_though_neighbours_are_served() {
    for fault in [
        Fault::lose_request(),
        Fault::cut_after(100),
        Fault::status(429, "slow down"),
        Fault::answer(maintenance_page(503)),
        Fault::answer(api_error(401, "INVALID_SESSION_ID", "Session expired or invalid")),
        Fault::answer(api_error(403, "INSUFFICIENT_ACCESS", "insufficient access rights")),
        Fault::answer(api_error(403, "REQUEST_LIMIT_EXCEEDED", "TotalRequests Limit exceeded.")),
    ] {
        let world = World::new(&logins(AT_ONCE));
        let (neighbour, file) = (world.add_hourly("Login", 4, 5), world.add_hourly("Login", 3, 5));
        let hook = world.salesforce.traffic().fault_every(is_download_of(&file.id), fault);

        for _ in 0..3 {
            world.run().assert_all(Outcome::Failed);
            world.advance(hours(1));
        }
        hook.remove();
        world.run().assert_caught_up();

        assert_nothing_skipped(&world);
        world.assert_delivered_once(&[&neighbour, &file]);
    }
}

#[test]
fn an_outage_of_every_download_a_failing_loki_and_kills_never_count() {
    let world = World::new(&logins(AT_ONCE));
    let files = [4, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 5));
    for _ in 0..2 {
        let outage = world.salesforce.traffic().fault_every(is_download, Fault::status(500, "oops"));
        world.run().assert_failed("500");
        outage.remove();

        let outage = world.loki.traffic().fault_every(is_push, Fault::status(500, "oops"));
        world.run().assert_failed("Loki");
        outage.remove();

        let silence = world.salesforce.traffic().fault_next(1, is_download, Fault::never_reply());
        world.begin(mins(1)).until(|| silence.hits() == 1).kill();
        world.advance(hours(1));
    }

    world.run().assert_caught_up();

    assert_nothing_skipped(&world);
    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn nothing_is_skipped_until_its_bytes_are_in_the_quarantine() {
    let world = World::new(&logins(AT_ONCE));
    world.add_text(3, BROKEN);
    std::fs::create_dir(world.folder().join("aside")).unwrap();
    let obstacle = world.write("aside/items", "");
    world.run().assert_failed("cannot be skipped").assert_failed("quarantine");
    std::fs::remove_file(obstacle).unwrap();
    assert_nothing_skipped(&world);

    // The second download is the copy for the quarantine.
    world.salesforce.traffic().fault_nth(2, is_download, Fault::cut_after(10));
    world.run().assert_failed("cannot be skipped");
    assert_nothing_skipped(&world);

    world.run().assert_caught_up();
    assert_eq!(pages_skipped(&world), 1);
    assert_eq!(world.quarantine.objects()[0]["bytes"], BROKEN);
}

#[test]
fn a_skip_is_counted_once_though_its_cursor_is_stored_only_by_a_later_run() {
    let mut world = World::new(&logins(AT_ONCE));
    world.add_archive();
    world.add_text(3, BROKEN);
    std::fs::create_dir(world.archive()).unwrap();
    let obstacle = world.write("archive/data", "");
    let fail = || {
        world.run().assert_all(Outcome::Failed);
        pages_skipped(&world)
    };
    assert_eq!([fail(), fail()], [1, 1]);

    // Its object may have been dismissed with the flag.
    world.call(async |app, config| app.state_ack(config, LOGIN).await).unwrap();
    assert_eq!([fail(), fail()], [2, 2]);

    std::fs::remove_file(obstacle).unwrap();
    world.run().assert_caught_up();
    assert_eq!((pages_skipped(&world), world.checkpoints.get(LOGIN).get("skips_ahead")), (2.into(), None));
}

#[test]
fn a_file_is_not_skipped_for_a_copy_that_is_short_refused_or_an_error_page() {
    for copy in [Fault::status(200, &BROKEN[..30]), Fault::status(500, "oops"), Fault::answer(maintenance_page(200))] {
        let world = World::new(&logins(AT_ONCE));
        world.add_text(3, BROKEN);
        let is_copy = |request: &Request| is_download(request) && request.header("accept-encoding") == Some("identity");
        world.salesforce.traffic().fault_every(is_copy, copy);

        world.run().assert_failed("cannot be skipped");

        assert_nothing_skipped(&world);
    }
}

#[test]
fn a_file_that_is_only_ever_served_in_part_is_not_skipped() {
    let world = World::new(&logins(AT_ONCE));
    let (neighbour, file) = (world.add_hourly("Login", 4, 5), world.add_hourly("Login", 3, 5));
    let part = Fault::status(200, "\"EVENT_TYPE\",\"REQUEST_ID\"\n\"Log");
    let cut = world.salesforce.traffic().fault_every(is_download_of(&file.id), part);
    world.run().assert_failed("cannot be skipped");
    cut.remove();

    world.run().assert_caught_up();

    assert_nothing_skipped(&world);
    world.assert_delivered_once(&[&neighbour, &file]);
}
