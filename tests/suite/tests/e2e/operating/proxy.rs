//! A proxy that has no route to Loki, and answers each push with an empty 200.

use serde_json::json;
use tidemark_standins::loki::is_push;
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, World};

use super::monitor::MONITOR;
use super::operator::{Operator, Says};
use crate::elf::{Files, ID, csv, logins};

#[test]
fn no_command_takes_it_for_delivery() {
    let mut world = World::in_real_time(&logins(""));
    world.add_ancient(3, &["a"]);
    world.run().assert_caught_up();
    world.accept_old_rows();
    world.add_hourly("Login", 50, 5);
    world.write("saved.csv", csv(&[("saved", world.hour(2), "")]));
    world.loki.traffic().fault_every(is_push, Fault::answer(Reply::empty(200)));
    let from = format!("--from={}", world.hour(60));

    for arguments in [
        &["doctor"][..],
        &["ship", "saved.csv", "--event-type=Login"],
        &["quarantine", "replay"],
        &["backfill", "elf", &from],
    ] {
        world.cli(arguments).assert_status(1).says(&["only 204"]);
    }
    let monitor = world.deploy(MONITOR, 60);
    monitor.invoke(json!({}));

    assert!(monitor.logs().contains("only 204"), "{}", monitor.logs());
    assert_eq!(world.quarantine.values(ID), ["a"]);
}
