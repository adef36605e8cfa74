//! Whatever is stored can be cut short.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tidemark_core::operate::Flag;
use tidemark_standins::salesforce::Record;
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, Quarantine, Storage, World, days, hours, mins};

use crate::cosmos::{ORDERS, Shop};
use crate::elf::{Files, ID, LOGIN, csv, logins};

fn files_in(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_in(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Takes the last `bytes` off a file.
fn cut(path: &Path, bytes: usize) {
    let whole = fs::read(path).unwrap();
    fs::write(path, &whole[..whole.len().saturating_sub(bytes)]).unwrap();
}

/// The same for each object below one folder of the quarantine.
fn cut_objects(world: &World, folder: &str, bytes: usize) {
    match &world.quarantine {
        Quarantine::Folder(root) => files_in(&root.join(folder)).iter().for_each(|path| cut(path, bytes)),
        Quarantine::Bucket(bucket) => {
            for key in bucket.list(&format!("aside/{folder}/")) {
                let whole = bucket.get(&key).unwrap();
                bucket.put(&key, &whole[..whole.len().saturating_sub(bytes)]);
            }
        }
    }
}

fn flags(world: &World) -> Vec<Flag> {
    world.call(async |app, config| app.health(config).await).unwrap().feeds.remove(0).flags
}

fn set_cursor(world: &World, key: &str, position: &str) {
    world.call(async |app, config| app.state_set(config, key, position).await).unwrap();
}

/// A feed under `start: now` whose checkpoint file loses `bytes` while 50 documents wait.
fn shop_with_a_cut_checkpoint(bytes: usize) -> (Shop, Vec<String>) {
    let shop = Shop::new(1, json!({"start": "now"}));
    shop.run().assert_caught_up();
    shop.advance(mins(1));
    let ids = shop.add(0, 50);
    shop.advance(mins(5));
    cut(&shop.folder().join("state/orders.json"), bytes);
    (shop, ids)
}

#[test]
fn a_checkpoint_file_that_has_lost_its_end_keeps_its_cursor_and_raises_gap() {
    let (shop, ids) = shop_with_a_cut_checkpoint(30);
    assert_eq!(flags(&shop), [Flag::Gap]);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
    assert_eq!(flags(&shop), [Flag::Gap]);
    assert_eq!(shop.call(async |app, config| app.state_ack(config, ORDERS).await).unwrap()[0].cleared, ["gap"]);
}

#[test]
fn an_empty_checkpoint_file_goes_on_from_its_bookmark() {
    let (shop, ids) = shop_with_a_cut_checkpoint(usize::MAX);

    shop.run().assert_caught_up();

    shop.assert_delivered_once(&[ids]);
    assert!(flags(&shop).contains(&Flag::Gap));
}

#[test]
fn an_empty_checkpoint_file_with_no_bookmark_raises_gap_and_is_mended_by_setting_the_cursor() {
    for runs_first in [false, true] {
        let (shop, ids) = shop_with_a_cut_checkpoint(usize::MAX);
        shop.quarantine.lose("bookmarks");
        if runs_first {
            shop.run().assert_caught_up();
        }
        assert!(flags(&shop).contains(&Flag::Gap));
        let shown = shop.call(async |app, config| app.state_show(config, Some(ORDERS)).await).unwrap();
        assert!(shown[0].attributes["gap"]["detail"].as_str().unwrap().contains("state set"), "{shown:?}");

        set_cursor(&shop, ORDERS, "2026-07-01T12:00:00Z");
        shop.run().assert_caught_up();

        shop.assert_delivered_once(&[ids]);
    }
}

#[test]
fn a_quarantined_object_that_was_cut_is_written_whole_again_after_a_rewind() {
    for (storage, may_read) in [(Storage::Folders, true), (Storage::Aws, true), (Storage::Aws, false)] {
        let mut world = World::new(&logins("")).stored_in(storage);
        if !may_read {
            let is_read = |request: &Request| request.method() == "GET" && request.path().contains("/items/");
            world.tap_aws().fault_every(is_read, Fault::status(403, ""));
        }
        world.add_text(3, csv(&[("a", world.now() - days(9), ""), ("b", world.now() - days(9), "")]));
        world.run().assert_caught_up();
        cut_objects(&world, "items", 1);

        set_cursor(&world, LOGIN, "2026-07-01T00:00:00Z");
        assert_eq!(world.run().assert_caught_up().quarantined(), 2);

        assert_eq!(world.quarantine.values(ID), ["a", "b"]);
    }
}

#[test]
fn a_whole_object_is_left_as_it_is_after_a_rewind() {
    for storage in Storage::BOTH {
        let world = World::new(&logins("")).stored_in(storage);
        world.add_text(3, csv(&[("a", world.now() - days(9), "")]));
        world.run().assert_caught_up();
        let before = world.quarantine.objects();
        world.advance(mins(5));

        set_cursor(&world, LOGIN, "2026-07-01T00:00:00Z");
        assert_eq!(world.run().assert_caught_up().quarantined(), 1);

        assert_eq!(world.quarantine.objects(), before);
    }
}

#[test]
fn a_skipped_page_that_was_cut_is_written_whole_again_after_a_rewind() {
    let shop = Shop::new(1, json!({"skip_after_failures": 1, "skip_after": 0}));
    shop.cosmos.write_raw(0, "{,,}");
    shop.run().assert_caught_up();
    let before = shop.quarantine.objects();
    cut_objects(&shop, "items", 10);

    set_cursor(&shop, ORDERS, "beginning");
    shop.run().assert_caught_up();

    assert!(before.len() == 1 && shop.quarantine.objects() == before);
}

#[test]
fn a_damaged_object_is_named_by_list_show_and_replay_and_keeps_its_flag() {
    let world = World::in_real_time(&logins(""));
    world.add_text(3, csv(&[("a", world.now() - days(9), "")]));
    world.run().assert_caught_up();
    cut_objects(&world, "items", 30);

    let listed = world.cli(&["quarantine", "list", "--json"]).json_lines().remove(0);
    assert!(listed[0]["feed"] == LOGIN && listed[0]["reason"].as_str().unwrap().contains("state set"), "{listed}");
    let shown = world.cli(&["quarantine", "show", listed[0]["id"].as_str().unwrap()]).assert_status(1);
    assert!(shown.stdout.contains(LOGIN) && shown.stderr.contains("cut short"), "{shown:?}");
    assert!(world.cli(&["quarantine", "replay"]).assert_status(1).stdout.contains("cut short"));
    assert_eq!(flags(&world), [Flag::Quarantined]);
}

#[test]
fn a_ledger_that_is_cut_between_two_entries_is_not_taken_for_whole() {
    for storage in Storage::BOTH {
        let world = World::new("audit: {type: eventlog_objects, objects: [SetupAuditTrail]}").stored_in(storage);
        world.salesforce.insert_all("SetupAuditTrail", (1..=5).map(|age| Record::at(world.now() - mins(age))));
        world.run().assert_caught_up();
        cut_objects(&world, "ledger", 24);
        world.advance(hours(2));

        world.run().assert_caught_up();

        assert_eq!((world.loki.stored_count(), flags(&world)), (5, vec![Flag::Gap]));
        assert_eq!(world.checkpoints.get("audit:SetupAuditTrail")["late_rows"], 0);
    }
}
